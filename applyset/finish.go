package applyset

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/ledger"
)

// Finish prunes the members that no node wants, narrows the inventory and returns
// the pass's result. Every Apply and Execute must have returned.
func (p *Pass) Finish(ctx context.Context) *Result {
	r := p.reportWrites()
	knewKinds := p.parent.check(func() bool { return p.parent.book.stored.Kinds != nil })
	p.tidyLedger(ctx, r)
	movesChildren := p.nodes.endContests(p.memory)
	movesFields := p.handOverFields()
	r.Rerun = movesChildren || movesFields
	before := p.memory.read()
	isSearch := p.mustSearch()
	found := p.survey(ctx, isSearch)
	p.memory.edit(func(n *notes) {
		n.cacheMissedMember = false
		n.searching = isSearch && len(found.unsearched) > 0
	})
	hadUnwanted, removed := p.prune(ctx, found, r)
	hadMembers := hadUnwanted || p.nodes.anyWrite(func(w write) bool { return w.existed })
	if p.unrecorded && before.scopes == nil && !knewKinds && hadMembers {
		r.warn(p.set.Parent, "its inventory was missing, and is rebuilt from the kinds in use: a child of another kind is left behind")
	}
	narrowing{p, found, r}.run(ctx)
	p.closeLedger(ctx, removed, closing{endsInheritance: p.knowsAllThatIsWanted(found, removed), hasSeenAll: found.firstFailure() == nil && len(p.nodes.unapplied()) == 0}, r)
	p.reportUnseen(found, r)
	p.tidyMemory(ctx, found)
	result := p.conclude(r)
	if result.Rerun {
		p.startAgain(result)
	}
	return result
}

func (p *Pass) reportWrites() *report {
	r := &report{}
	r.Objects = slices.Grow(r.Objects, len(p.nodes.claims))
	for _, n := range p.nodes.writers {
		for _, w := range slices.Concat(n.writes, n.effects, n.repairs) {
			r.add(w.state().Key.Subject(), n.ID, w.state().Verdict)
		}
	}
	return r
}

func (p *Pass) startAgain(first *Result) {
	p.earlier = *first
	p.unrecorded = false
	p.nodes.reset()
	p.mu.Lock() // a function that was left behind may still be reading
	defer p.mu.Unlock()
	p.basis = nil
}

// prune reports whether there were unwanted children, and returns the fates of all members.
func (p *Pass) prune(ctx context.Context, found *survey, r *report) (hadUnwanted bool, members []decide.Member) {
	wanted := p.nodes.wanted()
	isUnwanted := func(key decide.Key) bool { return wanted[key] == "" }
	unwanted := found.members(isUnwanted)
	if len(unwanted)+len(p.parent.effects(isUnwanted)) == 0 {
		return false, nil
	}
	if len(wanted) == 0 && len(p.nodes.unapplied()) == 0 && !p.allowEmpty {
		r.Errors = append(r.Errors, ErrEmpty)
		return len(unwanted) > 0, unwanted
	}
	p.findObstacles(ctx, unwanted)
	removal := &removal{Pass: p, found: found, aliases: p.aliasesAmong(unwanted)}
	removal.Nodes = p.nodes.progress()
	removal.Wanted = wanted
	removal.Data = p.dataRule(ctx, len(unwanted) > 0)
	removal.look(ctx)
	removal.run(ctx)
	removal.reportMembers(r)
	removal.awaitRolls(r)
	return len(unwanted) > 0, removal.Members
}

// dataRule says whether an unwanted member that holds data is so because someone has asked for that.
func (p *Pass) dataRule(ctx context.Context, hasUnwanted bool) decide.DataRule {
	b := p.parent
	if !p.usesState() {
		return decide.DataRule{}
	}
	if b.check(func() bool { return b.book.object == nil }) { // which only the server can confirm, by making one
		isRestored := p.unrecorded && hasUnwanted
		if b.amend(ctx, func(l *ledger.Ledger) { l.Inherited = l.Inherited || isRestored }) != nil {
			return decide.DataRule{Unknown: true}
		}
	}
	switch l, err := b.ledger(); {
	case err != nil:
		return decide.DataRule{Unknown: true}
	case l.Inherited:
		return decide.DataRule{Release: "it holds data, and has not been wanted since the parent was restored or the library upgraded"}
	}
	return decide.DataRule{}
}

// knowsAllThatIsWanted reports whether every node has had its say, and no data is left that none wants.
func (p *Pass) knowsAllThatIsWanted(found *survey, members []decide.Member) bool {
	if len(found.unseen) > 0 || len(p.nodes.unapplied()) > 0 {
		return false
	}
	return !slices.ContainsFunc(members, func(m decide.Member) bool {
		return !m.Gone && !m.Key.IsEffect() && p.nodes.isUnclaimed(m.Key) && decide.HoldsData(m, members)
	})
}

// aliasesAmong finds the members that a node has applied under another group's name.
func (p *Pass) aliasesAmong(members []decide.Member) map[decide.Key]bool {
	applied := map[types.UID]bool{}
	for _, n := range p.nodes.writers {
		for _, w := range n.writes {
			if live := w.state().Live; live != nil && live.GetUID() != "" {
				applied[live.GetUID()] = true
			}
		}
	}
	aliases := map[decide.Key]bool{}
	for _, m := range members {
		aliases[m.Key] = applied[m.Object.GetUID()]
	}
	return aliases
}

func (p *Pass) reportUnseen(found *survey, r *report) {
	for _, f := range found.unsearched {
		r.wakeFor(f.Wake())
	}
	remembered := p.memory.read().scopes
	for _, s := range found.unseenDepths().Scopes() {
		isInScope := func(w write) bool { return w.view != nil && w.view.scope == s }
		_, isRecorded := remembered[s]
		switch f := found.unseen[s]; {
		case errors.Is(f, ErrFilling): // it will be seen in a moment
		case p.nodes.anyWrite(func(w write) bool { return isInScope(w) && w.state().Verdict.Failure == nil }):
			r.Warnings = append(r.Warnings, "cannot prune "+f.Error())
			r.wakeFor(f.Wake())
		case isRecorded && !p.nodes.anyWrite(isInScope): // else the wanted objects report it
			r.fail(f)
		}
	}
}

// tidyMemory drops what the cache has by now, and what is remembered of objects that have left the set.
func (p *Pass) tidyMemory(ctx context.Context, found *survey) {
	for _, v := range found.views {
		p.reader.dropCached(ctx, v)
	}
	recorded := map[decide.Key]bool{}
	for _, m := range p.parent.effects(everyKey) {
		recorded[m.Key] = true
	}
	for _, n := range p.nodes.writers {
		for _, w := range n.repairs { // one that has failed is tried again
			recorded[w.state().Key] = true
		}
	}
	p.memory.keepOnly(func(key decide.Key) bool {
		if key.IsEffect() || recorded[key] {
			return recorded[key]
		}
		return !p.nodes.isUnclaimed(key) || found.has(key.Ref)
	})
}
