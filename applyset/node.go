package applyset

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/lifecycle"
	"github.com/bulkhead/bulkhead/internal/object"
)

// Child is an object that the parent should have.
type Child struct {
	// Object is typed or unstructured. With no namespace it takes the parent's.
	Object runtime.Object
	Policy Policy
	// SecretPaths name the fields that hold values from a Secret. Those are
	// masked in diffs and errors, and left out of the stored fingerprint.
	// A Secret's own data needs no mention.
	SecretPaths []string
}

// Children wraps objects that need no policy.
func Children[T runtime.Object](objects ...T) []Child {
	children := make([]Child, len(objects))
	for i, object := range objects {
		children[i].Object = object
	}
	return children
}

// Policy changes how a child is treated. Paths are spelled as in package diff.
type Policy struct {
	// Adopt takes over an object that exists, unless it is in another set.
	Adopt bool
	// AdoptControlled is Adopt for only those objects whose controlling owner reference names the parent.
	AdoptControlled bool
	// TakeOver names field managers whose fields become ours, so that those which
	// the child lacks are removed. Adoption does that to kubectl's client-side apply anyway.
	TakeOver []string
	// Keep releases the object from the set where it would be deleted.
	Keep bool
	// CreateOnly never changes the object's content once it exists.
	CreateOnly bool
	// Recreate deletes the object and makes it again when an immutable field
	// must change and the server would accept the replacement. It does not
	// apply to a kept object, a Namespace or a CRD.
	Recreate bool
	// DeleteContents deletes a Namespace or CRD even if it holds objects that
	// are not the set's. Without it, such a one is released.
	DeleteContents bool
	// Ignore lists paths that are set on creation and then left to others.
	Ignore []string
	// Propagation is how the object is deleted. Foreground waits for its dependents,
	// and Orphan leaves them. The default is Background.
	Propagation metav1.DeletionPropagation
}

// Node is a source of children. Until a pass has applied it, the children that it
// had stay, and so does any object of its Kinds: see [Pass.MayWant].
type Node struct {
	ID string
	// Kinds are those that it can make. None means any.
	Kinds []schema.GroupVersionKind
	// DependsOn names earlier nodes. Their children outlive this one's.
	DependsOn []string
}

// A node is one in a pass. All but its description is guarded by the pass's mutex.
type node struct {
	decide.Node
	order   int // above that of every dependency
	started bool
	mode    lifecycle.WriteMode
	// writes are of members, and outside of debts.
	writes, outside []write
}

func (p *Pass) addNodes(nodes []Node) error {
	p.byID = make(map[string]*node, len(nodes))
	for _, given := range nodes {
		n := &node{Node: decide.Node{ID: given.ID, Kinds: given.Kinds, DependsOn: given.DependsOn}}
		n.Patches, n.External = p.hooks.Roles[n.ID] == lifecycle.Patches, p.hooks.Roles[n.ID] == lifecycle.External
		if n.ID == "" || p.byID[n.ID] != nil {
			return fmt.Errorf("node %q: each node needs an ID of its own", n.ID)
		}
		for _, id := range n.DependsOn {
			dependency := p.byID[id]
			if dependency == nil {
				return fmt.Errorf("node %q: depends on %q, which does not come before it", n.ID, id)
			}
			n.order = max(n.order, dependency.order+1)
		}
		p.nodes, p.byID[n.ID] = append(p.nodes, n), n
	}
	return nil
}

// MayWant says that a node which this pass will not apply can want no objects
// but these, so that others of its kinds can be pruned. An empty Namespace is the parent's.
func (p *Pass) MayWant(nodeID string, objects ...Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := p.byID[nodeID]; n != nil && !n.started {
		n.Progress = decide.Named
		for _, ref := range objects {
			n.Names = append(n.Names, object.Ref(ref))
		}
	}
}

// NotReady says that the objects of a node which was applied do not work yet.
// The old children of the nodes that it depends on then stay: during a rollout,
// the old Pods still need their ConfigMap.
func (p *Pass) NotReady(nodeID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if n := p.byID[nodeID]; n != nil && n.Progress == decide.Finished {
		n.Progress = decide.Unready
	}
}

// progress returns the nodes as they stand. The caller holds the mutex.
func (p *Pass) progress() []decide.Node {
	nodes := make([]decide.Node, len(p.nodes))
	for i, n := range p.nodes {
		nodes[i] = n.Node
	}
	return nodes
}

// unapplied returns the nodes that may still write.
func (p *Pass) unapplied() []*node {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.Progress >= decide.Unready })
}
