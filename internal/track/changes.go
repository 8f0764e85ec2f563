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
	name := c.Object.NamespacedName()
	return contract.Ref{Group: kind.Group, Kind: kind.Kind, Namespace: name.Namespace, Name: name.Name}
}

func (c change) String() string { return c.ref().String() + " was " + strings.ToLower(string(c.Type)) }

// hear wakes a parent if a change matters. During a pass, that is judged at its end.
func (t *Parents) hear(p *Parent, c change) {
	t.update(p, func() { p.changes = append(p.changes, c) })
}

func (t *Parents) judgeChanges(p *Parent) {
	var priorities []queue.Priority
	for _, c := range p.changes {
		if priority, wakes := t.judge(p, c); wakes {
			t.noteCause(c.String(), p)
			priorities = append(priorities, priority)
		}
	}
	p.changes = nil
	if len(priorities) > 0 {
		go t.Enqueue(p.Name(), slices.Max(priorities)) // the caller of Reconcile may hold what its own wake-up needs
	}
}

func (t *Parents) judge(p *Parent, c change) (priority queue.Priority, wakes bool) {
	if t.isEcho(p, c) { // which brings no news, so it can wait for the caches and for the other parents
		return queue.Resync, p.Settled == nil
	}
	return c.priority, t.matters(p, c)
}

// isEcho reports whether a pass has dealt with a child's version already.
func (t *Parents) isEcho(p *Parent, c change) bool {
	if !c.watch.key.members || c.Type == apiwatch.Deleted {
		return false
	}
	return t.applier.HasSeen(p.Ref, c.ref(), c.Object.UID(), c.Object.ResourceVersion())
}

func (t *Parents) matters(p *Parent, c change) bool {
	if p.Settled == nil || c.Type != apiwatch.Modified {
		return true
	}
	g := p.Settled.Graph
	event := c.Event()
	if c.watch.key.members {
		node, isForeign := t.applier.IsForeignChange(p.Ref, event.Old, event.Object)
		return !isForeign || g.Notices(node, event.Old, event.Object)
	}
	return slices.ContainsFunc(g.Nodes(), func(n graph.NodeInfo) bool {
		readsOthers := len(n.Kinds) > 0 && !n.MakesChildren()
		return readsOthers && g.Notices(n.ID, event.Old, event.Object)
	})
}
