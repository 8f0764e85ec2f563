package applyset

import (
	"errors"
	"slices"
	"time"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/kube"
)

// Action is what a pass did to an object, or in a dry run would do.
type Action string

// The actions.
const (
	Unchanged Action = "unchanged"
	Created   Action = "created"
	Updated   Action = "updated"
	Adopted   Action = "adopted"
	Recreated Action = "recreated"
	Deleted   Action = "deleted"  // asked for, and maybe still terminating
	Released  Action = "released" // left in the cluster, and no longer a member
	Held      Action = "held"     // not removed or repaired yet; Note says why
	Failed    Action = "failed"
)

// IsWrite reports whether the action changes the object.
func (a Action) IsWrite() bool { return a != Unchanged && a != Held && a != Failed }

// ObjectResult is one object's outcome. It holds no Secret value.
type ObjectResult struct {
	Ref    Ref
	Node   string
	Action Action
	// Diff is what an update changed. In a dry run a create has one too.
	Diff diff.Result
	// Note explains Held.
	Note string
	// Err is an *Error if Action is Failed.
	Err error
}

// String is one line, such as "created ConfigMap shop/web".
func (r ObjectResult) String() string {
	switch {
	case r.Err != nil:
		return "failed " + r.Err.Error()
	case r.Note != "":
		return string(r.Action) + " " + r.Ref.String() + ": " + r.Note
	}
	return string(r.Action) + " " + r.Ref.String()
}

// Result is the outcome of a pass or a teardown.
type Result struct {
	// Objects has the wanted objects, by node, and then the unwanted ones.
	Objects []ObjectResult
	// Errors are the failures that belong to no one object: a kind that could
	// not be listed, a record that could not be saved.
	Errors []error
	// Warnings need a person's eye but fail nothing: a fight over a field.
	Warnings []string
	// RetryAfter is when another pass could do more without any change. Zero is never.
	RetryAfter time.Duration
	// Rerun says that an object moved between nodes, which a second pass completes.
	Rerun bool
	// TornDown says that a teardown is complete.
	TornDown bool
}

// Err joins every failure, or is nil.
func (r *Result) Err() error {
	var all []error
	for _, object := range r.Objects {
		all = append(all, object.Err)
	}
	return errors.Join(slices.Concat(all, r.Errors)...)
}

func (r *Result) retryIn(wait time.Duration) { r.RetryAfter = kube.Sooner(r.RetryAfter, wait) }
