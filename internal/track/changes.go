package track

import (
	"slices"
	"strings"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/queue"
)

// A settled parent sleeps through the echo of its own writes, and through a change that its graph does not read.
// Any other is woken by every event, since its next step may hang on one.

// A Settlement is what a pass leaves that has found nothing more to do.
type Settlement struct {
	Graph *graph.Graph
	// CoversParent says that it holds for the parent as the pass left it, too.
	CoversParent bool
}

// A change is an event of a child or a reference that waits to be judged.
type change struct {
	informer.Change
	watch    *watch
	priority queue.Priority
}

func (c change) ref() contract.Ref {
	kind := c.watch.key.Kind
	name := c.Object.Name()
	return contract.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name}
}

func (c change) String() string { return c.ref().String() + " was " + strings.ToLower(string(c.Type)) }

// hear wakes a parent if a change matters. During a pass, that is judged at its end.
func (t *Parents) hear(p *Parent, c change) {
	t.update(p, func() { p.changes = append(p.changes, c) })
}

func (t *Parents) judgeChanges(p *Parent) {
	changes := slices.DeleteFunc(p.changes, func(c change) bool { return !t.matters(p, c) })
	p.changes = nil
	if len(changes) == 0 {
		return
	}
	priority := queue.Resync
	for _, c := range changes {
		t.noteCause(c.String(), p)
		priority = max(priority, c.priority)
	}
	go t.Enqueue(p.Name(), priority) // the caller of Reconcile may hold what its own wake-up needs
}

func (t *Parents) matters(p *Parent, c change) bool {
	isOfChild := c.watch.key.members
	isEcho := isOfChild && c.Type != apiwatch.Deleted && t.applier.HasSeen(p.Ref, c.ref(), c.Object.UID(), c.Object.ResourceVersion())
	switch {
	case p.Settled == nil:
		return true
	case isEcho:
		return false
	case c.Type != apiwatch.Modified:
		return true
	}
	g := p.Settled.Graph
	event := c.Event()
	if isOfChild {
		node, isForeign := t.applier.IsForeignChange(p.Ref, event.Old, event.Object)
		return !isForeign || g.Notices(node, event.Old, event.Object)
	}
	return slices.ContainsFunc(g.Nodes(), func(n graph.NodeInfo) bool {
		readsOthers := len(n.Kinds) > 0 && !n.MakesChildren()
		return readsOthers && g.Notices(n.ID, event.Old, event.Object)
	})
}
