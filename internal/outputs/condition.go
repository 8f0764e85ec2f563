package outputs

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
)

// SetCondition puts a condition among a status's others, and returns it with
// its transition time, which moves only if the parent has another status for it.
func SetCondition(status map[string]any, parent *unstructured.Unstructured, c metav1.Condition) metav1.Condition {
	c.LastTransitionTime = metav1.Now().Rfc3339Copy()
	if previous, i := find(kube.Map(parent.Object, "status"), c.Type); i >= 0 {
		fields, _ := previous[i].(map[string]any)
		stamp, _ := fields["lastTransitionTime"].(string)
		if since, err := time.Parse(time.RFC3339, stamp); err == nil && fields["status"] == string(c.Status) {
			c.LastTransitionTime = metav1.NewTime(since)
		}
	}
	entry := map[string]any{
		"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message,
		"lastTransitionTime": c.LastTransitionTime.UTC().Format(time.RFC3339),
	}
	if c.ObservedGeneration != 0 {
		entry["observedGeneration"] = c.ObservedGeneration
	}
	if conditions, i := find(status, c.Type); i >= 0 {
		conditions[i] = entry
	} else {
		status["conditions"] = append(conditions, entry)
	}
	return c
}

// HasCondition reports whether a parent has a condition with the same status, reason and message.
func HasCondition(parent *unstructured.Unstructured, c metav1.Condition) bool {
	conditions, i := find(kube.Map(parent.Object, "status"), c.Type)
	if i < 0 {
		return false
	}
	fields, _ := conditions[i].(map[string]any)
	return fields["status"] == string(c.Status) && fields["reason"] == c.Reason && fields["message"] == c.Message
}

func find(status map[string]any, conditionType string) (conditions []any, index int) {
	conditions, _ = status["conditions"].([]any)
	return conditions, slices.IndexFunc(conditions, func(item any) bool {
		fields, _ := item.(map[string]any)
		return fields["type"] == conditionType
	})
}
