package decide

import (
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// Covers reports whether an object was found right in this version or a later one.
func (m Memo) Covers(uid types.UID, resourceVersion string) bool {
	return m.uid == sumOf(uid) && object.AtMost(resourceVersion, m.version)
}

// IsForeignChange reports whether a change is only to annotations and a status that are not the manager's.
// Any write to a field of ours would take it out of our managedFields entry.
func IsForeignChange(manager string, before, after *unstructured.Unstructured) bool {
	for _, operation := range []string{fieldset.Apply, fieldset.Update} {
		ours := fieldset.Manager{Name: manager, Operation: operation}
		fields := fieldset.Raw(after.Object, ours)
		if fields["f:status"] != nil || !reflect.DeepEqual(fields, fieldset.Raw(before.Object, ours)) {
			return false
		}
	}
	return object.Annotation(before, marks.Member) == object.Annotation(after, marks.Member) &&
		object.EqualBut(before, after, "annotations", "generation")
}
