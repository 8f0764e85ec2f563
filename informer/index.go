package informer

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// An index finds objects by the values that a user's function gives them.
type index struct {
	name    string
	extract func(*unstructured.Unstructured) []string
	leases  int

	values  map[key][]string
	members map[string]map[key]struct{}
}

// valuesOf runs the user's function. If that panics, the object has no values.
func (w *watcher) valuesOf(x *index, o *object) (values []string) {
	w.registry.guard(w.target, "index "+x.name, func() { values = slices.Clone(x.extract(o.shared())) })
	for i := range values {
		values[i] = strings.Clone(values[i]) // not a slice of the object's text
	}
	return values
}

func (x *index) set(k key, values []string) {
	for _, value := range x.values[k] {
		if delete(x.members[value], k); len(x.members[value]) == 0 {
			delete(x.members, value)
		}
	}
	delete(x.values, k)
	for _, value := range values {
		if x.members[value] == nil {
			x.members[value] = map[key]struct{}{}
		}
		x.members[value][k] = struct{}{}
		x.values[k] = values
	}
}
