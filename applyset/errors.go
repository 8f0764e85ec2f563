package applyset

import (
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/redact"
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

func invalid(ref Ref, err error) *Error { return &Error{Ref: ref, Reason: Invalid, Err: err} }

// classify sorts the error of a request about ref.
func classify(ref Ref, err error) *Error {
	if sorted, ok := errors.AsType[*Error](err); ok {
		return sorted
	}
	reason := Unavailable
	switch {
	case meta.IsNoMatchError(err), kube.IsTypeMissing(err):
		reason = NotServed
	case kube.IsMistake(err):
		reason = Invalid
	case apierrors.IsForbidden(err), apierrors.IsBadRequest(err), apierrors.IsInvalid(err):
		reason = Denied
	}
	return &Error{Ref: ref, Reason: reason, Retryable: reason != Invalid, Err: err}
}

// masked returns e without secrets, which the server quotes in many refusals.
func (e *Error) masked(secrets *redact.Values) *Error {
	out := *e
	if status := kube.Status(e.Err); status.Code != 0 {
		status = *status.DeepCopy()
		status.Message = secrets.Text(e.Err.Error())
		if status.Details != nil {
			for i, cause := range status.Details.Causes {
				status.Details.Causes[i].Message, status.Details.Causes[i].Field = secrets.Text(cause.Message), secrets.Text(cause.Field)
			}
		}
		out.Err = &apierrors.StatusError{ErrStatus: status}
	} else if text := secrets.Text(e.Err.Error()); text != e.Err.Error() {
		out.Err = errors.New(text)
	}
	return &out
}

// isImmutable reports whether a write was refused for changing what cannot
// change. The server has no marker for that, only wordings.
func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && !kube.IsOutdated(err) && slices.ContainsFunc(kube.Causes(err), func(c metav1.StatusCause) bool {
		return kube.Mentions(c.Message, "immutable", "may not change", "may not be changed", "cannot change",
			"updates to statefulset spec", "updates to parameters are forbidden", "updates to provisioner are forbidden")
	})
}
