package lifecycle

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// A ChangeFilter judges the changes to a set's children. No pass of the set may run meanwhile.
type ChangeFilter interface {
	// Shown is told that the cache has a version of a child. It reports whether a pass has dealt with that already.
	Shown(child *unstructured.Unstructured) bool
	// IsForeign reports whether a change leaves alone all that the set wants of a child, and names its node.
	IsForeign(before, after *unstructured.Unstructured) (node string, isForeign bool)
}
