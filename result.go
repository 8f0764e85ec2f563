package bulkhead

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/internal/kube"
)

// The reasons of the Ready condition.
const (
	ReasonReady      = "Ready"      // every node is ready or excluded
	ReasonWaiting    = "Waiting"    // nothing failed, and a node is not ready yet
	ReasonFailed     = "Failed"     // a node, an output or a prune failed
	ReasonDrifted    = "Drifted"    // with Options.ReportOnly, something would be written
	ReasonDeleting   = "Deleting"   // the children are being torn down
	ReasonPaused     = "Paused"     // its status is Unknown
	ReasonNoGraph    = "NoGraph"    // there is none, or Options.SelectGraph failed
	ReasonOtherShard = "OtherShard" // its status is Unknown, and it is never saved
)

// Result is the outcome of a pass. It holds no object and no Secret value.
type Result struct {
	// Ready sums the pass up, and names the root causes.
	Ready metav1.Condition
	// ReadyChanged says that the parent had no Ready condition, or one with
	// another status, reason or message. It is the cue for an Event.
	ReadyChanged bool
	// Nodes are in topological order. A pass that did not walk the graph has none.
	Nodes []graph.NodeResult
	// Objects says what was done to each child, wanted or not.
	Objects []applyset.ObjectResult
	Outputs []graph.OutputResult
	// Errors are the failures of no one node or object: a kind that cannot be
	// seen for pruning, a record or status that could not be saved.
	Errors []error
	// Warnings fail nothing: a fight over a field, a kind that is polled.
	Warnings []string
	// RetryAfter is when to run a pass even if nothing wakes the parent. Zero is never.
	RetryAfter time.Duration
	// Syncing says that a cache was catching up, so the result is incomplete and
	// was not saved. The engine wakes the parent when it has.
	Syncing bool
	// TornDown says that the children are gone and the finalizer is off.
	TornDown bool
}

// IsReady reports whether the Ready condition is true.
func (r *Result) IsReady() bool { return r.Ready.Status == metav1.ConditionTrue }

// Node returns a node's result, or the zero value if the pass has none.
func (r *Result) Node(id string) graph.NodeResult {
	return (&graph.Result{Nodes: r.Nodes}).Node(id)
}

// String has the Ready condition, and a line for each child that did not stay unchanged.
func (r *Result) String() string {
	lines := []string{fmt.Sprintf("Ready=%s (%s): %s", r.Ready.Status, r.Ready.Reason, r.Ready.Message)}
	for _, object := range r.Objects {
		if !isUnchanged(object) {
			lines = append(lines, "  "+object.String())
		}
	}
	return strings.Join(lines, "\n")
}

func newResult(applied *applyset.Result) *Result {
	return &Result{Objects: applied.Objects, Errors: applied.Errors, Warnings: applied.Warnings, RetryAfter: applied.RetryAfter, TornDown: applied.TornDown}
}

// stopped is the result of a pass that touched no child.
func stopped(parent *unstructured.Unstructured, status metav1.ConditionStatus, reason, message string) *Result {
	r := &Result{}
	r.setReady(parent.GetGeneration(), status, reason, []string{message})
	return r
}

func (r *Result) retryIn(wait time.Duration) { r.RetryAfter = kube.Sooner(r.RetryAfter, wait) }

// reached reports whether the pass got at an object of a kind.
func (r *Result) reached(kind schema.GroupKind) bool {
	return slices.ContainsFunc(r.Objects, func(o applyset.ObjectResult) bool {
		failure, failed := errors.AsType[*applyset.Error](o.Err)
		return o.Ref.Group == kind.Group && o.Ref.Kind == kind.Kind && (!failed || failure.Reason == applyset.Invalid)
	})
}

// judge sets the Ready condition of a walk. A node that only waits for others is no cause.
func (r *Result) judge(generation int64, dryRun bool) {
	var failures, waits, drift []string
	failedNodes := map[string]bool{}
	for _, node := range r.Nodes {
		switch {
		case node.State == graph.Failed:
			failures = append(failures, node.Err.Error())
		case node.Err != nil && len(node.BlockedBy) == 0 && node.State != graph.Excluded:
			waits = append(waits, node.Err.Error())
		}
		failedNodes[node.ID] = node.State == graph.Failed || node.State == graph.Waiting
	}
	for _, object := range r.Objects {
		if object.Err != nil && !failedNodes[object.Node] {
			failures = append(failures, "pruning "+object.Err.Error())
		} else if dryRun && object.Action.IsWrite() {
			drift = append(drift, object.Ref.String()+" would be "+string(object.Action))
		}
	}
	for _, output := range r.Outputs {
		if output.State == graph.OutputFailed {
			failures = append(failures, output.Err.Error())
		}
	}
	if !r.Syncing {
		for _, err := range r.Errors {
			failures = append(failures, err.Error())
		}
	}
	switch {
	case len(failures) > 0:
		r.setReady(generation, metav1.ConditionFalse, ReasonFailed, slices.Concat(failures, drift, waits))
	case len(drift) > 0:
		r.setReady(generation, metav1.ConditionFalse, ReasonDrifted, drift)
	case len(waits) > 0:
		r.setReady(generation, metav1.ConditionFalse, ReasonWaiting, waits)
	case r.Syncing:
		r.setReady(generation, metav1.ConditionFalse, ReasonWaiting, []string{"a cache is syncing"})
	default:
		r.setReady(generation, metav1.ConditionTrue, ReasonReady, []string{"every node is ready"})
	}
}

func (r *Result) judgeTeardown(generation int64) {
	var causes, waits []string
	for _, err := range r.Errors {
		causes = append(causes, err.Error())
	}
	for _, object := range r.Objects {
		if object.Err != nil {
			causes = append(causes, object.Err.Error())
		} else if object.Note != "" {
			waits = append(waits, object.Ref.String()+": "+object.Note)
		}
	}
	switch {
	case r.TornDown:
		causes, waits = []string{"every child is gone"}, nil
	case len(causes) > 0:
		causes[0] += " (the annotation " + AbandonAnnotation + "=true lets the parent go anyway)"
	case len(waits) == 0:
		waits = []string{"the teardown is under way"}
	}
	r.setReady(generation, metav1.ConditionFalse, ReasonDeleting, append(causes, waits...))
}

func (r *Result) setReady(generation int64, status metav1.ConditionStatus, reason string, causes []string) {
	message := summary(causes)
	if len(r.Warnings) > 0 {
		message += "; warning: " + summary(r.Warnings)
	}
	r.Ready = metav1.Condition{Type: "Ready", Status: status, Reason: reason, Message: message, ObservedGeneration: generation}
}

// summary keeps a condition's message short enough to store and to read.
func summary(causes []string) string {
	const mostCauses, mostBytes = 3, 2000
	var parts []string
	for _, cause := range causes[:min(len(causes), mostCauses)] {
		if len(cause) > mostBytes { // the server's verdict comes after its quote of the value
			cause = strings.ToValidUTF8(cause[:mostBytes*3/4]+"…"+cause[len(cause)-mostBytes/4:], "")
		}
		parts = append(parts, cause)
	}
	if more := len(causes) - mostCauses; more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(parts, "; ")
}
