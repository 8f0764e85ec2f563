package bulkhead

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/lifecycle"
	"github.com/bulkhead/bulkhead/internal/retry"
)

const (
	// syncGrace is how long a pass leaves the status alone for a cache that is catching up.
	syncGrace = 10 * time.Second
	// pollInterval is how often a parent reads a kind that it may not watch.
	pollInterval = 30 * time.Second
)

// reads is one pass's use of the caches.
type reads struct {
	engine  *Engine
	parent  *parent  // nil in a plan, which starts no watch
	program *program // nil if there is none
	hooks   lifecycle.Hooks
	// A parent that is edited or deleted does not wait for a large cache.
	isEdited, isDeleted bool

	mu        sync.Mutex
	graceLeft time.Duration // not zero if a cache was catching up
	unwatched []informer.Health
	members   map[*informer.Lease]*members
	running   []*watch
}

// Nodes lets a teardown put the children that it inherits in order.
func (r *reads) Nodes() []applyset.Node {
	if r.program == nil {
		return nil
	}
	return r.program.nodes
}

// Hooks implements [lifecycle.Host].
func (r *reads) Hooks() *lifecycle.Hooks { return &r.hooks }

func isUnknown(err error) bool {
	_, unknown := errors.AsType[*informer.UnknownError](err)
	return unknown
}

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
	if isFilling(health) && (r.isDeleted || r.isEdited && !key.members) {
		return applyset.ErrNotCached
	}
	if left := graceLeft(health); left > 0 {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.graceLeft = retry.Sooner(r.graceLeft, left)
		if r.isEdited && isFilling(health) && key.members {
			return fmt.Errorf("%w: %w", err, lifecycle.ErrFilling)
		}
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

// isForbidden reports whether a target's watch is refused too, and so will tell when that ends.
func (r *reads) isForbidden(target informer.Target) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.unwatched, func(h informer.Health) bool { return h.Target == target && h.Cause == informer.Forbidden })
}

func isCatchingUp(health informer.Health) bool {
	return health.State == informer.Syncing || health.State == informer.Stale
}

// isFilling reports whether a long first list is making progress.
func isFilling(health informer.Health) bool { return health.Listed > 0 }

// graceLeft is how much longer a watch may hold back the status, or zero.
func graceLeft(health informer.Health) time.Duration {
	if isFilling(health) { // or every parent would add its own lists to the server's load
		return syncGrace
	} else if !isCatchingUp(health) {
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

// concludeReads tells the result what the caches could not do. A kind that could
// not be read at all is not polled: its watch's recovery wakes the parent.
func (ps *pass) concludeReads(result *Result, wasRead func(schema.GroupKind) bool) {
	r := ps.reads
	r.mu.Lock()
	defer r.mu.Unlock()
	result.Syncing = r.graceLeft > 0
	ps.wakeIn(r.graceLeft)
	for _, health := range r.unwatched {
		if wasRead(health.Target.Kind.GroupKind()) {
			result.Warnings = append(result.Warnings, fmt.Sprintf("read every %v, as it cannot be watched: %s", pollInterval, health))
			ps.wakeIn(pollInterval)
		}
	}
	slices.Sort(result.Warnings)
}
