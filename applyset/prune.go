package applyset

import (
	"context"
	"errors"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// Finish prunes the members that no node wants, narrows the record and returns
// the pass's result. Every Apply must have returned.
func (p *Pass) Finish(ctx context.Context) *Result {
	for _, n := range p.nodes {
		p.result.Objects = append(p.result.Objects, n.results...)
	}
	slices.Sort(p.result.Warnings)
	p.settleContests()

	found := p.survey(ctx)
	p.prune(ctx, found)
	if !p.mode.DryRun {
		p.updateRecord(ctx, found)
		p.dropShownWrites(ctx, found)
		p.memory.keepOnly(func(ref Ref) bool { return p.claims[ref] != nil || found.has(ref) }, p.record)
	}
	p.reportUnseen(found)
	return p.close()
}

func (found survey) has(ref Ref) bool {
	v := found.views[ref.scope()]
	return v != nil && v.objects[ref.Name] != nil
}

func (p *Pass) reportUnseen(found survey) {
	if len(found.unseen) == 0 {
		return
	}
	wanted := p.wantedScopes()
	for _, s := range found.unseenScopes() {
		_, recorded := p.record.orders[s]
		switch applied, isWanted := wanted[s]; {
		case applied:
			p.result.Warnings = append(p.result.Warnings, "cannot prune "+found.unseen[s].Error())
		case recorded && !isWanted: // else the wanted objects report it
			p.report(found.unseen[s])
		}
	}
}

// wantedScopes tells for each scope with a wanted object whether one was applied.
func (p *Pass) wantedScopes() map[scope]bool {
	scopes := map[scope]bool{}
	for ref, j := range p.claims {
		scopes[ref.scope()] = scopes[ref.scope()] || j.err == nil
	}
	return scopes
}

func (p *Pass) prune(ctx context.Context, found survey) {
	unwanted := p.members(found, func(ref Ref) bool { return p.claims[ref] == nil })
	if len(unwanted) == 0 {
		return
	}
	if len(p.claims) == 0 && len(p.unrendered()) == 0 && !p.mode.AllowEmpty {
		p.result.Errors = append(p.result.Errors, ErrEmpty)
		return
	}
	// One object can be served under two groups.
	applied := map[types.UID]bool{}
	for _, j := range p.claims {
		if j.live != nil {
			applied[j.live.GetUID()] = true
		}
	}
	unwanted = slices.DeleteFunc(unwanted, func(m *member) bool { return applied[m.object.GetUID()] })

	everyone := p.members(found, everyRef)
	dependsOn := p.edges()
	for _, m := range everyone {
		for _, id := range m.DependsOn {
			if !slices.Contains(dependsOn[m.Node], id) {
				dependsOn[m.Node] = append(dependsOn[m.Node], id)
			}
		}
	}
	r := &removal{Pass: p, found: found, staying: slices.Collect(maps.Keys(p.claims))}
	r.hold = func(left []*member) { holdForDependents(left, dependsOn) }
	protected := p.protectedNodes(everyone, found, dependsOn)
	for _, m := range unwanted {
		if m.note = protected[m.Node]; m.note == "" {
			m.note = p.maybeRenamed(m)
		}
		if m.note == "" {
			r.doomed = append(r.doomed, m)
		} else {
			r.staying, p.result.Objects = append(r.staying, m.ref), append(p.result.Objects, m.result())
		}
	}
	if len(r.next()) > 0 {
		r.runIfCurrent(ctx)
	}
	r.publish()
}

// runIfCurrent removes nothing for an outdated parent: today's may want it.
func (r *removal) runIfCurrent(ctx context.Context) {
	var err error
	if !r.mode.DryRun {
		err = r.confirmParent(ctx)
	}
	if err == nil {
		r.run(ctx)
		return
	}
	for _, m := range r.doomed {
		m.note = err.Error()
	}
	r.reportOnParent(err)
}

func (p *Pass) reportOnParent(err error) {
	if errors.Is(err, errParentChanged) {
		p.setback()
	} else {
		p.report(classify(p.ref, err))
	}
}

// protectedNodes returns why the members of some nodes must stay: their node
// did not get through, or members that must stay depend on them.
func (p *Pass) protectedNodes(members []*member, found survey, dependsOn edges) map[string]string {
	why, seen := map[string]string{}, map[string]bool{}
	protectBelow := func(id string) {
		dependsOn.visit(id, seen, func(dependency string) {
			if why[dependency] == "" {
				why[dependency] = "the children of node " + id + " may still need it"
			}
		})
	}
	for _, m := range members {
		if n := p.byID[m.Node]; n != nil && !n.applied {
			why[m.Node] = "node " + m.Node + " is waiting or has failed"
			protectBelow(m.Node)
		} else if p.claims[m.ref] == nil && p.maybeRenamed(m) != "" {
			protectBelow(m.Node)
		}
	}
	for _, n := range p.nodes {
		for s := range found.unseen {
			if !n.applied && n.canMake(s.kind) { // it may have children that cannot be seen
				protectBelow(n.ID)
			}
		}
	}
	return why
}

func (p *Pass) maybeRenamed(m *member) string {
	if p.byID[m.Node] != nil {
		return ""
	}
	for _, n := range p.nodes {
		if !n.rendered && n.canMake(m.ref.scope().kind) {
			return "its node is gone, but node " + n.ID + " has not rendered and may want it"
		}
	}
	return ""
}

// holdForDependents makes each member wait for those that depend on it.
func holdForDependents(left []*member, dependsOn edges) {
	dependent, seen := map[string]*member{}, map[string]bool{}
	for _, m := range left {
		dependsOn.visit(m.Node, seen, func(id string) { dependent[id] = m })
	}
	for _, m := range left {
		// Edges from two versions of a graph can form a cycle. Orders cannot.
		if d := dependent[m.Node]; d != nil && d.Order > m.Order {
			m.note = d.ref.String() + " goes first"
		}
	}
}
