// Package kro knows what kro v0.9 leaves on objects, and when an instance is safe to take from it.
package kro

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset"
)

const (
	// Finalizer is on definitions, graph revisions and instances.
	Finalizer = "kro.run/finalizer"
	// OwnedLabel is "true" on the CRDs that kro generated.
	OwnedLabel = "kro.run/owned"
	// DefinitionLabel names the definition of such a CRD.
	DefinitionLabel = "kro.run/resource-graph-definition-name"
	// Lease is the name of the one that kro's leader holds.
	Lease = "controller.kro.run"
	// Hint ends the message about an object that is still kro's.
	Hint = "stop kro and run with -take-over=kro to take it over, after a look at -take-over=preview"

	// tool is also the field manager of the writes for which kro names none.
	tool = "kro"
)

// Predecessor describes how kro keeps an instance's children.
func Predecessor() applyset.Predecessor {
	return applyset.Predecessor{
		Finalizer: Finalizer, Tool: tool, Manager: "kro.run/applyset", NodeLabel: "kro.run/node-id",
		KeepLabels: []string{"kro.run/", "app.kubernetes.io/managed-by"},
	}
}

// Has reports whether an instance is still kro's.
func Has(instance metav1.Object) bool {
	return slices.Contains(instance.GetFinalizers(), Finalizer) || strings.HasPrefix(instance.GetAnnotations()["applyset.kubernetes.io/tooling"], tool+"/")
}

// Generated reports whether the server says that kro labelled a CRD as its own. The label alone can be copied.
func Generated(crd metav1.Object) bool {
	return crd.GetLabels()[OwnedLabel] == "true" && slices.ContainsFunc(crd.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		var fields map[string]any
		if entry.Manager != tool || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			return false
		}
		_, owned, _ := unstructured.NestedFieldNoCopy(fields, "f:metadata", "f:labels", "f:"+OwnedLabel)
		return owned
	})
}
