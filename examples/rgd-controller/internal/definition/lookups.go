package definition

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/schemas"
)

// lookupTimeout is how long one kind's schema may hold its definition up.
const lookupTimeout = 5 * time.Second

// Lookups says what a compilation asked of its source.
type Lookups struct {
	// Groups are the API groups that it asked about.
	Groups []string
	// Unchecked has a warning for each kind that has no schema.
	Unchecked []string
	// Failed is set if the source could not answer, so that asking again may help.
	Failed bool
}

// lenientSource never fails: it answers with a kind that has no schema.
type lenientSource struct {
	Lookups
	source schemas.Source
	// own is the definition's kind, which the cluster has only in its earlier form.
	own schemas.Kind
}

func (s *lenientSource) Kind(ctx context.Context, gvk schema.GroupVersionKind) (*schemas.Kind, error) {
	if gvk == s.own.GroupVersionKind {
		return &s.own, nil
	}
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	s.Groups = append(s.Groups, gvk.Group)
	kind, err := s.source.Kind(limited, gvk)
	if err == nil && kind.Schema != nil {
		return kind, nil
	}
	why := "no schema is known for it"
	if err != nil && !errors.Is(err, schemas.ErrNotFound) {
		why, s.Failed = err.Error(), true
	}
	if kind, err := schemas.Builtin().Kind(ctx, gvk); err == nil {
		return kind, nil
	}
	s.Unchecked = append(s.Unchecked, fmt.Sprintf("%s %s is not checked: %s", gvk.GroupVersion(), gvk.Kind, why))
	if err != nil {
		kind = &schemas.Kind{GroupVersionKind: gvk}
	}
	return kind, nil
}
