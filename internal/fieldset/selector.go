package fieldset

import (
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

// Selector spells a step to an item in a path, where an empty key is left out.
func Selector(step Step) fieldpath.Element {
	e := fieldpath.Element{Kind: fieldpath.KeysKind}
	if step.Value != nil {
		e.Keys = []fieldpath.Key{{Value: fieldpath.Text((*step.Value).Unstructured())}}
	} else if step.Key != nil {
		for _, key := range *step.Key {
			e.Keys = append(e.Keys, fieldpath.Key{Name: key.Name, Value: fieldpath.Text(key.Value.Unstructured())})
		}
	}
	e.Keys = slices.DeleteFunc(e.Keys, func(key fieldpath.Key) bool { return key.Value == "" })
	return e
}
