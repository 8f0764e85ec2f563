package applyset

import (
	"container/list"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/breaker"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// A teardown lists each of its kinds, in case the cache lacks a member. The server answers by reading all of
// that kind in the namespace, so n teardowns would cost n². When many parents are being deleted, one list
// therefore asks for the members of a batch of them. A parent that finds its cache to agree needs no list of its own.

const (
	leastInBatch = 20
	// mostInBatch keeps the selector below 8 KiB, which is all that some proxies take.
	mostInBatch = 100
	// farthest is how many deletions a batch looks through, on each side of the one that asks for it.
	farthest = 10 * mostInBatch
	// deletionMemory is when a parent is forgotten at the latest, in case its teardown never ends here.
	deletionMemory = time.Hour
)

// deletions are the parents that were seen being deleted, and are not torn down yet. The zero value has none.
type deletions struct {
	mu      sync.Mutex
	inOrder list.List // of *deletion
	byID    map[string]*list.Element
}

type deletion struct {
	id, namespace string
	seen          time.Time
	batches       map[batchKey]*batch
}

// A batchKey is a scope in one cluster, which is known by its circuit breaker.
type batchKey struct {
	cluster *breaker.Breaker
	scope   object.Scope
}

// A batch is one list, which was sent after each of its parents was seen being deleted.
type batch struct {
	sent time.Time
	done chan struct{}
	// versions has the resourceVersions of each set's members, by name. It is nil if the list failed.
	versions map[string]map[string]string
}

// ExpectTeardown tells the Applier that a parent was seen being deleted. If many are, their teardowns share their lists.
func (a *Applier) ExpectTeardown(parent Ref) {
	d := &a.deletions
	id := ID(parent)
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.inOrder.Len() > 0 && time.Since(d.inOrder.Front().Value.(*deletion).seen) > deletionMemory {
		delete(d.byID, d.inOrder.Remove(d.inOrder.Front()).(*deletion).id)
	}
	if d.byID == nil {
		d.byID = map[string]*list.Element{}
	}
	if d.byID[id] == nil {
		d.byID[id] = d.inOrder.PushBack(&deletion{id: id, namespace: parent.Namespace, seen: time.Now(), batches: map[batchKey]*batch{}})
	}
}

func (d *deletions) forget(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if element := d.byID[id]; element != nil {
		d.inOrder.Remove(element)
		delete(d.byID, id)
	}
}

// leaveBatches takes a parent out of its batches. It can join new ones, since a teardown that had to wait will come again.
func (d *deletions) leaveBatches(id string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if element := d.byID[id]; element != nil {
		clear(element.Value.(*deletion).batches)
	}
}

// around yields a deletion, then later ones, and then earlier ones, since teardowns can come in any order.
func around(place *list.Element) iter.Seq[*deletion] {
	return func(yield func(*deletion) bool) {
		for later, steps := place, 0; later != nil && steps < farthest; later, steps = later.Next(), steps+1 {
			if !yield(later.Value.(*deletion)) {
				return
			}
		}
		for earlier, steps := place.Prev(), 0; earlier != nil && steps < farthest; earlier, steps = earlier.Prev(), steps+1 {
			if !yield(earlier.Value.(*deletion)) {
				return
			}
		}
	}
}

// batchFor returns a parent's batch, or nil if too few parents wait. If it is new, the caller must list it for the sets with these ids.
func (d *deletions) batchFor(id string, key batchKey) (_ *batch, ids []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	place := d.byID[id]
	if place == nil {
		return nil, nil
	}
	own := place.Value.(*deletion)
	if own.batches[key].isFresh() {
		return own.batches[key], nil
	}
	var joining []*deletion
	for other := range around(place) {
		if other.namespace == own.namespace && !other.batches[key].isFresh() {
			joining = append(joining, other)
		}
		if len(joining) == mostInBatch {
			break
		}
	}
	if len(joining) < leastInBatch {
		return nil, nil
	}
	b := &batch{sent: time.Now(), done: make(chan struct{})}
	for _, other := range joining {
		other.batches[key] = b
		ids = append(ids, other.id)
	}
	return b, ids
}

func (b *batch) isFresh() bool { return b != nil && time.Since(b.sent) < confirmedFor }

// isConfirmedInBatch reports whether the server has shown just the members that a view has from the cache.
func (r *reader) isConfirmedInBatch(ctx context.Context, v *view) bool {
	b, ids := r.deletions.batchFor(r.set.ID, batchKey{r.cluster.breaker, v.scope})
	if b == nil {
		return false
	}
	if ids != nil {
		r.listBatch(ctx, v, b, ids)
	}
	select {
	case <-b.done:
	case <-ctx.Done():
		return false
	}
	isSame := func(version string, cached *unstructured.Unstructured) bool {
		return version == cached.GetResourceVersion()
	}
	return b.versions != nil && maps.EqualFunc(b.versions[r.set.ID], v.objects, isSame)
}

// listBatch reports no error: each parent then meets it in a list of its own.
func (r *reader) listBatch(ctx context.Context, v *view, b *batch, ids []string) {
	defer close(b.done)
	slices.Sort(ids)
	members, err := r.cluster.client.AsItself().List(ctx, v.address(""), marks.PartOf+" in ("+strings.Join(ids, ",")+")")
	if err != nil {
		return
	}
	b.versions = map[string]map[string]string{}
	for _, live := range members {
		id := object.Label(live, marks.PartOf)
		if b.versions[id] == nil {
			b.versions[id] = map[string]string{}
		}
		b.versions[id][live.GetName()] = live.GetResourceVersion()
	}
}
