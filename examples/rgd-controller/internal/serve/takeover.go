package serve

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/crd"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/kro"
	"github.com/bulkhead/bulkhead/graph"
)

// admit is the engine's SelectGraph during a take-over.
func (in *instances) admit(ctx context.Context, instance *unstructured.Unstructured) (*graph.Graph, error) {
	return kro.Admit(ctx, in.engine, in.program.Load().Compiled, instance)
}

// whoseCRD says why a CRD without our label is not written.
func (k *kind) whoseCRD(live *unstructured.Unstructured) error {
	switch {
	case live.GetLabels()[kro.OwnedLabel] != "true":
		return fmt.Errorf("the CRD %s exists and is another tool's: it lacks the label %s", k.name, crd.Label)
	case k.TakeOver:
		return fmt.Errorf("the CRD %s has kro's label and is not taken over: the log says why", k.name)
	}
	return fmt.Errorf("the CRD %s is kro's: %s", k.name, kro.Hint)
}

// hint names the flag to an instance that an unfinished take-over has left to kro.
func (in *instances) hint(instance *unstructured.Unstructured, result *bulkhead.Result) string {
	if in.takeOver || result.Ready.Reason != bulkhead.ReasonFailed || !kro.Has(instance) {
		return ""
	}
	return ": " + kro.Hint
}
