package decide

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// A Memo is what one pass leaves the next about an object. Losing it costs requests, never safety.
type Memo struct {
	// Node is the one that wanted it last.
	Node string
	// volumeOwner is its uid, once it has been seen to own a volume.
	volumeOwner sum

	// The object was as wanted while it had this uid and these fields of ours.
	wanted, fields, uid sum
	version             string
	// serverSorts says that the server puts our list items in an order of its own.
	serverSorts bool
	// failedInspections counts the inspections in a row that could not see all.
	failedInspections uint8

	// stamp tells our last apply from a later one.
	stamp uint32
	// applied is what the object was given then. It is nil if this process has not seen that.
	applied *applied
	// takesFrom are the managers of the set's other patches whose fields this one may take.
	takesFrom []string
	// carried has the ignored fields of an object that was deleted to be replaced.
	carried  map[string]any
	cooldown *cooldown
	fight    *fight
}

// A sum stands for a text that is only ever compared, in less memory. It is 0 for the empty one.
type sum uint64

func sumOf[T ~string](text T) sum {
	if text == "" {
		return 0
	}
	return sum(object.Sum(string(text)))
}

// OwnsVolume reports whether an object has been seen to own a volume.
func (m Memo) OwnsVolume(uid types.UID) bool { return m.volumeOwner == sumOf(uid) }

// OwningVolume returns m for an object that has just been seen to.
func (m Memo) OwningVolume(uid types.UID) Memo {
	m.volumeOwner = sumOf(uid)
	return m
}

// Unhindered returns m without the failures and fights that would put a write off.
func (m Memo) Unhindered() Memo {
	m.cooldown = nil
	m.fight = nil
	return m
}

// A cooldown is a failure that is the object's own, and is not repeated too soon.
type cooldown struct {
	attempt string
	failure *Failure
	retry.Backoff
}

// Attempt names what a task tries, so that a failure is not repeated until
// either side changes, or a person edits the parent or the graph in the hope of another try.
func (s *TaskState) Attempt(set *Set) string {
	state := []any{set.ParentInput, set.Epoch, s.content.digest}
	switch {
	case s.first == nil:
	case s.content.digest == 0:
		state = append(state, s.first.GetUID())
	case s.first.GetGeneration() != 0:
		state = append(state, s.first.GetUID(), s.first.GetGeneration())
	default:
		state = append(state, s.first.GetResourceVersion())
	}
	return object.DigestJSON(state...)
}

// TerminalFailure returns the failure that a task would only repeat, unless a schema has changed.
func (s *TaskState) TerminalFailure(set *Set) *Failure {
	last := s.Memo.cooldown
	if last != nil && last.failure.Reason == contract.Invalid && last.attempt == s.Attempt(set) {
		return last.failure
	}
	return nil
}

// isCoolingDown repeats the last failure of the same attempt while it is too early for another.
func (s *TaskState) isCoolingDown(set *Set, now time.Time) bool {
	last := s.Memo.cooldown
	if last == nil || !now.Before(last.Until) || last.attempt != s.Attempt(set) {
		return false
	}
	s.Fail(last.failure)
	s.Verdict.Wake = retry.At(last.Until)
	return true
}

func (s *TaskState) failWithCooldown(set *Set, reason contract.Reason, err error, policy retry.Policy, now time.Time) {
	s.Fail(s.failure(reason, UntilCooledDown, err))
	next := cooldown{attempt: s.Attempt(set), failure: s.Verdict.Failure}
	if last := s.Memo.cooldown; last != nil && last.attempt == next.attempt {
		next.Backoff = last.Backoff
	}
	next.Backoff = next.After(policy, s.Key.Subject().String(), 0, now)
	s.Memo.cooldown = &next
	s.Verdict.Wake = retry.At(next.Until)
}
