package compose

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	strictjson "sigs.k8s.io/json"
)

// decodeSpec reads an object's spec, and names each field that the type lacks.
func decodeSpec[T any](object *unstructured.Unstructured, spec *T) error {
	text, err := json.Marshal(map[string]any{"spec": object.Object["spec"]})
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(text, &struct {
		Spec *T `json:"spec"`
	}{spec})
	var paths []string
	for _, problem := range unknown {
		if field, ok := errors.AsType[strictjson.FieldError](problem); ok {
			paths = append(paths, field.FieldPath())
		} else {
			paths = append(paths, problem.Error())
		}
	}
	if len(paths) > 0 {
		return fmt.Errorf("not supported: %s", strings.Join(paths, ", "))
	}
	return err
}

// childName is the same on every pass and after a restore, and fits a DNS label.
func childName(parent *unstructured.Unstructured, resource string) string {
	identity := []string{parent.GroupVersionKind().GroupKind().String(), parent.GetNamespace(), parent.GetName(), resource}
	sum := sha256.Sum256([]byte(strings.Join(identity, "/")))
	prefix := strings.ReplaceAll(parent.GetName(), ".", "-")
	return fmt.Sprintf("%.52s-%x", prefix, sum[:5])
}

// isReady believes an object's Ready condition. Without one, only a composite is not ready yet.
func isReady(object *unstructured.Unstructured) bool {
	if ready := condition(object, "Ready"); ready != nil {
		return ready["status"] == "True"
	}
	return path{"spec", "compositionRef"}.get(object.Object) == nil
}

func condition(object *unstructured.Unstructured, name string) map[string]any {
	conditions, _ := path{"status", "conditions"}.get(object.Object).([]any)
	for _, entry := range conditions {
		if fields, _ := entry.(map[string]any); fields["type"] == name {
			return fields
		}
	}
	return nil
}
