package bulkhead

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/kube"
)

const (
	// syncGrace is how long a pass leaves the status alone for a cache that is catching up.
	syncGrace = 10 * time.Second
	// pollInterval is how often a parent reads a kind that it may not watch.
	pollInterval = 30 * time.Second
)

// reads is one pass's use of the caches.
type reads struct {
	engine *Engine
	parent *parent // nil in a plan, which starts no watch

	mu        sync.Mutex
	graceLeft time.Duration // not zero if a cache was catching up
	unwatched []informer.Health
}

type readsKey struct{}

// cached reads through a watch. ErrNotCached asks for a read from the server.
func (r *reads) cached(ctx context.Context, key watchKey, read func(*informer.Lease) error) error {
	if r.parent == nil {
		return applyset.ErrNotCached
	}
	w, err := r.engine.watches.use(r.parent, key)
	if err != nil {
		return err
	}
	if w == nil {
		return applyset.ErrNotCached
	}
	err = read(w.lease)
	unknown, ok := errors.AsType[*informer.UnknownError](err)
	if !ok {
		return err
	}
	health := unknown.Health
	if left := graceLeft(health); left > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.graceLeft = kube.Sooner(r.graceLeft, left)
		return err
	}
	if !r.serverMayAnswer(ctx, health) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.unwatched, func(h informer.Health) bool { return h.Target == health.Target }) {
		r.unwatched = append(r.unwatched, health)
	}
	return applyset.ErrNotCached
}

func isCatchingUp(health informer.Health) bool {
	return health.State == informer.Syncing || health.State == informer.Stale
}

// graceLeft is how much longer a watch may hold back the status, or zero.
func graceLeft(health informer.Health) time.Duration {
	if !isCatchingUp(health) {
		return 0
	}
	return max(syncGrace-time.Since(health.Since), 0)
}

// serverMayAnswer reports whether a plain read can work where the watch does not.
func (r *reads) serverMayAnswer(ctx context.Context, health informer.Health) bool {
	switch health.Cause {
	case informer.Conversion, informer.Unavailable:
		return false
	case informer.NotServed:
		_, err := r.engine.registry.Lookup(ctx, health.Target.Kind)
		return err == nil
	}
	return true
}

// conclude tells the result what the caches could not do. A kind that could
// not be read at all is not polled: its watch's recovery wakes the parent.
func (r *reads) conclude(result *Result, wasRead func(schema.GroupKind) bool) {
	result.Syncing = r.graceLeft > 0
	result.retryIn(r.graceLeft)
	for _, health := range r.unwatched {
		if wasRead(health.Target.Kind.GroupKind()) {
			result.Warnings = append(result.Warnings, fmt.Sprintf("read every %v, as it cannot be watched: %s", pollInterval, health))
			result.retryIn(pollInterval)
		}
	}
	slices.Sort(result.Warnings)
}

// memberCache is applyset's view of the engine's watches.
type memberCache struct{ engine *Engine }

func (c memberCache) Members(ctx context.Context, kind schema.GroupVersionKind, namespace, id string) (list *unstructured.UnstructuredList, err error) {
	key := watchKey{c.engine.memberTarget(kind, namespace), true}
	err = ctx.Value(readsKey{}).(*reads).cached(ctx, key, func(lease *informer.Lease) (err error) {
		list, err = lease.ByIndex(setIndex, setIndexKey(id, namespace))
		return err
	})
	return list, err
}

// memberTarget selects our own children, and no one else's.
func (e *Engine) memberTarget(kind schema.GroupVersionKind, namespace string) informer.Target {
	target := informer.Target{Kind: kind, LabelSelector: applyset.ManagerLabel + "=" + e.opts.Name}
	if !e.shard.Empty() {
		target.LabelSelector += "," + e.shard.String()
	}
	if len(e.opts.Namespaces) > 0 {
		target.Namespace = namespace
	}
	return target
}
