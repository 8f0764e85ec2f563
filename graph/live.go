package graph

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/graph/internal/typed"
)

// After reports whether a time has come. If not, the parent is woken then.
func (d Deps) After(t time.Time) bool {
	if d.step == nil {
		return !time.Now().Before(t)
	}
	return d.step.walk.after(t)
}

// Live returns a copy of the object that a [Func] is about to render, as it is
// in the cluster, or nil if there is none. The name may be "namespace/name".
//
// What the function renders under that name is written only over that very
// version. So a value that it generates when there is none is generated once.
func Live[T any](deps Deps, name string) (*T, error) {
	s := deps.step
	if s == nil || s.node == nil || s.node.typ != FuncNode {
		return nil, fmt.Errorf("%s: only the function of a Func or FuncList node has a live object", name)
	}
	if err := context.Cause(s.Context); err != nil { // its pass may be over
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	kind := s.node.soleKind()
	if sample, isObject := any(new(T)).(runtime.Object); isObject && kind.Empty() {
		kind, _ = typed.Kind(sample, s.walk.graph.schemes)
	}
	if kind.Empty() {
		return nil, fmt.Errorf("%s: its kind is unknown; declare one with graph.Kinds", name)
	}
	namespace := ""
	if before, after, found := strings.Cut(name, "/"); found {
		namespace, name = before, after
	}
	live, err := s.walk.set.Live(s.Context, kind, namespace, name)
	if err != nil || live == nil {
		return nil, err
	}
	if isSecretKind(kind) {
		s.remember(s.node.secretData(name), live.Object)
	}
	return typed.Decode[T](live.Object)
}
