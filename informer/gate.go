package informer

import (
	"context"
	"sync"
	"time"
)

const (
	gateWidth = 64
	// gateHold is the longest that a slow request keeps others waiting.
	gateHold = 500 * time.Millisecond
)

// A gate spreads out the lists of many watches on one kind. A thousand at once
// would each dial a connection, and be slow enough to look like a fault.
type gate struct {
	slots chan struct{}
	// watchers is guarded by the registry's lock.
	watchers int
}

func gateKey(t Target) Target { return Target{Kind: t.Kind, Resource: t.Resource} }

// enter waits for a slot, or for ctx to end.
func (g *gate) enter(ctx context.Context) (leave func()) {
	select {
	case g.slots <- struct{}{}:
	case <-ctx.Done():
		return func() {}
	}
	free := sync.OnceFunc(func() { <-g.slots })
	timer := time.AfterFunc(gateHold, free)
	return func() {
		timer.Stop()
		free()
	}
}
