package applyset

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

// unknownOrder makes a teardown wait for a kind before it deletes anything else.
const unknownOrder = math.MaxInt32

// A record says where a parent's members may be. It is stored on the parent.
type record struct {
	// orders has the highest order of a member in each scope, so that a teardown
	// which cannot see a scope knows what may go before it.
	orders map[scope]int
	// inherited is the InheritLabels that every member carries.
	inherited string
}

// storedRecord sharpens the ApplySet annotations, which only give every kind in every namespace.
type storedRecord struct {
	Version   int                   `json:"v"`
	Kinds     map[string]storedKind `json:"kinds"`
	Inherited string                `json:"inherited,omitempty"`
}

type storedKind struct {
	Order int `json:"order"`
	// Namespaces is absent for all of the set's, and [""] for a cluster-scoped kind.
	Namespaces []string `json:"namespaces,omitempty"`
}

func tooling(name string) string { return "bulkhead." + name + "/v1" }

func readRecord(parent *unstructured.Unstructured, name string) (record, error) {
	r := record{orders: map[scope]int{}}
	if id := kube.Label(parent, marks.ID); id != "" && id != ID(RefOf(parent)) {
		return r, nil // copied from another parent
	}
	if tool := kube.Annotation(parent, marks.Tooling); tool != "" && tool != tooling(name) {
		return r, &Error{Ref: RefOf(parent), Reason: NotOwned, Err: fmt.Errorf("it is the parent of a set that %s manages", tool)}
	}
	var stored storedRecord
	if json.Unmarshal([]byte(kube.Annotation(parent, marks.Record)), &stored) != nil || stored.Version != 1 {
		stored = storedRecord{}
	}
	r.inherited = stored.Inherited

	everywhere := splitList(kube.Annotation(parent, marks.Namespaces))
	if parent.GetNamespace() != "" || len(everywhere) == 0 {
		everywhere = append(everywhere, parent.GetNamespace())
	}
	for _, kind := range splitList(kube.Annotation(parent, marks.Kinds)) {
		entry, known := stored.Kinds[kind]
		if !known {
			entry.Order = unknownOrder
		}
		if entry.Namespaces == nil {
			entry.Namespaces = everywhere
		}
		for _, namespace := range entry.Namespaces {
			if err := kube.CheckNamespace(namespace); err != nil {
				return r, invalid(RefOf(parent), fmt.Errorf("the record in its annotations: %w", err))
			}
			r.orders[scope{schema.ParseGroupKind(kind), namespace}] = entry.Order
		}
	}
	return r, nil
}

func (r record) annotations(parent Ref, name string) map[string]any {
	stored := storedRecord{Version: 1, Kinds: map[string]storedKind{}, Inherited: r.inherited}
	namespaces := map[string]bool{parent.Namespace: true}
	for s, order := range r.orders {
		entry := stored.Kinds[s.kind.String()]
		stored.Kinds[s.kind.String()] = storedKind{max(entry.Order, order), append(entry.Namespaces, s.namespace)}
		namespaces[s.namespace] = true
	}
	delete(namespaces, "")
	everywhere := slices.Sorted(maps.Keys(namespaces))
	for kind, entry := range stored.Kinds {
		if slices.Sort(entry.Namespaces); slices.Equal(entry.Namespaces, everywhere) {
			stored.Kinds[kind] = storedKind{Order: entry.Order}
		}
	}
	delete(namespaces, parent.Namespace)
	text, _ := json.Marshal(stored) // strings and numbers always marshal
	return map[string]any{
		marks.Tooling:    tooling(name),
		marks.Kinds:      strings.Join(slices.Sorted(maps.Keys(stored.Kinds)), ","),
		marks.Namespaces: strings.Join(slices.Sorted(maps.Keys(namespaces)), ","),
		marks.Record:     string(text),
	}
}

func (r record) clone() record { return record{maps.Clone(r.orders), r.inherited} }

func (r record) covers(s scope, order int) bool {
	recorded, ok := r.orders[s]
	return ok && order <= recorded
}

func (r record) add(s scope, order int) { r.orders[s] = max(r.orders[s], order) }

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
