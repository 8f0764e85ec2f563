package lifecycle

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Parent is the variable that a graph has for its parent, and so no node's id.
const Parent = "schema"

// Graph is what only the engine needs of a compiled graph.
type Graph interface {
	// Notices reports whether a walk that found all ready could end otherwise after a change
	// to an object of a node, or to the [Parent].
	Notices(node string, before, after *unstructured.Unstructured) bool
	// DeleteExternal calls the Delete function of an external node.
	DeleteExternal(ctx context.Context, parent *unstructured.Unstructured, node, name string, timeout time.Duration) error
}

// An Inspector is an executor that is given the Graph in place of a walk.
type Inspector interface{ Inspect(Graph) }
