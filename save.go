package bulkhead

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/outputs"
)

// save writes a result's outputs and condition, and returns the parent as it left it.
// An output that the server refuses becomes a failed one in the result.
func (e *Engine) save(ctx context.Context, p *parent, current *unstructured.Unstructured, result *Result, typed bool) *unstructured.Unstructured {
	walked := result.Nodes != nil || result.Outputs != nil
	request := outputs.Request{
		Client: e.client, Manager: e.opts.Name + "-outputs", Parent: current, Typed: typed, Complete: walked && !e.opts.ReportOnly,
		Refused: func(i int, err error) {
			result.Outputs[i].State, result.Outputs[i].Value, result.Outputs[i].Err = graph.OutputFailed, nil, err
			result.judge(result.Ready.ObservedGeneration, false)
		},
		EditStatus: func(parent *unstructured.Unstructured, status map[string]any) {
			result.Ready = outputs.SetCondition(status, parent, result.Ready)
			if e.opts.EditStatus != nil {
				e.opts.EditStatus(parent, result, status)
			}
		},
	}
	for i := 0; request.Complete && i < len(result.Outputs); i++ {
		output := result.Outputs[i]
		request.Outputs = append(request.Outputs, outputs.Output{
			Path: output.Path, Value: output.Value, Known: output.State == graph.OutputSet || output.State == graph.OutputAbsent,
		})
	}
	mapping, err := e.registry.Lookup(ctx, current.GroupVersionKind())
	if err == nil {
		request.Address = kube.Address{Mapping: mapping, Namespace: p.ref.Namespace, Name: p.ref.Name}
		saved := p.saved.Save(ctx, request)
		current, err = saved.Parent, saved.Err
		result.retryIn(saved.RetryAfter)
	} else {
		result.retryIn(kube.Backoff(3))
	}
	if err != nil {
		if ctx.Err() == nil { // the status cannot tell of this one
			logr.FromContextOrDiscard(ctx).Error(err, "Saving outputs failed", "parent", p.ref.String())
		}
		result.Errors = append(result.Errors, fmt.Errorf("%s: saving outputs: %w", p.ref, err))
	}
	return current
}
