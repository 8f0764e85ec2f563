package schemas

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ErrNotFound is wrapped by the error of a Source that does not have a kind.
var ErrNotFound = errors.New("kind not found")

// Source looks up kinds.
type Source interface {
	Kind(ctx context.Context, gvk schema.GroupVersionKind) (*Kind, error)
}

func notFound(gvk schema.GroupVersionKind) error {
	return fmt.Errorf("%s %s: %w", gvk.GroupVersion(), gvk.Kind, ErrNotFound)
}

// Chain returns the answer of the first source that has the kind; nil sources
// are skipped. If none has it and one failed, that failure is the error.
func Chain(sources ...Source) Source {
	return chain(slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return s == nil }))
}

type chain []Source

func (c chain) Kind(ctx context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	var failures []error
	for _, source := range c {
		kind, err := source.Kind(ctx, gvk)
		if err == nil {
			return kind, nil
		}
		if !errors.Is(err, ErrNotFound) {
			failures = append(failures, err)
		}
	}
	if len(failures) > 0 {
		return nil, errors.Join(failures...)
	}
	return nil, notFound(gvk)
}

// kindSet is a Source with fixed content.
type kindSet map[schema.GroupVersionKind]*Kind

func (k kindSet) Kind(_ context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	if kind := k[gvk]; kind != nil {
		return kind, nil
	}
	return nil, notFound(gvk)
}
