package decide

import (
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/redact"
	"github.com/bulkhead/bulkhead/internal/retry"
	"github.com/bulkhead/bulkhead/schemas"
)

// A Task is one object on its way to what is wanted of it: a [Write], a [Patch],
// a [Removal], a [Mark] or a [Disposal]. It belongs to one goroutine at a time.
type Task interface {
	// State is what every type of task has.
	State() *TaskState
	// Clone returns a task that goes on apart from this one.
	Clone() Task
	// Verb sorts the task's requests for the circuit breaker: those with different verbs fail independently.
	Verb(set *Set) string
	// Restart makes a task that has sent nothing yet begin from a newer object, which may be nil.
	// It reports whether that has changed anything.
	Restart(live *unstructured.Unstructured) bool

	next(set *Set, now time.Time) Request
	observe(set *Set, request Request, answer Answer, now time.Time)
}

// Next returns the next request for a task.
func Next(set *Set, t Task, now time.Time) Request {
	if t.State().isDone {
		return Request{Op: Done}
	}
	return t.next(set, now)
}

// Observe gives a task the answer to its request.
func Observe(set *Set, t Task, request Request, answer Answer, now time.Time) {
	t.State().noteWarnings(answer.Warnings)
	switch {
	case answer.Veto != nil:
		t.State().stopAtVeto(answer.Veto, now)
	case answer.Unguarded:
		t.State().stopAtGuard(answer.Err)
	default:
		t.observe(set, request, answer, now)
	}
}

// TaskState is the part of a task that does not depend on its type.
type TaskState struct {
	Key Key
	// Live is nil if the object is not known to exist.
	Live *unstructured.Unstructured
	// Kind is nil until the task has asked for it, and if it is not known.
	Kind    *schemas.Kind
	Memo    Memo
	Verdict Verdict
	// IsWanted says that a node wants what the task writes.
	IsWanted bool
	// Watched says that a watch will report the object's changes.
	Watched bool
	// Thorough says that the diff is for a person, and worth a request for the schema.
	Thorough bool
	// Ours says that Live is the set's to write, and Gone that it has left the set.
	Ours, Gone bool

	content   content
	first     *unstructured.Unstructured // Live at the start
	conflicts int
	isDone    bool
}

// content is what a task sends. One that only removes or marks has none.
type content struct {
	body        map[string]any
	secretPaths []string
	// digest is of all of it, secrets too, and never leaves the process.
	digest sum
}

// Ended returns a task that has no request left.
func Ended(key Key, verdict Verdict) Task {
	return &ended{TaskState{Key: key, Verdict: verdict, isDone: true}}
}

// Undone returns the task of an effect that has turned out to need nothing.
func Undone(key Key) Task {
	t := Ended(key, Verdict{Action: contract.ActionUnchanged})
	t.State().Gone = true
	return t
}

type ended struct{ TaskState }

func (t *ended) Clone() Task                              { return new(*t) }
func (t *ended) next(*Set, time.Time) Request             { return Request{Op: Done} }
func (t *ended) observe(*Set, Request, Answer, time.Time) {}

// State implements [Task].
func (s *TaskState) State() *TaskState { return s }

// Verb implements [Task] for the types that write no content.
func (s *TaskState) Verb(*Set) string { return "remove" }

// Restart implements [Task] for the types that write no content. Their requests name the version that they were decided for.
func (s *TaskState) Restart(*unstructured.Unstructured) bool { return false }

// Fail ends a task with a failure.
func (s *TaskState) Fail(f *Failure) {
	s.isDone = true
	s.Verdict.Action = contract.ActionFailed
	s.Verdict.Note = ""
	s.Verdict.Failure = f.masked(s.secrets())
}

// Hold ends a task without its write.
func (s *TaskState) Hold(h Hold) {
	s.isDone = true
	s.Verdict.Action = contract.ActionHeld
	s.Verdict.Note = h.String()
}

// leave ends a task whose object or effect is no longer the set's.
func (s *TaskState) leave() {
	s.isDone = true
	s.Gone = true
	s.Memo = Memo{}
}

func (s *TaskState) failure(reason contract.Reason, until Until, err error) *Failure {
	return &Failure{Ref: s.Key.Subject(), Reason: reason, Until: until, Err: err}
}

// failRequest ends a task whose request failed.
func (s *TaskState) failRequest(err error) {
	f := Classify(s.Key.Subject(), err)
	f.Until = UntilProbed
	s.Fail(f)
}

func (s *TaskState) stopAtGuard(err error) {
	isOutdated := errors.Is(err, ErrParentChanged)
	switch {
	case isOutdated && !s.IsWanted:
		s.Hold(Hold{Why: ParentChanged})
		s.Verdict.Wake = retry.Failure(nil)
	case isOutdated:
		s.Fail(s.failure(contract.Pending, UntilBackoff, err))
	case fault.IsThrottle(err):
		s.Fail(s.failure(contract.Pending, UntilProbed, err))
	case fault.IsRefusal(err) && !fault.IsOutdated(err) && !apierrors.IsNotFound(err):
		s.Fail(s.failure(contract.Denied, UntilProbed, err))
	default:
		s.Fail(s.failure(contract.Unavailable, UntilProbed, err))
	}
}

// mostConflicts is how often an object may turn out to have changed before its task gives up.
const mostConflicts = 3

// mustReread reports whether a request's precondition showed that the object is not
// what we took it for, and the task may read it again. It counts the conflict.
func (s *TaskState) mustReread(request Request, err error) bool {
	if err == nil || request.Op == Get || request.Op == TryCreate || s.conflicts >= mostConflicts {
		return false
	}
	isConflict := fault.IsOutdated(err) || fault.IsObjectMissing(err)
	if s.Live == nil {
		isConflict = fault.IsOutdated(err) || apierrors.IsAlreadyExists(err) || fault.Mentions(err.Error(), "resourceVersion")
		isConflict = isConflict || fault.IsVersionMisfit(err) // the server merges before it checks the guard
	}
	if isConflict {
		s.conflicts++
	}
	return isConflict
}

func (s *TaskState) noteWarnings(warnings []string) {
	if len(warnings) == 0 {
		return
	}
	secrets := s.secrets()
	all := slices.Clone(s.Verdict.ServerWarnings)
	for _, warning := range warnings {
		all = append(all, secrets.Text(warning))
	}
	s.Verdict.ServerWarnings = slices.Compact(all)
}

// secrets returns the values that the task's messages must not show.
func (s *TaskState) secrets() *redact.Values {
	values := &redact.Values{}
	addSecrets(values, s.content.body, s.content.secretPaths)
	for _, live := range []*unstructured.Unstructured{s.first, s.Live} {
		if live != nil {
			addSecrets(values, live.Object, stored.ReadAnnotation(live).SecretPaths)
		}
	}
	return values
}

func addSecrets(values *redact.Values, content map[string]any, paths []string) {
	values.AddSecret(content)
	for _, text := range paths {
		if path, err := fieldpath.Parse(text); err == nil {
			values.Add(path.Values(content))
		}
	}
}
