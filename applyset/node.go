package applyset

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	// TakeOver names the field managers, besides kubectl's client-side apply,
	// whose fields become ours on adoption, so that we can remove them.
	TakeOver []string
	// Keep releases the object from the set where it would be deleted.
	Keep bool
	// CreateOnly never changes the object's content once it exists.
	CreateOnly bool
	// Recreate deletes the object and makes it again when an immutable field
	// must change and the server would accept the replacement. It does not
	// apply to a kept object, a Namespace or a CRD.
	Recreate       bool
	DeleteContents bool
	// Ignore lists paths that are set on creation and then left to others.
	Ignore []string
}

// Node is a source of children. Until a pass has applied it, its children are
// unknown, and those that it had stay.
type Node struct {
	ID string
	// Kinds are those that it can make. None means any.
	Kinds []schema.GroupVersionKind
	// DependsOn names earlier nodes. Their children outlive this one's.
	DependsOn []string
}

type node struct {
	Node
	order int // above that of every dependency
	// Guarded by the pass's mutex.
	started  bool
	rendered bool // every child that it wants is known
	applied  bool // and none failed
	results  []ObjectResult
}

func (n *node) canMake(kind schema.GroupKind) bool {
	return len(n.Kinds) == 0 || slices.ContainsFunc(n.Kinds, func(k schema.GroupVersionKind) bool { return k.GroupKind() == kind })
}

func (p *Pass) addNodes(nodes []Node) error {
	for _, given := range nodes {
		n := &node{Node: given}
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

func (p *Pass) unrendered() []*node {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.nodes), func(n *node) bool { return n.rendered })
}

// edges maps a node to those that it depends on.
type edges map[string][]string

// visit calls found for each node that is reached from id and not yet in seen.
func (e edges) visit(id string, seen map[string]bool, found func(string)) {
	for _, next := range e[id] {
		if !seen[next] {
			seen[next] = true
			found(next)
			e.visit(next, seen, found)
		}
	}
}

func (p *Pass) edges() edges {
	e := edges{}
	for _, n := range p.nodes {
		e[n.ID] = slices.Clip(n.DependsOn)
	}
	return e
}
