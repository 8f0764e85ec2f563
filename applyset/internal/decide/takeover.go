package decide

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/object"
)

// formerManagers are the entries of managedFields whose fields the policy makes ours.
func (t *Task) formerManagers(set *Set) (managers []fieldset.Manager) {
	names := t.Want.policy.TakeOver
	if !t.Ours {
		names = append(slices.Clip(names), "kubectl-client-side-apply")
	}
	if fieldset.Of(t.Live.Object, editor(set)) != nil { // an edit was cut short
		names = append(slices.Clip(names), editor(set).Name)
	}
	if len(names) == 0 || t.Want.policy.CreateOnly {
		return nil
	}
	for _, entry := range t.Live.GetManagedFields() {
		manager := fieldset.Manager{Name: entry.Manager, Operation: string(entry.Operation)}
		if slices.Contains(names, entry.Manager) && entry.Subresource == "" && manager != set.Applier() {
			managers = append(managers, manager)
		}
	}
	return managers
}

// takenOver returns Live with the former managers' fields as ours, since an
// apply removes only what it owns alone. With nothing to take it returns Live itself.
func (t *Task) takenOver(set *Set) *unstructured.Unstructured {
	names := sets.New[string]()
	for _, manager := range t.formerManagers(set) {
		names.Insert(manager.Name)
	}
	ownUpdate := fieldset.Manager{Name: set.Manager, Operation: fieldset.Update}
	if t.Ours && fieldset.Of(t.Live.Object, ownUpdate) != nil && fieldset.Of(t.Live.Object, set.Applier()) == nil {
		names.Insert(set.Manager) // we have posted it
	}
	if names.Len() == 0 {
		return t.Live
	}

	// The library moves one plain update for each name, in the version of the entry that it moves it to.
	entries, moved := t.Live.GetManagedFields(), sets.New[string]()
	for i := range entries {
		entry := &entries[i]
		isOurs := entry.Manager == set.Manager && entry.Operation == metav1.ManagedFieldsOperationApply
		if entry.Subresource == "" && (isOurs || names.Has(entry.Manager)) {
			entry.APIVersion = t.Live.GetAPIVersion()
			if !isOurs {
				entry.Manager, entry.Operation = entry.Manager+"/"+string(rune('a'+i)), metav1.ManagedFieldsOperationUpdate
				moved.Insert(entry.Manager)
			}
		}
	}
	content, _ := object.WithMetadata(t.Live.Object)
	taken := &unstructured.Unstructured{Object: content}
	taken.SetManagedFields(entries)
	for _, name := range sets.List(moved) {
		if csaupgrade.UpgradeManagedFields(taken, sets.New(name), set.Manager) != nil {
			return t.Live // the server could not read such an entry either
		}
	}
	return taken
}
