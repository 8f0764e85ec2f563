package applyset

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

// Teardown removes every member, dependents first, and then the parent's record
// and finalizer. It never waits: call it again until the result is TornDown.
// It needs nothing but the parent.
func (a *Applier) Teardown(ctx context.Context, parent runtime.Object, opts PassOptions) (*Result, error) {
	p, err := a.open(parent, opts)
	if p != nil && a.opts.Finalizer && p.given.GetDeletionTimestamp() != nil && !p.hasFinalizer() {
		return p.tornDown(), nil
	}
	if err != nil {
		return nil, err
	}
	// While there is only waiting to do, the cache is enough.
	if p.cache != nil && !p.abandoned() && !p.moved() {
		if r := p.dismantling(ctx); len(r.next()) == 0 && !r.complete() {
			return r.conclude(), nil
		}
		maps.DeleteFunc(p.views, func(_ scope, views []*view) bool { return !views[0].live })
	}

	// A parent made again under the same name has the same set.
	err = p.reread(ctx)
	parentGone := kube.IsObjectMissing(err)
	switch {
	case errors.Is(err, errParentChanged), a.opts.Finalizer && (parentGone || err == nil && !p.hasFinalizer() && p.parent.GetDeletionTimestamp() != nil):
		return p.tornDown(), nil
	case err != nil && !parentGone:
		return nil, classify(p.ref, err)
	}
	if p.fresh = true; p.abandoned() {
		p.cache = nil
	}
	r := p.dismantling(ctx)
	r.run(ctx)
	result := r.conclude()
	if !r.complete() && !p.abandoned() || opts.DryRun {
		return result, nil
	}
	if !parentGone {
		if err := p.unmark(ctx); err != nil {
			p.reportOnParent(err)
			return p.close(), nil
		}
	}
	return p.tornDown(), nil
}

func (p *Pass) tornDown() *Result {
	if !p.mode.DryRun {
		p.applier.forget(p.id)
	}
	p.result.TornDown, p.result.RetryAfter = true, 0
	return p.close()
}

func (p *Pass) abandoned() bool { return kube.Annotation(p.parent, AbandonAnnotation) == "true" }

func (p *Pass) dismantling(ctx context.Context) *removal {
	found := p.survey(ctx)
	r := &removal{Pass: p, found: found, doomed: p.members(found, everyRef)}
	r.hold = r.holdForWaves
	return r
}

// holdForWaves lets only the highest order go, counting the kinds that cannot be seen.
func (r *removal) holdForWaves(left []*member) {
	top, first := -1, ""
	for _, m := range left {
		if waitedFor := !r.abandoned() || m.action == "" && m.object.GetDeletionTimestamp() == nil; waitedFor && m.Order > top {
			top, first = m.Order, m.ref.String()
		}
	}
	for _, s := range r.found.unseenScopes() {
		if order := r.record.orders[s]; order > top && !r.abandoned() {
			top, first = order, s.ref("").String()
		}
	}
	for _, m := range left {
		if m.Order < top {
			m.note = first + " goes first"
		}
	}
}

func (r *removal) complete() bool {
	return len(r.found.unseen) == 0 && !slices.ContainsFunc(r.doomed, func(m *member) bool { return !m.gone })
}

func (r *removal) conclude() *Result {
	r.publish()
	for _, s := range r.found.unseenScopes() {
		r.report(r.found.unseen[s])
	}
	return r.close()
}

// unmark takes the record and the finalizer off the parent.
func (p *Pass) unmark(ctx context.Context) error {
	surveyed := p.record
	for try := 1; kube.Label(p.parent, marks.ID) != "" || p.hasFinalizer(); try++ {
		err := p.patchParent(ctx, map[string]any{
			"labels":      map[string]any{marks.ID: nil},
			"annotations": map[string]any{marks.Tooling: nil, marks.Kinds: nil, marks.Namespaces: nil, marks.Record: nil},
			"finalizers":  slices.DeleteFunc(p.parent.GetFinalizers(), func(f string) bool { return f == marks.Finalizer(p.opts.Name) }),
		})
		if kube.IsOutdated(err) && try < guardedTries {
			if err = p.reread(ctx); err == nil && maps.Equal(surveyed.orders, p.record.orders) {
				continue
			} else if err == nil {
				return errParentChanged
			}
		}
		if kube.IsObjectMissing(err) {
			return nil
		}
		return err
	}
	return nil
}
