package stored

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// UnknownOrder makes a teardown wait for a kind before it deletes anything else.
const UnknownOrder = math.MaxInt32

// ErrOtherTool is wrapped by the error for a parent whose set is someone else's.
var ErrOtherTool = errors.New("it is the parent of a set")

// A Record says where a parent's members may be.
type Record struct {
	Orders Orders
	// Inherited is the labels that every member has from the parent.
	Inherited string
}

// Orders has the highest order of a member in each scope, so that a teardown
// which cannot see a scope knows what may go before it.
type Orders map[object.Scope]int

// Add widens o for a member.
func (o Orders) Add(s object.Scope, order int) { o[s] = max(o[s], order) }

// Covers reports whether o is wide enough for a member.
func (o Orders) Covers(s object.Scope, order int) bool {
	recorded, ok := o[s]
	return ok && order <= recorded
}

// Union returns a copy of o that covers the others too.
func (o Orders) Union(others ...Orders) Orders {
	union := make(Orders, len(o))
	for _, orders := range append(others, o) {
		for s, order := range orders {
			union.Add(s, order)
		}
	}
	return union
}

// Scopes returns the scopes, sorted.
func (o Orders) Scopes() []object.Scope { return slices.SortedFunc(maps.Keys(o), object.Scope.Compare) }

// recordText sharpens the ApplySet annotations, which only give every kind in every namespace.
type recordText struct {
	Version   int                 `json:"v"`
	Kinds     map[string]kindText `json:"kinds"`
	Inherited string              `json:"inherited,omitempty"`
}

type kindText struct {
	Order int `json:"order"`
	// Namespaces is absent for all of the set's, and [""] for a cluster-scoped kind.
	Namespaces []string `json:"namespaces,omitempty"`
}

func (s Set) tooling() string { return "bulkhead." + s.Manager + "/v1" }

// HasRecord reports whether a parent has a record of its own, be it empty.
func (s Set) HasRecord(parent *unstructured.Unstructured) bool {
	_, annotated := object.Map(parent.Object, "metadata", "annotations")[marks.Kinds]
	return annotated && object.Label(parent, marks.ID) == s.ID
}

// ReadRecord errs on the wide side if the record is damaged.
func (s Set) ReadRecord(parent *unstructured.Unstructured) (Record, error) {
	r := Record{Orders: Orders{}}
	if id := object.Label(parent, marks.ID); id != "" && id != s.ID {
		return r, nil // copied from another parent
	}
	if tool := object.Annotation(parent, marks.Tooling); tool != "" && tool != s.tooling() {
		return r, fmt.Errorf("%w that %s manages", ErrOtherTool, tool)
	}
	var text recordText
	if json.Unmarshal([]byte(object.Annotation(parent, marks.Record)), &text) != nil || text.Version != 1 {
		text = recordText{}
	}
	r.Inherited = text.Inherited

	everywhere := splitList(object.Annotation(parent, marks.Namespaces))
	if s.Parent.Namespace != "" || len(everywhere) == 0 {
		everywhere = append(everywhere, s.Parent.Namespace)
	}
	for _, kind := range splitList(object.Annotation(parent, marks.Kinds)) {
		entry, known := text.Kinds[kind]
		if !known {
			entry.Order = UnknownOrder
		}
		if entry.Namespaces == nil {
			entry.Namespaces = everywhere
		}
		for _, namespace := range entry.Namespaces {
			if err := object.CheckNamespace(namespace); err != nil {
				return r, fmt.Errorf("the record in its annotations: %w", err)
			}
			r.Orders[object.Scope{Kind: schema.ParseGroupKind(kind), Namespace: namespace}] = entry.Order
		}
	}
	return r, nil
}

// Marks returns the merge patch of a parent's metadata that stores a record.
func (s Set) Marks(r Record) map[string]any {
	text := recordText{Version: 1, Kinds: map[string]kindText{}, Inherited: r.Inherited}
	namespaces := map[string]bool{s.Parent.Namespace: true}
	for _, scope := range r.Orders.Scopes() {
		entry := text.Kinds[scope.Kind.String()]
		text.Kinds[scope.Kind.String()] = kindText{max(entry.Order, r.Orders[scope]), append(entry.Namespaces, scope.Namespace)}
		namespaces[scope.Namespace] = true
	}
	delete(namespaces, "")
	everywhere := slices.Sorted(maps.Keys(namespaces))
	for kind, entry := range text.Kinds {
		if slices.Equal(entry.Namespaces, everywhere) {
			text.Kinds[kind] = kindText{Order: entry.Order}
		}
	}
	delete(namespaces, s.Parent.Namespace)
	data, _ := json.Marshal(text) // strings and numbers always marshal
	return map[string]any{
		"labels": map[string]any{marks.ID: s.ID},
		"annotations": map[string]any{
			marks.Tooling:    s.tooling(),
			marks.Kinds:      strings.Join(slices.Sorted(maps.Keys(text.Kinds)), ","),
			marks.Namespaces: strings.Join(slices.Sorted(maps.Keys(namespaces)), ","),
			marks.Record:     string(data),
		},
	}
}

// NoMarks returns the merge patch of a parent's metadata that takes its record and its ledger off.
func NoMarks() map[string]any {
	return map[string]any{
		"labels":      map[string]any{marks.ID: nil},
		"annotations": map[string]any{marks.Tooling: nil, marks.Kinds: nil, marks.Namespaces: nil, marks.Record: nil, marks.Ledger: nil},
	}
}

func splitList(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })
}
