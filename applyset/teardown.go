package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// Teardown removes every member, dependents first, and then the parent's inventory
// and finalizer. It never waits: call it again until the result is TornDown.
// It needs no template: the parent and its members say all. Only OnDelete nodes and
// external resources need their graph, in [PassOptions.Nodes] and [PassOptions.PreDelete].
//
// It releases the members instead if the parent has [OrphanAnnotation], or was
// seen being deleted with the orphan policy.
func (p *Parent) Teardown(ctx context.Context, opts PassOptions) (*Result, error) {
	defer p.applier.deletions.leaveBatches(p.set.ID) // what a batch has shown holds for one teardown
	if result, err := p.awaitCluster(ctx, opts); result != nil || err != nil {
		return result, err
	}
	before, isThrough, err := p.preDelete(ctx, opts)
	if !isThrough {
		return before, err
	}
	pass, err := p.newPass(opts)
	if err != nil {
		return nil, err
	}
	result, err := teardown{pass}.run(ctx)
	if err != nil {
		return nil, errorAbout(p.set.Parent, err)
	}
	if before != nil {
		changed := slices.DeleteFunc(before.Objects, func(o ObjectResult) bool { return o.Action == Unchanged })
		result.Objects = append(changed, result.Objects...)
		result.Warnings = append(before.Warnings, result.Warnings...)
	}
	return result, nil
}

// Abandon takes the inventory and the finalizer off the parent, and leaves its members as they are.
func (p *Parent) Abandon(ctx context.Context) (*Result, error) {
	pass, err := p.newPass(PassOptions{Cluster: p.applier.cluster.WithCache(nil)})
	if err != nil {
		return nil, err
	}
	b := pass.parent
	if err = b.snapshot().inventoryErr; err == nil {
		err = b.refresh(ctx)
	}
	_, b.gone = errors.AsType[goneError](err)
	if err != nil && !b.gone {
		return nil, errorAbout(p.set.Parent, err)
	}
	b.openLedger(ctx, nil, true)
	return teardown{pass}.letGo(ctx, b.snapshot().inventory.Depths, &report{}), nil
}

// A teardown is a pass that wants nothing.
type teardown struct{ *Pass }

func (t teardown) run(ctx context.Context) (*Result, error) {
	b := t.parent
	t.reader.namesOnly = true
	if t.isLetGo() {
		return t.leave(ctx), nil
	}
	if err := b.snapshot().inventoryErr; err != nil {
		return nil, err
	}
	if err := t.inherit(ctx); err != nil {
		return nil, err
	}
	t.describeSet()
	if waiting := t.waitInCache(ctx); waiting != nil {
		return waiting, nil
	}
	err := b.refresh(ctx)
	b.gone = fault.IsObjectMissing(err)
	switch {
	case errors.Is(err, decide.ErrParentChanged): // one made again under the same name has the same set
		return t.tornDown(&report{}), nil
	case t.applier.opts.Finalizer && b.gone, t.isLetGo():
		return t.leave(ctx), nil
	case err != nil && !b.gone:
		return nil, err
	}
	b.rebase()
	t.describeSet()
	t.openLedgerOfDeleted(ctx)
	return t.removeAll(ctx), nil
}

// openLedgerOfDeleted asks the server once, after the parent was seen to be deleted. The garbage collector
// takes the state object's reference off before the parent's finalizer "orphan", so one of the two shows an orphan delete.
func (p *Pass) openLedgerOfDeleted(ctx context.Context) {
	cache := p.reader.cache
	if !p.memory.read().knowsDeletion {
		cache = nil
	}
	p.parent.openLedger(ctx, cache, !p.usesState())
	if _, err := p.parent.ledger(); err == nil && object.Terminating(p.parent.Current()) {
		p.memory.edit(func(n *notes) { n.knowsDeletion = true })
	}
}

func (t teardown) removeAll(ctx context.Context) *Result {
	r := &report{}
	t.storeOrphaning(ctx, r)
	t.reader.distrustsCache = true
	if t.parent.isAsked(marks.Abandon) {
		t.reader.cache = nil // a kind that its watch cannot read may still be listed
	} else if t.mustWait(r) {
		return t.conclude(r)
	}
	removal := t.newRemoval(ctx)
	removal.run(ctx)
	removal.reportAll(r)
	if !removal.isComplete() && !removal.Abandon {
		t.closeLedger(ctx, removal.Members, closing{}, r)
		return t.conclude(r)
	}
	return t.letGo(ctx, removal.found.recorded, r)
}

// isLetGo reports whether the parent is being deleted and our finalizer is off already.
func (t teardown) isLetGo() bool {
	return object.Terminating(t.parent.Current()) && t.parent.check(t.parent.lacksFinalizer)
}

// waitInCache returns a result if there is only waiting to do, for which the cache is enough.
func (t teardown) waitInCache(ctx context.Context) *Result {
	if t.reader.cache == nil || t.parent.isAsked(marks.Abandon) || t.hasMoved() {
		return nil
	}
	t.openLedgerOfDeleted(ctx)
	if r := (&report{}); t.mustWaitForState(r) {
		return t.conclude(r)
	}
	if t.parent.check(t.mustStoreOrphaning) {
		return nil
	}
	removal := t.newRemoval(ctx)
	isAnyRefused := false
	for _, s := range removal.Cached.Scopes() {
		if f := t.reader.refusalToList(s); f != nil {
			removal.found.unseen[s] = f
			delete(removal.found.views, s)
			isAnyRefused = true
		}
	}
	if isAnyRefused {
		removal.look(ctx)
	}
	if removal.decideRound() || removal.isComplete() {
		maps.DeleteFunc(t.reader.views, func(_ object.Scope, views []*view) bool { return !views[0].live })
		return nil
	}
	r := &report{}
	removal.reportAll(r)
	return t.conclude(r)
}

// mustWaitForState reports a state object that cannot be read. It may know of an orphan delete, or of something to undo.
func (t teardown) mustWaitForState(r *report) bool {
	_, err := t.parent.ledger()
	if err != nil {
		r.fail(sorted(t.set.Parent, err))
	}
	return err != nil
}

// mustWait reports what in the ledger keeps a teardown from beginning. A dry run looks past the OnDelete nodes.
func (t teardown) mustWait(r *report) bool {
	if t.mustWaitForState(r) {
		return true
	}
	l, _ := t.parent.ledger() // it has been read
	unrun := l.Unrun()
	if len(unrun) == 0 || t.dryRun {
		return false
	}
	r.fail(&decide.Failure{Ref: t.set.Parent, Reason: Pending, Err: fmt.Errorf("node %s must run before anything is removed", unrun[0])})
	return true
}

// mustStoreOrphaning reports whether only this process knows of an orphan delete. The caller holds the parent's lock.
func (t teardown) mustStoreOrphaning() bool {
	b := t.parent
	isShown := b.book.object != nil && !object.IsOwnedBy(b.book.object, b.live.GetUID())
	return t.memory.read().orphaned && !isShown && !b.gone && object.Annotation(b.live, marks.Orphan) != "true"
}

// storeOrphaning makes sure that a restart still knows, once the garbage collector has taken its finalizer off.
func (t teardown) storeOrphaning(ctx context.Context, r *report) {
	b := t.parent
	_, err := b.save(ctx, func() (map[string]any, error) {
		if !t.mustStoreOrphaning() {
			return nil, nil
		}
		return map[string]any{"annotations": map[string]any{marks.Orphan: "true"}}, nil
	})
	if err != nil {
		r.fail(decide.Classify(t.set.Parent, err))
	}
}

func (t teardown) newRemoval(ctx context.Context) *removal {
	r := &removal{Pass: t.Pass, found: t.survey(ctx, t.mustSearch() || !t.set.HasInventory(t.parent.Current()))}
	r.Teardown = true
	r.Graph = map[string][]string{}
	for _, n := range t.nodes.writers {
		r.Graph[n.ID] = n.DependsOn
	}
	r.Abandon = t.parent.isAsked(marks.Abandon)
	r.Orphan = t.parent.isAsked(marks.Orphan) || t.memory.read().orphaned
	r.Data = t.dataRuleOfDeleted()
	for _, f := range r.found.unsearched {
		r.found.unseen[object.ScopeOf(f.Ref)] = f
		r.found.known[object.ScopeOf(f.Ref)] = stored.UnknownDepth
	}
	r.look(ctx)
	return r
}

// dataRuleOfDeleted deletes data, as the parent's deletion asks, unless what had to come first has not.
func (t teardown) dataRuleOfDeleted() decide.DataRule {
	l, err := t.parent.ledger()
	isAbandonedEarly := t.parent.isAsked(marks.Abandon) && t.set.HasOnDelete && !l.PreDeleteDone
	switch {
	case err != nil:
		return decide.DataRule{Release: "it holds data, and the state object cannot be read"}
	case l.Closing:
		return decide.DataRule{Release: skippedBackup, Doomed: t.set.Parent.Namespace}
	case l.Skipped, isAbandonedEarly, len(l.Unrun()) > 0 && !t.dryRun:
		return decide.DataRule{Release: skippedBackup}
	}
	return decide.DataRule{}
}

const skippedBackup = "it holds data, and an onDelete node was skipped"

// letGo deletes the state object and takes the marks off the parent, unless its inventory has come to cover more than was torn down.
func (t teardown) letGo(ctx context.Context, surveyed stored.Depths, r *report) *Result {
	b := t.parent
	if err := b.removeState(ctx); err != nil { // it goes first, since nothing would come back for it after a crash
		r.fail(sorted(t.set.Parent, err))
		if !b.isAsked(marks.Abandon) {
			return t.conclude(r)
		}
	}
	saved, err := b.save(ctx, func() (map[string]any, error) {
		switch {
		case b.gone:
			return nil, nil
		case !maps.Equal(surveyed, b.inventory.Depths):
			return nil, decide.ErrParentChanged
		}
		return b.unmarking(), nil
	})
	if saved || fault.IsObjectMissing(err) {
		return t.tornDown(r)
	}
	if err != nil {
		r.fail(decide.Classify(t.set.Parent, err))
	}
	return t.conclude(r)
}

// leave reports the members of a parent whose finalizer someone else has taken off.
func (t teardown) leave(ctx context.Context) *Result {
	r := &report{}
	b := t.parent
	if b.snapshot().inventory.Depths == nil { // the set is another tool's
		return t.tornDown(r)
	}
	b.openLedger(ctx, t.reader.cache, true)
	if b.check(func() bool { return b.book.stored.Parent == b.live.GetUID() }) {
		if err := b.removeState(ctx); err != nil {
			r.fail(sorted(t.set.Parent, err))
			return t.conclude(r)
		}
	}
	for _, m := range append(t.survey(ctx, false).members(everyKey), t.parent.effects(everyKey)...) {
		if !object.Terminating(m.Object) {
			r.add(m.Key.Subject(), m.Node, decide.Verdict{Action: Held, Note: "the parent's finalizer is off"})
		}
	}
	return t.tornDown(r)
}

func (t teardown) tornDown(r *report) *Result {
	for _, left := range r.Objects {
		if left.Action == Held || left.Action == Failed {
			r.warn(left.Ref, "it is left behind")
		}
	}
	for _, err := range r.Errors {
		if unseen, ok := errors.AsType[*Error](err); ok && unseen.Ref.Name == "" {
			r.warn(unseen.Ref, "any that are children are left behind")
		}
	}
	l, damage := t.parent.ledger()
	for _, id := range l.Unrun() {
		r.warn(t.set.Parent, "node "+id+" was to run before its children were removed, and is skipped")
	}
	if damage != nil {
		r.Warnings = append(r.Warnings, damage.Error())
	}
	result := t.conclude(r)
	result.TornDown = true
	result.RetryAfter = 0
	if !t.dryRun {
		t.applier.Forget(t.set.Parent)
	}
	return result
}
