package bulkhead

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
)

// OnWake calls wake, which must be quick, whenever a parent needs another pass:
// one of its children or references changed, or the health of a watch that it
// reads, or the graph. Changes of the parent itself are the caller's to watch.
func (e *Engine) OnWake(wake func(parent types.NamespacedName)) (cancel func()) {
	ps := e.parents
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.wakers[&wake] = true
	return func() {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		delete(ps.wakers, &wake)
	}
}

// WakeAll wakes every parent that the engine has reconciled.
func (e *Engine) WakeAll() { e.parents.wake(e.parents.all()...) }

// Forget frees what the engine holds for a parent that no longer exists, or
// that has left its shard. It does not touch the cluster.
func (e *Engine) Forget(name types.NamespacedName) {
	if p := e.parents.named(name); p != nil {
		p.turn <- struct{}{}
		defer func() { <-p.turn }()
		e.forget(p)
	}
}

func (e *Engine) forget(p *parent) {
	e.parents.remove(p)
	e.watches.beginPass(p)
	e.watches.releaseUnread(p)
	e.applier.Forget(p.ref)
}

// Source is an engine's wake-ups as a controller-runtime source:
//
//	WatchesRawSource(bulkhead.Source[reconcile.Request]{Engine: engine})
type Source[Request interface {
	comparable
	~struct{ types.NamespacedName }
}] struct {
	Engine *Engine
}

// Start feeds the queue until ctx ends. It returns at once.
func (s Source[Request]) Start(ctx context.Context, queue workqueue.TypedRateLimitingInterface[Request]) error {
	context.AfterFunc(ctx, s.Engine.OnWake(func(name types.NamespacedName) {
		queue.Add(Request(struct{ types.NamespacedName }{name}))
	}))
	return nil
}

// String names the source in logs.
func (s Source[Request]) String() string { return "bulkhead engine " + s.Engine.opts.Name }
