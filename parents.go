package bulkhead

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/outputs"
)

// A parent is what the engine remembers of one between passes.
type parent struct {
	ref applyset.Ref
	id  string

	turn chan struct{} // held for a pass, and to use the fields below
	uid  types.UID
	// latest is the parent as our last write left it, until the caller's has caught up.
	latest   *kube.Packed
	tornDown bool
	saved    outputs.Memory
	// failedReads counts the passes in a row in which reading a reference failed.
	failedReads int
	using       map[*watch]bool
}

func (p *parent) name() types.NamespacedName {
	return types.NamespacedName{Namespace: p.ref.Namespace, Name: p.ref.Name}
}

// parents finds a parent from its set's id, and wakes it.
type parents struct {
	mu     sync.Mutex
	kind   schema.GroupKind
	byID   map[string]*parent
	wakers map[*func(types.NamespacedName)]bool
}

func newParents() *parents {
	return &parents{byID: map[string]*parent{}, wakers: map[*func(types.NamespacedName)]bool{}}
}

func (ps *parents) get(ref applyset.Ref) (*parent, error) {
	id, kind := applyset.ID(ref), schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.kind.Empty() {
		ps.kind = kind
	}
	if ps.kind != kind {
		return nil, fmt.Errorf("%s: this engine serves %s, and each kind of parent needs its own", ref, ps.kind)
	}
	if ps.byID[id] == nil {
		ps.byID[id] = &parent{ref: ref, id: id, turn: make(chan struct{}, 1)}
	}
	return ps.byID[id], nil
}

func (ps *parents) named(name types.NamespacedName) *parent {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byID[applyset.ID(applyset.Ref{Group: ps.kind.Group, Kind: ps.kind.Kind, Namespace: name.Namespace, Name: name.Name})]
}

func (ps *parents) withID(id string) *parent {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return ps.byID[id]
}

func (ps *parents) all() []*parent {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	return slices.Collect(maps.Values(ps.byID))
}

func (ps *parents) remove(p *parent) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.byID[p.id] == p {
		delete(ps.byID, p.id)
	}
}

func (ps *parents) wake(woken ...*parent) {
	ps.mu.Lock()
	wakers := slices.Collect(maps.Keys(ps.wakers))
	ps.mu.Unlock()
	for _, p := range woken {
		for _, wake := range wakers {
			(*wake)(p.name())
		}
	}
}
