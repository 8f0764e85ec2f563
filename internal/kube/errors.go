package kube

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Status returns the server's answer in err, or a zero one if there was none.
func Status(err error) metav1.Status {
	var answer apierrors.APIStatus
	if errors.As(err, &answer) {
		return answer.Status()
	}
	return metav1.Status{}
}

// Causes returns the field errors of the server's answer.
func Causes(err error) []metav1.StatusCause {
	if details := Status(err).Details; details != nil {
		return details.Causes
	}
	return nil
}

// Mentions reports whether text holds any of the phrases.
func Mentions(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// IsTypeMissing tells a 404 for a resource type from one for an object or a namespace.
func IsTypeMissing(err error) bool {
	details := Status(err).Details
	return apierrors.IsNotFound(err) && (apierrors.IsUnexpectedServerError(err) || details == nil || details.Name == "")
}

// IsObjectMissing reports whether the server serves the type and has no such object.
func IsObjectMissing(err error) bool { return apierrors.IsNotFound(err) && !IsTypeMissing(err) }

// IsOutdated reports whether a write failed its uid or resourceVersion guard.
func IsOutdated(err error) bool {
	// An apply to an object that was replaced is a 422.
	return apierrors.IsConflict(err) || slices.ContainsFunc(Causes(err), func(c metav1.StatusCause) bool { return c.Field == "metadata.uid" })
}

// IsMistake reports whether the server refused a body for what it holds, so that
// sending it again cannot help.
func IsMistake(err error) bool {
	status := Status(err)
	switch status.Code {
	case http.StatusInternalServerError:
		// An unknown field, a wrong type or a bad quantity in an apply.
		return Mentions(status.Message, "failed to create typed patch object", "failed to convert new object") &&
			!Mentions(status.Message, "conversion webhook")
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge:
		// These depend on the rest of the cluster, which may change.
		return !IsOutdated(err) && !Mentions(status.Message, "admission webhook", "ValidatingAdmissionPolicy", "already allocated")
	}
	return false
}

// IsRefusal reports whether a failed write certainly had no effect.
func IsRefusal(err error) bool {
	code := Status(err).Code
	return code >= 400 && code < 500 && code != http.StatusRequestTimeout || IsMistake(err)
}

// SchemaDelay is how long after a CRD's change a server may still use its old schema.
const SchemaDelay = 5 * time.Second

// Backoff is the wait after a number of failures in a row: 200 ms, doubling up
// to 10 s, which bounds the time from a fix to its effect.
func Backoff(failures int) time.Duration {
	return min(100*time.Millisecond<<min(failures, 7), 10*time.Second)
}

// Sooner returns the shorter of two waits, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
