package bulkhead

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

// walk applies a graph and prunes. It returns the parent as it left it.
func (e *Engine) walk(ctx context.Context, r *reads, program *program, parent *unstructured.Unstructured, opts applyset.PassOptions) (*Result, *unstructured.Unstructured, error) {
	ctx = context.WithValue(ctx, readsKey{}, r)
	// Switching every node off is intent. A graph that lost them all may be an accident.
	opts.AllowEmpty = e.opts.AllowEmpty || len(program.nodes) > 0

	var earlier []applyset.ObjectResult
	for again := false; ; again = true {
		pass, err := e.applier.Begin(ctx, parent, program.nodes, opts)
		if err != nil {
			return nil, parent, err
		}
		x := &executor{reads: r, ref: applyset.RefOf(parent), program: program, pass: pass}
		walked := program.graph.Walk(ctx, withoutMarks(parent), x, graph.WalkOptions{AssumeReady: opts.DryRun})
		for _, node := range walked.Nodes {
			if _, makesChildren := program.policies[node.ID]; makesChildren && node.State == graph.Excluded {
				_, _ = pass.Apply(ctx, node.ID, nil) // no child, so no failure
			}
		}
		applied := pass.Finish(ctx)
		generation := parent.GetGeneration()
		if parent = pass.Parent(); applied.Rerun && !again {
			earlier = applied.Objects
			continue
		}

		result := newResult(applied)
		result.Nodes, result.Outputs, result.Objects = walked.Nodes, walked.Outputs, withEarlierWrites(applied.Objects, earlier)
		if p := r.parent; p != nil && x.readFailed.Load() {
			p.failedReads++
			result.retryIn(kube.Backoff(p.failedReads))
		} else if p != nil {
			p.failedReads = 0
		}
		r.conclude(result, func(kind schema.GroupKind) bool {
			_, read := x.readKinds.Load(kind)
			return read || result.reached(kind)
		})
		result.judge(generation, opts.DryRun)
		return result, parent, nil
	}
}

// withEarlierWrites keeps what the first of two walks wrote in the result.
func withEarlierWrites(objects, earlier []applyset.ObjectResult) []applyset.ObjectResult {
	for _, written := range earlier {
		if !written.Action.IsWrite() {
			continue
		}
		if i := slices.IndexFunc(objects, func(o applyset.ObjectResult) bool { return o.Ref == written.Ref }); i < 0 {
			objects = append(objects, written)
		} else if isUnchanged(objects[i]) {
			objects[i] = written
		}
	}
	return objects
}

// withoutMarks hides our bookkeeping from templates. One that copies the
// parent's labels would else change its child once the record is written.
func withoutMarks(parent *unstructured.Unstructured) *unstructured.Unstructured {
	object, metadata := kube.WithMetadata(parent.Object)
	delete(metadata, "managedFields")
	for _, key := range []string{"labels", "annotations"} {
		entries := marks.Without(kube.Map(metadata, key))
		if metadata[key] = entries; len(entries) == 0 {
			delete(metadata, key)
		}
	}
	return &unstructured.Unstructured{Object: object}
}

func (e *Engine) tearDown(ctx context.Context, r *reads, parent *unstructured.Unstructured, opts applyset.PassOptions) (*Result, error) {
	removed, err := e.applier.Teardown(context.WithValue(ctx, readsKey{}, r), parent, opts)
	if err != nil {
		return nil, err
	}
	result := newResult(removed)
	if !result.TornDown {
		r.conclude(result, result.reached)
	}
	result.judgeTeardown(parent.GetGeneration())
	return result, nil
}
