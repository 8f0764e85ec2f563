package bulkhead

import (
	"context"
	"hash/crc64"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// A pass is one call of Reconcile or Plan.
type pass struct {
	engine  *Engine
	parent  *parent // nil in a plan
	reads   *reads
	options applyset.PassOptions
	// given is the parent in the caller's Go type, and current the newest that the pass has seen.
	given   runtime.Object
	current *unstructured.Unstructured

	wake           retry.Wake
	userCodeFailed bool
	// inputs sums up the versions of all that the pass has read, in any order.
	inputs atomic.Uint64
}

func (ps *pass) observe(version string) {
	ps.inputs.Add(crc64.Checksum([]byte(version), crc64.MakeTable(crc64.ISO)))
}

// stopped is the result of a pass that touched no child.
func (ps *pass) stopped(status metav1.ConditionStatus, reason, message string) *Result {
	r := &Result{}
	r.setReady(ps.current.GetGeneration(), status, reason, []string{message})
	return r
}

// walk applies a graph and prunes.
func (ps *pass) walk(ctx context.Context, program *program) (*Result, error) {
	e, opts := ps.engine, ps.options
	// Switching every node off is intent. A graph that lost them all may be an accident.
	opts.AllowEmpty = e.opts.AllowEmpty || len(program.nodes) > 0
	opts.Cache, ps.reads.program = ps.reads, program
	set, err := e.applier.Begin(ctx, ps.given, program.nodes, opts)
	if err != nil {
		return nil, err
	}
	x := &executor{pass: ps, program: program, set: set}
	input, generation := withoutMarks(ps.current), ps.current.GetGeneration()
	walked, applied := x.round(ctx, input)
	if applied.Rerun {
		walked, applied = x.round(ctx, input)
	}
	ps.current = set.Parent()

	result := ps.resultOf(applied)
	result.Nodes, result.Outputs = walked.Nodes, walked.Outputs
	ps.userCodeFailed = walked.Retry
	ps.wakeIn(walked.RetryAfter)
	ps.wake = ps.wake.And(x.readWake)
	ps.concludeReads(result, func(kind schema.GroupKind) bool { return x.readKinds[kind] || result.reached(kind) })
	result.judge(generation, opts.DryRun)
	return result, nil
}

func (ps *pass) resultOf(applied *applyset.Result) *Result {
	if applied.RetryAfter > 0 && ps.options.DryRun { // which keeps no count of its failures
		ps.wake = ps.wake.And(retry.Wake{Failed: true, Floor: applied.RetryAfter})
	} else {
		ps.wakeIn(applied.RetryAfter)
	}
	return &Result{Objects: applied.Objects, Errors: applied.Errors, Warnings: applied.Warnings, TornDown: applied.TornDown}
}

// round walks the graph once, and tells the set what came of the nodes that the executor has not finished.
func (x *executor) round(ctx context.Context, input *unstructured.Unstructured) (*graph.Result, *applyset.Result) {
	opts, planning := &x.engine.opts, x.options.DryRun
	x.applied = map[string]bool{}
	walked := x.program.graph.Walk(ctx, input, x, graph.WalkOptions{
		AssumeReady: planning, Plan: planning, Timeout: opts.CallTimeout, Variables: opts.Variables,
	})
	for _, node := range walked.Nodes {
		_, makesChildren := x.program.policies[node.ID]
		switch {
		case !makesChildren, node.State == graph.Ready, node.State == graph.NotReady && planning:
		case node.State == graph.Excluded:
			_, _ = x.set.Apply(ctx, node.ID, nil) // no child, so no failure
		case x.applied[node.ID]:
			x.set.NotReady(node.ID)
		default:
			if objects, known := walked.Names(node.ID); known {
				refs := make([]applyset.Ref, len(objects))
				for i, named := range objects {
					refs[i] = applyset.RefOf(named)
				}
				x.set.MayWant(node.ID, refs...)
			}
		}
	}
	return walked, x.set.Finish(ctx)
}

// withoutMarks hides our bookkeeping from templates. One that copies the
// parent's labels would else change its child once the record is written.
func withoutMarks(parent *unstructured.Unstructured) *unstructured.Unstructured {
	content, metadata := object.WithMetadata(parent.Object)
	delete(metadata, "managedFields")
	for _, key := range []string{"labels", "annotations"} {
		entries := marks.Without(object.Map(metadata, key))
		metadata[key] = entries
		if len(entries) == 0 {
			delete(metadata, key)
		}
	}
	return &unstructured.Unstructured{Object: content}
}

func (ps *pass) tearDown(ctx context.Context) (*Result, error) {
	e, opts := ps.engine, ps.options
	opts.Cache, ps.reads.program = ps.reads, e.program.Load()
	removed, err := e.applier.Teardown(ctx, ps.given, opts)
	if err != nil {
		return nil, err
	}
	reportsOnly := e.opts.ReportOnly && ps.parent != nil
	nothingLeft := len(removed.Objects)+len(removed.Errors) == 0
	if reportsOnly && !removed.TornDown && (nothingLeft || object.Annotation(ps.current, AbandonAnnotation) == "true") {
		if removed, err = ps.abandon(ctx, removed); err != nil {
			return nil, err
		}
	}
	result := ps.resultOf(removed)
	if !result.TornDown {
		ps.concludeReads(result, result.reached)
	}
	result.judgeTeardown(ps.current.GetGeneration(), reportsOnly)
	return result, nil
}

// abandon lets a parent go without the teardown that was only predicted.
func (ps *pass) abandon(ctx context.Context, predicted *applyset.Result) (*applyset.Result, error) {
	result, err := ps.engine.applier.Abandon(ctx, ps.given)
	if err != nil {
		return nil, err
	}
	for _, left := range predicted.Objects {
		result.Objects = append(result.Objects, applyset.ObjectResult{Ref: left.Ref, Node: left.Node, Action: applyset.Held, Note: "the engine only reports"})
		result.Warnings = append(result.Warnings, left.Ref.String()+": it is left behind")
	}
	result.Errors = append(result.Errors, predicted.Errors...)
	return result, nil
}
