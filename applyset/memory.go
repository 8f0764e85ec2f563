package applyset

import (
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/internal/kube"
)

// mistakeMemory is how long a refused object is not sent again. No retry is
// scheduled, but a pass that comes anyway finds out if a schema has changed.
const mistakeMemory = 5 * time.Minute

// A memory is what passes of one set leave to the next. Losing it costs
// requests, never safety.
type memory struct {
	parentUID types.UID
	// parent is the newest one seen, until the caller's has caught up.
	parent *kube.Packed
	// distrust has the next pass read from the server: the cache missed a member.
	distrust bool
	// setbacks counts the passes in a row that ended with something left to retry.
	setbacks int
	// schemaChanged is when a member that is a CRD was last written.
	schemaChanged atomic.Pointer[time.Time]

	mu     sync.Mutex
	memos  map[Ref]*memo
	writes map[scope]map[string]pending // those that the cache has not shown yet, by name
}

// A memo belongs to the one goroutine that handles its object.
type memo struct {
	node string // the node that wanted it last
	// The object was as wanted while it had this uid and these fields of ours.
	wanted, fields, version string
	uid                     types.UID
	// resorted says that the server puts our list items in an order of its own.
	resorted bool

	failure *failure
	fight   *fight
}

type failure struct {
	attempt string // what was tried, on which version of the object
	err     *Error
	count   int
	until   time.Time
}

type write struct {
	object *unstructured.Unstructured
	gone   bool // deleted or released
}

type pending struct {
	*kube.Packed
	gone bool
}

func newMemory(parent types.UID) *memory {
	return &memory{parentUID: parent, memos: map[Ref]*memo{}, writes: map[scope]map[string]pending{}}
}

func (m *memory) schemaIsNew() bool {
	changed := m.schemaChanged.Load()
	return changed != nil && time.Since(*changed) < kube.SchemaDelay
}

func (m *memory) memoOf(ref Ref) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.memos[ref] == nil {
		m.memos[ref] = &memo{}
	}
	return m.memos[ref]
}

func (m *memory) wrote(ref Ref, w write) {
	kept := pending{&kube.Packed{UID: w.object.GetUID(), ResourceVersion: w.object.GetResourceVersion()}, true}
	if !w.gone {
		kept = pending{Packed: kube.Pack(w.object)}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	s := ref.scope()
	if m.writes[s] == nil {
		m.writes[s] = map[string]pending{}
	}
	m.writes[s][ref.Name] = kept
}

// overlay corrects what a cache at some version shows by our own later writes.
func (m *memory) overlay(s scope, objects map[string]*unstructured.Unstructured, version string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for name, w := range m.writes[s] {
		cached := objects[name]
		shown := cached != nil && cached.GetUID() == w.UID
		behind := kube.Older(version, w.ResourceVersion) && (cached == nil || w.IsNewerThan(cached))
		switch {
		case w.gone && (shown || behind):
			delete(objects, name)
		case !w.gone && behind:
			objects[name] = w.Unpack()
		default:
			delete(m.writes[s], name)
		}
	}
	if len(m.writes[s]) == 0 {
		delete(m.writes, s)
	}
}

// keepOnly drops what is remembered of other objects and scopes.
func (m *memory) keepOnly(object func(Ref) bool, r record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for ref := range m.memos {
		if !object(ref) {
			delete(m.memos, ref)
		}
	}
	for s := range m.writes {
		if _, recorded := r.orders[s]; !recorded {
			delete(m.writes, s)
		}
	}
}

// resting returns the last failure of the same attempt while it is too early to repeat it.
func (m *memo) resting(attempt string) *Error {
	if f := m.failure; f != nil && f.attempt == attempt && time.Now().Before(f.until) {
		return f.err
	}
	return nil
}

func (m *memo) failed(attempt string, err *Error) {
	count := 1
	if m.failure != nil && m.failure.attempt == attempt {
		count += m.failure.count
	}
	wait := mistakeMemory
	if err.Retryable {
		wait = kube.Backoff(count)
	}
	m.failure = &failure{attempt, err, count, time.Now().Add(wait)}
}

// retryAfter is the wait until a failure should be tried again, or zero.
func (m *memo) retryAfter() time.Duration {
	if m.failure == nil || !m.failure.err.Retryable {
		return 0
	}
	return until(m.failure.until)
}

func until(t time.Time) time.Duration { return max(time.Until(t), time.Millisecond) }
