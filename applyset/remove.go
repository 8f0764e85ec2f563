package applyset

import (
	"context"
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// A removal takes the unwanted members out of the set, round by round.
type removal struct {
	*Pass
	decide.Situation
	found *survey
	// aliases are the members that are wanted under another group's name.
	aliases map[decide.Key]bool
	round   decide.Round
}

// look brings the situation up to date with the survey. What has been tried stays so.
func (r *removal) look(ctx context.Context) {
	tried := slices.DeleteFunc(r.Members, func(m decide.Member) bool { return m.Verdict.Action == "" })
	isTried := map[decide.Key]bool{}
	for _, m := range tried {
		isTried[m.Key] = true
	}
	isNew := func(key decide.Key) bool { return !isTried[key] && !r.aliases[key] && !r.isSpareInUse(key) }
	untried := slices.Concat(r.found.members(isNew), r.parent.effects(isNew))
	for i, m := range untried {
		if n := r.nodes.writer(m.Node); n != nil && m.Effect != nil {
			m.Effect.ResourceTypes = n.ResourceTypes
		}
		if _, isWanted := r.Wanted[m.Key]; !isWanted {
			untried[i] = r.withGraphsWord(ctx, r.withVolumes(ctx, m), untried)
		}
	}
	r.Members = slices.Concat(tried, untried)
	slices.SortFunc(r.Members, decide.CompareMembers)
	r.Unseen = r.found.unseenDepths()
	r.Cached = stored.Depths{}
	for s, v := range r.found.views {
		if _, known := r.found.known[s]; known && !v.live {
			r.Cached.Add(v.scope, 0)
		}
	}
}

// withGraphsWord adds to a member's marks what the graph says of it, which may not have reached it yet.
func (r *removal) withGraphsWord(ctx context.Context, m decide.Member, all []decide.Member) decide.Member {
	switch n := r.nodes.writer(m.Node); {
	case n != nil && m.Key.IsEffect():
		m.Keep = m.Keep || n.Policy.Keep
		if m.Key.IsExternal() && r.memory.nodeMemo(n.ID).resources[m.Key.Name].refusal.whole != "" {
			m.Effect.Refused = true
		}
	case n != nil:
		policy, err := r.policyOf(ctx, n, m.Object)
		m.Keep = m.Keep || policy.Keep || err != nil
	case !m.Keep && !m.Key.IsEffect(): // its node may have a new id, and not have got to it
		mayBeItsNode := func(n *node) bool {
			return n.Policy.Keep && n.Progress < decide.Unready && n.CanMake(m.Key.GroupKind())
		}
		m.Keep = slices.ContainsFunc(r.nodes.writers, mayBeItsNode) && decide.HoldsData(m, all)
	}
	return m
}

// decideRound reports whether there is something to send. A task that would only be put off is ended without.
func (r *removal) decideRound() bool {
	for again := true; again; {
		again = false
		r.InFlight = r.inFlight()
		r.round = decide.Removals(&r.set, r.Situation)
		for _, i := range slices.Sorted(maps.Keys(r.round.Tasks)) {
			if task := r.round.Tasks[i]; r.isPutOff(task) {
				r.Members[i] = r.Members[i].After(&r.set, task)
				again = true
			}
		}
	}
	return len(r.round.Tasks) > 0
}

func (r *removal) run(ctx context.Context) {
	for r.decideRound() {
		if r.found.confirm(ctx, r.round.ToConfirm) {
			r.look(ctx)
			continue
		}
		if !r.Teardown { // what a pass wants rests on the parent, but a deletion cannot be taken back
			r.parent.unconfirm()
		}
		indexes := slices.Sorted(maps.Keys(r.round.Tasks))
		each(len(indexes), func(j int) {
			m := &r.Members[indexes[j]]
			*m = m.After(&r.set, r.remove(ctx, *m, r.round.Tasks[indexes[j]]))
		})
	}
}

func (r *removal) remove(ctx context.Context, m decide.Member, task decide.Task) decide.Task {
	v := &view{}
	switch {
	case !m.Key.IsEffect():
		v = r.found.viewOf(m.Key.Ref)
	case m.Key.IsPatch() && !task.State().Gone:
		task, v = r.locateTarget(ctx, *m.Effect, task)
		if v == nil {
			return task
		}
	}
	return r.complete(ctx, v, task)
}

// complete takes a task from its start to its end.
func (d *driver) complete(ctx context.Context, v *view, task decide.Task) decide.Task {
	t := task.State()
	t.Memo = d.memory.memo(t.Key)
	return d.act(ctx, v, task, d.firstRequest(ctx, v, task))
}

func (r *removal) isComplete() bool {
	return len(r.Unseen)+len(r.InFlight) == 0 && !slices.ContainsFunc(r.Members, func(m decide.Member) bool { return !m.Gone })
}

// reportMembers adds the members' fates to a report.
func (r *removal) reportMembers(to *report) {
	to.Objects = slices.Grow(to.Objects, max(len(r.Members)-len(r.Wanted), 0))
	for i, m := range r.Members {
		if _, wanted := r.Wanted[m.Key]; wanted {
			if m.Verdict.Failure != nil { // it could not be marked to stay
				to.fail(m.Verdict.Failure)
			}
			continue
		}
		if m.Key.IsEffect() && m.Verdict.Action == Unchanged {
			continue // there was nothing to undo
		}
		hold := r.round.Holds[i]
		verdict := m.Outcome(hold)
		if hold.Why == decide.BeingDeleted && !r.found.isWatched(m.Key.Ref) {
			verdict.Wake = retry.Failure(nil) // no cache is sure to tell when it has gone
		}
		to.add(m.Key.Subject(), m.Node, verdict)
	}
}

// reportAll is reportMembers for a teardown, which also waits for what may become a member and for what it cannot see.
func (r *removal) reportAll(to *report) {
	r.reportMembers(to)
	listed := map[decide.Key]bool{}
	for _, m := range r.Members {
		listed[m.Key] = true
	}
	for _, key := range r.InFlight {
		if !listed[key] {
			to.add(key.Subject(), "", decide.Member{}.Outcome(decide.Hold{Why: decide.BeingWritten}))
		}
	}
	for _, s := range r.Unseen.Scopes() {
		to.fail(r.found.unseen[s])
	}
}
