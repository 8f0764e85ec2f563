package decide

import (
	"errors"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// A Write makes an object what a child says: it creates, adopts, updates or replaces it.
type Write struct {
	upkeep
	want  *want
	stage writeStage
	edit  editState

	confirmed    bool // Live is the server's word
	wasCreating  bool // when a precondition last failed
	refusesGuard bool // the server takes no apply as a create, or none that names a version
	tookOver     bool
	relabeled    bool // managedFields has been put in Live's version
	ownsVolumes  bool
	spare        string // the name of the Secret that has Live's ignored fields
	// refusal is the server's word that an update is impossible, once that has been looked into.
	refusal error
}

type writeStage int

const (
	judging    writeStage = iota // compare what is wanted with Live
	reading                      // Live has turned out to be wrong
	updating                     // take fields over if need be, and apply
	probing                      // the update seems impossible, so see what admission would make of it
	vetting                      // the update is impossible, so try its replacement
	inspecting                   // see whether it would take volumes along
	copying                      // put its ignored fields into a spare Secret
	deleting                     // to replace it
	creating                     // after the delete, or in another way
	disowning                    // take an owner reference to the parent off
	relabeling                   // put managedFields in Live's version, and update again
)

// NewWrite returns the task for a child, whose object may be nil. Confirmed says that the server has shown it so.
func NewWrite(set *Set, child Child, live *unstructured.Unstructured, confirmed bool) *Write {
	t := &Write{confirmed: confirmed}
	t.TaskState = TaskState{Key: Key{Ref: child.Ref}, Live: live, IsWanted: true, first: live}
	if err := t.prepare(set, child); err != nil {
		t.Fail(Terminal(child.Ref, err))
	}
	return t
}

// Clone implements [Task].
func (t *Write) Clone() Task { return new(*t) }

// Verb implements [Task].
func (t *Write) Verb(set *Set) string {
	switch {
	case t.TerminalFailure(set) != nil:
		return RepeatVerb
	case t.Live == nil:
		return "create" // or a crowd of new objects would keep those waiting that have worked so far
	}
	return "update"
}

// Restart implements [Task]. A child that was rendered from its object is written only over that version.
func (t *Write) Restart(live *unstructured.Unstructured) bool {
	if t.want.Derived || isSameVersion(t.Live, live) {
		return false
	}
	*t = Write{upkeep: t.restarted(live), want: t.want}
	return true
}

func (t *Write) next(set *Set, now time.Time) Request {
	var request Request
	switch t.stage {
	case judging:
		request = t.judge(set, now)
	case reading:
		request = Request{Op: Get}
	case updating:
		request = t.update(set)
	case probing:
		request = t.probe(set)
	case vetting:
		request = t.vet(set)
	case inspecting:
		request = Request{Op: Inspect}
	case copying:
		request = t.copyIgnored(set)
	case deleting:
		request = Request{Op: Delete, Propagation: t.replacementPropagation(), Replaces: true, Carries: t.carriedInLedger()}
	case creating:
		request = t.create(set)
	case disowning:
		request = t.patchMetadata(set, map[string]any{"ownerReferences": otherOwners(set, t.Live)})
	case relabeling:
		request = t.relabel(set)
	}
	request.Ledgered = t.want.Run.Key != "" && request.Joins
	request.Changes = (request.Op == Apply || request.Op == Edit) && t.Ours && !t.edit.stored && changesContent(t.Verdict.Diff)
	request.Depth = t.want.Depth
	request.Irrevocable = t.want.isIrrevocable() && request.Needs() != Needs{}
	return request
}

func (t *Write) firstRequest(set *Set) Request {
	wasForeign := t.Memo.cooldown != nil && t.Memo.cooldown.failure.Reason == contract.NotOwned
	switch {
	case t.Live == nil && !t.confirmed && wasForeign:
		t.stage = reading // cheaper than a create, for a name that is probably still taken
		return Request{Op: Get}
	case t.Live == nil:
		return t.create(set)
	case t.Verdict.Action == contract.ActionRecreated:
		return t.replaceRun(set)
	case t.createOnly:
		request := t.patchMetadata(set, map[string]any{"labels": set.Labels, "annotations": map[string]any{marks.Member: t.want.annotation}})
		if t.want.Run.IsOver {
			restoreTTL(request.Body, t.Live)
		}
		return request
	}
	t.stage = updating
	return t.update(set)
}

func (t *Write) patchMetadata(set *Set, metadata map[string]any) Request {
	return Request{Op: Merge, Body: map[string]any{"metadata": metadata}, Manager: set.Manager, Joins: !t.Ours}
}

func (t *Write) create(set *Set) Request {
	if t.refusesGuard {
		return Request{Op: Post, Body: t.newBody(), Manager: set.Manager, Joins: true}
	}
	// This needs no read first: the server ignores a resourceVersion when it
	// creates, and no object that exists has version 1.
	body, metadata := object.WithMetadata(t.newBody())
	metadata["resourceVersion"] = "1"
	return Request{Op: Create, Body: body, Manager: set.Manager, Joins: true}
}

func (t *Write) vet(set *Set) Request {
	return Request{Op: TryCreate, Body: t.newBody(), Manager: set.Manager}
}

func (t *Write) update(set *Set) Request {
	if t.edit.applied {
		return t.dropEditor(set)
	}
	if request, needed := t.serviceRequest(set); needed {
		return request
	}
	taken := t.takenOver(set)
	body, carries := t.updateBody(set)
	if request, needed := t.editRequest(set, body, taken); needed {
		return request
	}
	if taken != t.Live && !t.tookOver {
		return t.patchMetadata(set, map[string]any{"managedFields": object.Map(taken.Object, "metadata")["managedFields"]})
	}
	body, metadata := object.WithMetadata(body)
	metadata["uid"] = string(t.Live.GetUID())
	if carries || !t.Ours || t.want.Derived || t.want.HoldsRestart {
		metadata["resourceVersion"] = t.Live.GetResourceVersion()
	}
	return Request{Op: Apply, Body: body, Manager: set.Manager, Joins: !t.Ours}
}

// updateBody leaves out each ignored path, unless that would reset it: because
// we own it, or it lies in an atomic list. Then its live value is carried over.
func (t *Write) updateBody(set *Set) (body map[string]any, carries bool) {
	if len(t.ignored) == 0 {
		return t.content.body, false
	}
	carried := slices.Repeat([]bool{true}, len(t.ignored))
	changes := func() []diff.Change {
		body := &unstructured.Unstructured{Object: t.carrying(set, carried, t.Live)}
		result, _ := diff.Compare(body, t.Live, diff.Options{Manager: set.Manager, Kind: t.Kind})
		return result.Changes
	}
	intended := changes()
	for i := range carried {
		carried[i] = false
		carried[i] = !reflect.DeepEqual(changes(), intended)
	}
	return t.carrying(set, carried, t.Live), slices.Contains(carried, true)
}

func (t *Write) observe(set *Set, request Request, answer Answer, now time.Time) {
	switch {
	case request.Op == Describe:
		t.learnKind(answer)
	case t.stage == inspecting || t.stage == copying:
		t.observePrecaution(set, answer, now)
	case t.mustReread(request, answer.Err):
		t.stage = reading
		t.wasCreating = t.Live == nil
	case t.stage == probing:
		t.observeProbe(set, answer, now)
	case request.Op == TryCreate && t.passesVetting(answer.Err):
		t.takePrecautions(set, now)
	case request.Op == Create && fault.IsApplyOfNothing(answer.Err):
		t.refusesGuard = true
		t.stage = creating
	case t.mustRelabel(request, answer.Err):
		t.stage = relabeling
	case answer.Err != nil:
		t.observeRefusal(set, request, answer.Err, now)
	case request.Op == Get:
		t.observeRead(set, answer.Object)
	case request.Op == Delete:
		t.observeDeletion(set, answer.Object)
	default:
		t.observeWrite(set, request, answer, now)
	}
}

func (t *Write) observeRefusal(set *Set, request Request, err error, now time.Time) {
	if request.Op == Apply || request.Op == Edit {
		err = t.reconsider(set, request, err)
		if err == nil {
			return
		}
		if isImmutable(err, t.Verdict.Diff) {
			t.observeImpossible(set, err, now)
			return
		}
	}
	t.failWrite(set, err, now)
}

func (t *Write) observeRead(set *Set, live *unstructured.Unstructured) {
	switch {
	case t.edit.stored && t.isStillOurs(set, live): // its controller is quick to answer an edit with a status
		t.Live = live
		t.stage = updating
	case t.want.Derived && !isSameVersion(t.Live, live):
		t.Fail(t.failure(contract.Pending, UntilBackoff, errors.New("it has changed since it was read")))
	default:
		t.Live = live
		t.stage = judging
		t.edit = editState{}
		t.confirmed = true
		t.refusesGuard = t.wasCreating && live == nil
		t.tookOver = false
	}
}

func (t *Write) isStillOurs(set *Set, live *unstructured.Unstructured) bool {
	return live != nil && live.GetUID() == t.Live.GetUID() && HasLabels(set, live) && !object.Terminating(live)
}

// observeDeletion takes what is left of the object that is being replaced, or nil.
func (t *Write) observeDeletion(set *Set, left *unstructured.Unstructured) {
	t.Memo.carried = t.ignoredFields()
	t.Live = left
	t.Memo.uid = 0
	t.Memo.wanted = 0
	t.Verdict.Action = contract.ActionRecreated
	t.stage = creating
	t.edit = editState{}
	if left != nil {
		t.awaitDeletion(set)
	}
}

func (t *Write) observeWrite(set *Set, request Request, answer Answer, now time.Time) {
	t.Live = answer.Object
	switch {
	case request.Op == Post && !t.createOnly: // an apply then turns the fields into applied ones
		t.Ours = true
		t.stage = updating
	case request.Op == Edit:
		t.Ours = true
		t.tookOver = true
		t.edit.stored = true
	case t.stage == relabeling:
		t.relabeled = true
		t.stage = updating
	case request.Op == Merge && t.stage == updating:
		t.tookOver = true
	default:
		if answer.Predicted && request.Op == Apply && t.mayRecreate(set) && changesContent(t.Verdict.Diff) {
			t.Verdict.MayRecreate = true
			t.Verdict.AddNote("may be recreated, if the server finds the change impossible")
		}
		t.wrote(set, answer.Object, now)
		t.followUp(set)
	}
}

// followUp goes on after a write that has left something to do.
func (t *Write) followUp(set *Set) {
	switch {
	case t.stage != disowning && t.mustDisown(set):
		t.isDone = false
		t.stage = disowning
	case t.edit.stored: // the editor's entry in managedFields is still to be dropped
		t.isDone = false
		t.stage = updating
		t.edit.applied = true
	}
}
