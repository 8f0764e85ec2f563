package applyset

import (
	"context"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
)

// A survey is what can be seen of the scopes in the record.
type survey struct {
	// A scope is in one of the two, or in neither if its kind is not served.
	views  map[scope]*view
	unseen map[scope]*Error
}

func (p *Pass) survey(ctx context.Context) survey {
	scopes := slices.Collect(maps.Keys(p.record.orders))
	views, errs := make([]*view, len(scopes)), make([]error, len(scopes))
	each(len(scopes), func(i int) {
		errs[i] = guarded(func() (err error) {
			views[i], err = p.look(ctx, scopes[i])
			return err
		})
	})
	found := survey{map[scope]*view{}, map[scope]*Error{}}
	for i, s := range scopes {
		if errs[i] != nil {
			found.unseen[s] = classify(s.ref(""), errs[i])
		} else if views[i] != nil {
			found.views[s] = views[i]
		}
	}
	return found
}

// look returns a view of a scope, or nil if no version of its kind is served.
func (p *Pass) look(ctx context.Context, s scope) (*view, error) {
	p.mu.Lock()
	known := slices.Clone(p.views[s])
	p.mu.Unlock()
	for _, v := range known {
		if p.load(ctx, v); v.err == nil {
			return v, nil
		}
	}
	v, err := p.lookAs(ctx, s, p.versionOf(s.kind).Version)
	if meta.IsNoMatchError(err) || kube.IsTypeMissing(err) {
		v, err = p.lookAs(ctx, s, "")
	}
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	return v, err
}

func (p *Pass) lookAs(ctx context.Context, s scope, version string) (*view, error) {
	mapping, err := p.opts.Mapper.Lookup(ctx, s.kind.WithVersion(version))
	if err != nil {
		return nil, err
	}
	v := p.viewOf(ctx, mapping, s.namespace)
	return v, v.err
}

// A member is an object that we wrote, on its way out of the set.
type member struct {
	ref    Ref
	view   *view
	object *unstructured.Unstructured
	tag

	action Action // empty until something is decided
	note   string
	err    *Error
	gone   bool
}

// members returns the proven members that pass the filter, highest order first.
func (p *Pass) members(found survey, filter func(Ref) bool) []*member {
	var members []*member
	listed := map[*view]bool{}
	for _, v := range found.views {
		if listed[v] {
			continue
		}
		listed[v] = true
		for name, object := range v.objects {
			if ref := v.scope.ref(name); filter(ref) {
				if standing := p.standingOf(object); standing.proven {
					members = append(members, &member{ref: ref, view: v, object: object, tag: standing.tag})
				}
			}
		}
	}
	slices.SortFunc(members, func(a, b *member) int {
		if a.Order != b.Order {
			return b.Order - a.Order
		}
		return a.ref.compare(b.ref)
	})
	return members
}

func everyRef(Ref) bool { return true }

func (found survey) unseenScopes() []scope {
	return slices.SortedFunc(maps.Keys(found.unseen), func(a, b scope) int { return a.ref("").compare(b.ref("")) })
}

// report notes a failure that belongs to no one object.
func (p *Pass) report(err *Error) {
	p.result.Errors = append(p.result.Errors, err)
	// A cache is retrying a forbidden kind already, and will tell.
	if err.Retryable && (p.cache == nil || !apierrors.IsForbidden(err) || err.Ref == p.ref) {
		p.setback()
	}
}
