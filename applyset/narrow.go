package applyset

import (
	"context"
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/internal/kube"
)

// updateRecord drops the scopes that are known to be empty, and restores what the record has lost.
func (p *Pass) updateRecord(ctx context.Context, found survey) {
	next := record{orders: map[scope]int{}, inherited: p.record.inherited}
	if len(p.record.orders) == 0 || p.moved() && p.relabel(ctx, found) {
		next.inherited = p.inherited().String()
	}
	for ref, j := range p.claims {
		if j.ours && j.live != nil {
			next.add(ref.scope(), j.node.order)
		}
	}
	p.memory.distrust = false
	wanted, unrendered := p.wantedScopes(), p.unrendered()
	for s, order := range p.record.orders {
		v := found.views[s]
		if v != nil {
			s = v.scope
		}
		_, present := next.orders[s]
		_, expected := wanted[s]
		expected = expected || slices.ContainsFunc(unrendered, func(n *node) bool { return n.canMake(s.kind) })
		if present || p.mayHold(ctx, s, v, found.unseen[s] != nil, expected) {
			next.add(s, order)
		}
	}
	if maps.Equal(next.orders, p.record.orders) && (len(next.orders) == 0 || next.inherited == p.record.inherited && p.marked()) {
		return
	}
	err := p.saveRecord(ctx, next)
	if kube.IsOutdated(err) && p.rereadSameRecord(ctx) {
		err = p.saveRecord(ctx, next)
	}
	if kube.IsOutdated(err) {
		err = errParentChanged
	}
	if err != nil {
		p.reportOnParent(err)
	}
}

// rereadSameRecord reports whether the parent has changed only in ways that leave our survey valid.
func (p *Pass) rereadSameRecord(ctx context.Context) bool {
	before := p.record
	return p.confirmParent(ctx) == nil && p.parent.GetDeletionTimestamp() == nil && maps.Equal(before.orders, p.record.orders)
}

// mayHold reports whether a recorded scope must stay. One that is expected to
// be written stays too, or each retry would record it again.
func (p *Pass) mayHold(ctx context.Context, s scope, v *view, unseen, expected bool) bool {
	_, untouched := p.untouched.Load(s)
	switch {
	case unseen:
		return !untouched
	case v == nil:
		return false
	case expected || p.hasMember(v):
		return true
	case untouched || v.live:
		return false
	}
	// Absence from a cache is no proof.
	live := newView(s, v.mapping)
	if p.readServer(ctx, live); live.err == nil && !p.hasMember(live) {
		return false
	}
	p.memory.distrust = true
	p.setback()
	return true
}

func (p *Pass) hasMember(v *view) bool {
	for _, object := range v.objects {
		if p.standingOf(object).proven {
			return true
		}
	}
	return false
}

// relabel gives the parent's inherited labels to the members that were not
// written, and reports whether all have them now.
func (p *Pass) relabel(ctx context.Context, found survey) bool {
	done := len(found.unseen) == 0
	for _, m := range p.members(found, everyRef) {
		if !p.hasLabels(m.object) {
			if err := p.patch(ctx, m, p.opts.Name, "labels", p.memberLabels()); err != nil {
				p.report(classify(m.ref, err))
				done = false
			}
		}
	}
	return done
}
