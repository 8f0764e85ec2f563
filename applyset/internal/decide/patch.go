package decide

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// A Patch keeps a node's fields on another's object, or takes them off.
type Patch struct {
	upkeep
	stage patchStage
	// emptied says that the maps which the apply would make null have been emptied.
	emptied bool
	// patched is the uid of the object that the fields were put on, if that is known.
	patched types.UID
	forces  bool
}

type patchStage int

const (
	comparing patchStage = iota
	fetching             // Live is not known, or has turned out to be wrong
	sharing
)

// NewPatch returns the task of keeping a child's fields on an object, which may be nil.
func NewPatch(child Child, effect Effect, live *unstructured.Unstructured) *Patch {
	t := &Patch{patched: effect.UID, forces: child.Policy.Force}
	t.hadSecret = effect.Secret
	t.TaskState = TaskState{Key: effect.Key(), Live: live, IsWanted: true, first: live}
	t.content = content{body: child.Content, secretPaths: child.SecretPaths}
	body, err := clean(child)
	if err != nil {
		t.Fail(Terminal(child.Ref, err))
		return t
	}
	maps.DeleteFunc(object.Map(body, "metadata"), func(_ string, value any) bool {
		entries, isMap := value.(map[string]any)
		return isMap && len(entries) == 0
	})
	t.content.body = body
	t.content.digest = sumOf(object.DigestJSON(body))
	t.steady = body
	return t
}

// NewUnpatch returns the task of taking a node's fields off again.
func NewUnpatch(effect Effect, live *unstructured.Unstructured) *Patch {
	identity := map[string]any{"apiVersion": effect.APIVersion, "kind": effect.Kind, "metadata": map[string]any{"name": effect.Name}}
	t := NewPatch(Child{Ref: effect.Ref(), Content: identity}, effect, live)
	t.IsWanted = false
	return t
}

// Clone implements [Task].
func (t *Patch) Clone() Task { return new(*t) }

// Verb implements [Task].
func (t *Patch) Verb(set *Set) string {
	if t.TerminalFailure(set) != nil {
		return RepeatVerb
	}
	return "patch"
}

// Restart implements [Task].
func (t *Patch) Restart(live *unstructured.Unstructured) bool {
	if isSameVersion(t.Live, live) {
		return false
	}
	*t = Patch{upkeep: t.restarted(live), patched: t.patched, forces: t.forces}
	return true
}

func (t *Patch) next(set *Set, now time.Time) Request {
	switch t.stage {
	case fetching:
		return Request{Op: Get}
	case sharing:
		return t.share(set)
	}
	t.resetVerdict()
	t.Ours = t.Live != nil
	if t.IsWanted {
		return t.judge(set, now)
	}
	return t.judgeUnwanted(set, now)
}

func (t *Patch) judge(set *Set, now time.Time) Request {
	if t.Live == nil {
		t.Fail(t.failure(contract.Pending, UntilWatched, errors.New("it does not exist, and a patch never creates it")))
		return Request{Op: Done}
	}
	if !t.isSettled(set) {
		hasStatus := len(object.Map(t.content.body, "status")) > 0
		if hasStatus && !t.described {
			return Request{Op: Describe}
		}
		if hasStatus && t.Kind != nil && t.Kind.StatusSubresource {
			t.Fail(Terminal(t.Key.Ref, errStatusIgnored))
			return Request{Op: Done}
		}
		result, err := t.compare(set, t.content.body, t.Live)
		if err != nil || len(result.Changes)+len(result.Claimed)+len(result.Released) > 0 {
			return t.change(set, result, now)
		}
	}
	t.settle(set)
	t.reportFight(now)
	return Request{Op: Done}
}

func (t *Patch) judgeUnwanted(set *Set, now time.Time) Request {
	if t.Live == nil || fieldset.Of(t.Live.Object, t.applier(set)) == nil {
		t.Verdict = Verdict{Action: contract.ActionUnchanged}
		if t.Live != nil && t.patched != "" && t.patched != t.Live.GetUID() {
			t.Verdict.Action = contract.ActionReleased
			t.Verdict.Warnings = []string{"it has been replaced since node " + t.Key.Node + " patched it; if it was restored with those fields, they stay"}
		}
		t.leave()
		return Request{Op: Done}
	}
	// The version that the fields were put on in may no longer be served.
	t.content.body = maps.Clone(t.content.body)
	t.content.body["apiVersion"] = t.Live.GetAPIVersion()
	result, _ := t.compare(set, t.content.body, t.Live) // the fields come off even with no diff to show
	return t.change(set, result, now)
}

func (t *Patch) change(set *Set, result diff.Result, now time.Time) Request {
	if !t.described {
		return Request{Op: Describe}
	}
	t.Verdict.Diff = result
	t.Verdict.Note = "node " + t.Key.Node + " patches it"
	switch {
	case !t.IsWanted:
		t.intend(contract.ActionUpdated, contract.CauseUnwanted)
		t.Verdict.Note = "the fields of node " + t.Key.Node + " come off"
		if staying := t.staying(set); len(staying) > 0 {
			t.Verdict.Note = "node " + t.Key.Node + " lets go of its fields"
			t.Verdict.Warnings = []string{"the fields of node " + t.Key.Node + " that others manage too stay: " + strings.Join(staying, ", ")}
		}
	case t.Memo.wanted == t.content.digest:
		t.intend(contract.ActionUpdated, contract.CauseDrift)
	default:
		t.intend(contract.ActionUpdated, contract.CauseChanged)
	}
	if t.isCoolingDown(set, now) || t.isSlowed(set, now) {
		return Request{Op: Done}
	}
	t.stage = sharing
	return t.share(set)
}

func (t *Patch) share(set *Set) Request {
	manager := t.applier(set).Name
	// An apply that empties a map makes it null, which a custom kind refuses.
	if f := t.replay(set, t.content.body, t.Live); len(f.emptied) > 0 && !t.emptied {
		patch := removalsIn(object.MergePatch(t.Live.Object, f.object))
		delete(patch, "metadata")
		return Request{Op: Merge, Body: patch, Manager: manager, Irrevocable: true, Ledgered: true}
	}
	body, metadata := object.WithMetadata(t.content.body)
	metadata["uid"] = string(t.Live.GetUID()) // so that it creates nothing
	request := Request{Op: Share, Body: body, Manager: manager, Irrevocable: true, Ledgered: true}
	if t.forces {
		request.Op = Take
	} else if rivals := t.rivals(); rivals.Len() > 0 && sets.New(t.Memo.takesFrom...).IsSuperset(rivals) {
		request.Op = Take
		metadata["resourceVersion"] = t.Live.GetResourceVersion() // so that it takes only what was seen
	}
	return request
}

// removalsIn returns the part of a merge patch that sets nothing.
func removalsIn(patch map[string]any) map[string]any {
	removals := map[string]any{}
	for name, value := range patch {
		switch value := value.(type) {
		case nil:
			removals[name] = nil
		case []any:
			if len(value) == 0 {
				removals[name] = value
			}
		case map[string]any:
			if deeper := removalsIn(value); len(deeper) > 0 {
				removals[name] = deeper
			}
		}
	}
	return removals
}

func (t *Patch) observe(set *Set, request Request, answer Answer, now time.Time) {
	if answer.Predicted && request.Op == Share && answer.Err == nil {
		answer.Err = predictConflict(t.Verdict.Diff)
	}
	switch {
	case request.Op == Describe:
		t.learnKind(answer)
	case t.mustReread(request, answer.Err):
		t.stage = fetching
	case fault.IsFieldConflict(answer.Err), errors.Is(answer.Err, errConflict):
		t.failWithCooldown(set, contract.NotOwned, answer.Err, retry.Foreign, now)
	case answer.Err != nil:
		t.failWrite(set, answer.Err, now)
	case request.Op == Get:
		t.Live = answer.Object
		t.stage = comparing
	case request.Op == Merge:
		t.Live = answer.Object
		t.emptied = true
	case t.IsWanted:
		t.wrote(set, answer.Object, now)
	default:
		t.Live = answer.Object
		t.leave()
	}
}

var errStatusIgnored = errors.New("the server ignores the status in a patch of this kind: leave that to the object's controller")

var errConflict = errors.New("a patch takes no field from another manager")

func predictConflict(changes diff.Result) error {
	for _, change := range changes.Changes {
		if change.Op == diff.Replace && len(change.Managers) > 0 {
			return fmt.Errorf("%s is managed by %s: %w", change.Path, strings.Join(change.Managers, ", "), errConflict)
		}
	}
	return nil
}
