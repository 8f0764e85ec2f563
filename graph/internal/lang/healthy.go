package lang

import (
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/bulkhead/bulkhead/celconv"
)

// healthy gives kstatus's verdict on an object, or on every object of a list.
func healthy(value ref.Val) ref.Val {
	native, err := celconv.ToNative(value)
	if err != nil {
		return types.NewErr("healthy: %w", err)
	}
	items, isList := native.([]any)
	if !isList {
		items = []any{native}
	}
	for _, item := range items {
		object, _ := item.(map[string]any)
		if object["kind"] == nil {
			return types.NewErr("healthy: the argument is not a Kubernetes object or a list of them")
		}
		verdict, err := status.Compute(&unstructured.Unstructured{Object: object})
		if err != nil {
			return types.NewErr("healthy: %w", err)
		}
		if verdict.Status != status.CurrentStatus {
			return types.False
		}
	}
	return types.True
}
