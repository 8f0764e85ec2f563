package graph

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Executor connects a walk to a cluster. Its methods are called concurrently.
//
// An error fails the node, unless it is wrapped by [Wait]. Objects returned
// beside an error still count as observed, for outputs. The walk only reads the
// objects that it is given, and keeps them in its [Result].
type Executor interface {
	// Apply is called once for each node that rendered, even if it rendered no
	// children. It returns the live objects in the same order, nil where there is none.
	Apply(ctx context.Context, node string, children []Child) ([]*unstructured.Unstructured, error)
	// Read returns what a reference asks for. If it asks by name and none is found, the node waits.
	Read(ctx context.Context, node string, q Query) ([]*unstructured.Unstructured, error)
}

// Child is a rendered object.
type Child struct {
	// Object belongs to the executor.
	Object *unstructured.Unstructured
	// SecretPaths are the places in Object that were fed from a Secret's data,
	// such as `spec.containers[0].env[1].value`.
	SecretPaths []string
	// Policy is the node's, or the one that [PolicyFor] chose.
	Policy Policy
}

// Query is what a reference node reads.
type Query struct {
	Kind schema.GroupVersionKind
	// Namespace is as the graph gives it, so it may be empty.
	Namespace, Name string
	// Selector is nil for a reference by name.
	Selector labels.Selector
}

// Wait marks err as a reason to wait, not a failure. Executors and Go functions
// return it. The engine calls a function that waits again, with back-off.
func Wait(err error) error { return WaitFor(0, err) }

// WaitFor is [Wait] for a Go function that knows when to be called again. A
// pass that comes sooner, for another reason, calls it too.
func WaitFor(duration time.Duration, err error) error {
	if err == nil {
		err = errors.New("waiting")
	}
	return waitError{err, duration}
}

type waitError struct {
	error
	duration time.Duration
}

func (e waitError) Unwrap() error { return e.error }
