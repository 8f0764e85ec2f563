package applyset

import (
	"errors"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
)

// Reason sorts failures by what would end them.
type Reason string

// The reasons.
const (
	Invalid     Reason = "Invalid"     // the object must change
	Denied      Reason = "Denied"      // RBAC, quota, admission or Options.Confine said no
	NotOwned    Reason = "NotOwned"    // it exists, and is someone else's
	NotServed   Reason = "NotServed"   // the server has no such kind
	Terminating Reason = "Terminating" // it can be made again once it is gone
	Unavailable Reason = "Unavailable" // the server or the cache could not answer
	Pending     Reason = "Pending"     // it only waits: for a slow answer, its turn, or a newer parent
)

// Error is the failure of one object, or of a whole kind if Ref has no Name.
type Error struct {
	Ref    Ref
	Reason Reason
	// Retryable says that trying again can help without a change to the object.
	Retryable bool
	// Err is the cause. The server's errors keep their type, with Secret values masked.
	Err error
}

func (e *Error) Error() string { return e.Ref.String() + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// ErrEmpty is in a Result's Errors when a pass without AllowEmpty wanted no
// object, and so pruned none.
var ErrEmpty = errors.New("nothing is wanted, so nothing is pruned: emptying a set takes AllowEmpty or a teardown")

func errorOf(f *decide.Failure) *Error {
	byItself := f.Until == decide.UntilWatched || f.Until == decide.UntilEdited || f.Until == decide.UntilCooledDown && f.Reason == decide.Invalid
	return &Error{Ref: Ref(f.Ref), Reason: Reason(f.Reason), Retryable: !byItself, Err: f.Err}
}
