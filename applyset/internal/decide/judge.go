package decide

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// judge finds what a wanted object needs. A write is due when what we want has
// changed, or when someone took a field from us; never because the server, or a
// webhook, stores something other than what we sent.
func (t *Write) judge(set *Set, now time.Time) Request {
	if t.want.Run.HasBegun && !t.hasOwnRun(set) {
		return t.leaveEnded(set)
	}
	t.resetVerdict()
	if t.want.keepsTemplate {
		t.notePending()
	}
	t.Ours = t.Live != nil && t.isOurs(set)
	switch {
	case t.Live == nil && t.Memo.uid != 0:
		t.intend(contract.ActionCreated, contract.CauseMissing)
	case t.Live == nil:
		t.intend(contract.ActionCreated, contract.CauseNew)
	case !t.Ours && !t.mayAdopt(set):
		t.failWithCooldown(set, contract.NotOwned, whoseItIs(set, t.Live), retry.Foreign, now)
	case object.Terminating(t.Live):
		t.awaitDeletion(set)
	case !t.Ours:
		t.intend(contract.ActionAdopted, contract.CauseNew)
	case t.isOtherRun(set):
		t.intend(contract.ActionRecreated, contract.CauseChanged)
	default:
		if needsSchema := t.judgeMember(set); needsSchema {
			return Request{Op: Describe}
		}
	}
	if t.Verdict.Action == contract.ActionUnchanged {
		t.settle(set)
		t.reportFight(now)
	}
	if t.isDone || t.isCoolingDown(set, now) {
		return Request{Op: Done}
	}
	if needsExactDiff := t.Thorough || t.want.HoldsRestart; needsExactDiff && !t.described && t.Live != nil {
		return Request{Op: Describe}
	}
	t.explain(set)
	switch restarts := t.changesTemplate(); {
	case restarts && t.want.HoldsRestart && !t.want.keepsTemplate:
		t.keepTemplate(set)
		return t.judge(set, now)
	case restarts:
		t.noteRestart()
	}
	if t.isSlowed(set, now) {
		return Request{Op: Done}
	}
	return t.firstRequest(set)
}

func (t *Write) isOurs(set *Set) bool {
	label := object.Label(t.Live, marks.PartOf)
	isRemembered := t.Memo.uid != 0 && t.Memo.uid == sumOf(t.Live.GetUID())
	isInNoOtherSet := label == "" || label == set.ID
	if isRemembered && isInNoOtherSet {
		return true
	}
	return set.MembershipOf(t.Live).Ours
}

func (t *Write) mayAdopt(set *Set) bool {
	if inAnotherSet(set, t.Live) {
		return false
	}
	if t.want.Policy.Adopt {
		return true
	}
	controller := metav1.GetControllerOfNoCopy(t.Live)
	return t.want.Policy.AdoptControlled && controller != nil && controller.UID == set.ParentUID
}

func inAnotherSet(set *Set, live *unstructured.Unstructured) bool {
	label := object.Label(live, marks.PartOf)
	return label != "" && label != set.ID && !set.IsCopy(live)
}

func whoseItIs(set *Set, live *unstructured.Unstructured) error {
	parent := stored.ReadAnnotation(live).Parent
	controller := metav1.GetControllerOfNoCopy(live)
	managers := fieldset.Others(live.Object, set.Manager)
	owner := "is in no set"
	switch {
	case inAnotherSet(set, live):
		return errors.New("it belongs to " + cmp.Or(parent, "the set "+object.Label(live, marks.PartOf)))
	case set.IsCopy(live):
		owner = "is a copy of a child of " + parent
	case controller != nil:
		owner = "is controlled by " + controller.Kind + " " + controller.Name
	case len(managers) > 0:
		owner = "is managed by " + strings.Join(managers, ", ")
	}
	return fmt.Errorf("it already exists and %s; the adopt policy would take it over", owner)
}

func (t *Write) awaitDeletion(set *Set) {
	until := UntilBackoff
	if t.Watched && HasLabels(set, t.Live) {
		until = UntilWatched
	}
	t.Fail(t.failure(contract.Terminating, until, errors.New("it is being deleted, and is made again once it is gone")))
}

// judgeMember sets the verdict on an object of ours, unless it takes the kind's schema to tell.
func (t *Write) judgeMember(set *Set) (needsSchema bool) {
	annotation := object.Annotation(t.Live, marks.Member)
	wantHasChanged := annotation != "" && annotation != t.want.annotation
	if t.Memo.uid == sumOf(t.Live.GetUID()) && t.Memo.wanted != 0 { // the memo also covers secret values
		wantHasChanged = t.Memo.wanted != t.content.digest
	}
	switch {
	case len(t.formerManagers(set)) > 0, t.mustDisown(set), t.dropsHeadless(set):
		t.intend(contract.ActionUpdated, contract.CauseChanged)
	case t.isSettled(set):
	case wantHasChanged, t.dropsDualStack(set):
		t.intend(contract.ActionUpdated, contract.CauseChanged)
	case annotation != t.want.annotation || !HasLabels(set, t.Live):
		t.intend(contract.ActionUpdated, contract.CauseDrift)
	case t.createOnly:
	case fieldset.Raw(t.Live.Object, set.Applier()) == nil: // as after a restore: we could remove nothing
		t.intend(contract.ActionUpdated, contract.CauseDrift)
	default:
		return t.judgeContent(set)
	}
	return false
}

// judgeContent compares an object whose marks are right.
func (t *Write) judgeContent(set *Set) (needsSchema bool) {
	result, err := t.compare(set, t.steady, t.Live)
	result.Changes = driftIn(result)
	looksChanged := err != nil || len(result.Changes) > 0 || len(result.Claimed) > 0
	if looksChanged && !t.described {
		return true
	}
	isForeign := func(c diff.Change) bool { return !c.Owned || c.Op == diff.Reorder }
	switch {
	case err != nil, slices.ContainsFunc(result.Changes, isForeign):
		t.intend(contract.ActionUpdated, contract.CauseDrift)
	case len(result.Changes) > 0:
		t.intend(contract.ActionUpdated, contract.CauseChanged)
	default:
		return false
	}
	t.Verdict.Diff = result
	return false
}

// driftIn leaves out a field that differs and is still ours: it was rewritten on
// its way in. That does not go for a secret value, which the fingerprint does not
// cover, nor for a field that we own without wanting it, as after a take-over.
func driftIn(result diff.Result) []diff.Change {
	return slices.DeleteFunc(slices.Clone(result.Changes), func(c diff.Change) bool {
		isUnwanted := c.Op == diff.Remove && len(result.Released) > 0
		return c.Owned && !c.Masked && c.Op != diff.Reorder && !isUnwanted
	})
}
