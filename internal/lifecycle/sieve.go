package lifecycle

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// A pass leaves two judges behind, one from applyset and one from graph, so
// that the engine can drop an event which cannot matter without running another.

// A Sieve judges the changes to a set's children. No pass of the set may run meanwhile.
type Sieve interface {
	// Shown is told that the cache has a version of a child. It reports whether a pass has dealt with that already.
	Shown(child *unstructured.Unstructured) bool
	// IsForeign reports whether a change leaves alone all that the set wants of a child, and names its node.
	IsForeign(before, after *unstructured.Unstructured) (node string, isForeign bool)
}

// A Sight knows what a graph reads.
type Sight interface {
	// Notices reports whether a walk that found all ready could end otherwise after a change
	// to an object of a node. The node [Parent] stands for the parent.
	Notices(node string, before, after *unstructured.Unstructured) bool
}

// Parent is the variable that a graph has for its parent, and so no node's id.
const Parent = "schema"

// A Witness is an executor that wants the sight of the graph that walks with it.
type Witness interface{ Witness(Sight) }
