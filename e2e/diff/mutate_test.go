package diff_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/schemas"
)

// A mutator makes the edits that people and programs make to manifests. It draws
// new fields from the schema, so it reaches ones that no test manifest has.
type mutator struct {
	*rand.Rand
	schema *schemas.Schema
	// seen holds the values that the test manifests have for each field name.
	seen map[string][]any
}

// A site is an object inside a manifest, and its counterpart in the live object.
type site struct {
	fields, live map[string]any
	schema       *schemas.Schema
}

func (m mutator) mutate(object, live map[string]any, edits int) map[string]any {
	object = runtime.DeepCopyJSON(object)
	for range edits {
		sites := sitesOf(object, live, m.schema, nil)
		m.edit(pick(m, sites))
	}
	return object
}

func sitesOf(value, live any, s *schemas.Schema, sites []site) []site {
	switch value := value.(type) {
	case map[string]any:
		liveFields, _ := live.(map[string]any)
		sites = append(sites, site{value, liveFields, s})
		for _, name := range namesIn(value) {
			sites = sitesOf(value[name], liveFields[name], fieldOf(s, name), sites)
		}
	case []any:
		liveItems, _ := live.([]any)
		for i, item := range value {
			var liveItem any
			if i < len(liveItems) {
				liveItem = liveItems[i]
			}
			sites = sitesOf(item, liveItem, fieldOf(s, ""), sites)
		}
	}
	return sites
}

func fieldOf(s *schemas.Schema, name string) *schemas.Schema {
	switch {
	case s == nil:
		return nil
	case s.Elem != nil:
		return s.Elem
	}
	return s.Fields[name]
}

// namesIn leaves out what would break the test's server rather than one object.
func namesIn[V any](fields map[string]V) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool {
		return slices.Contains([]string{"managedFields", "uid", "resourceVersion", "deletionTimestamp", "globalDefault", "served"}, name)
	})
}

func (m mutator) edit(at site) {
	present, inLive := namesIn(at.fields), namesIn(at.live)
	declared := []string{"extra"}
	if at.schema != nil && len(at.schema.Fields) > 0 {
		declared = namesIn(at.schema.Fields)
	}
	switch roll := m.IntN(10); {
	case roll < 2 && len(inLive) > 0: // spell out what the server filled in
		name := pick(m, inLive)
		at.fields[name] = runtime.DeepCopyJSONValue(at.live[name])
	case roll < 3 && len(inLive) > 0:
		name := pick(m, inLive)
		at.fields[name] = m.nothing(fieldOf(at.schema, name))
	case roll < 5 && len(present) > 0:
		delete(at.fields, pick(m, present))
	case roll < 7 && len(present) > 0:
		name := pick(m, present)
		at.fields[name] = m.vary(name, at.fields[name], fieldOf(at.schema, name))
	case roll < 9:
		name := pick(m, declared)
		at.fields[name] = m.nothing(fieldOf(at.schema, name))
	default:
		name := pick(m, declared)
		at.fields[name] = m.invent(name, fieldOf(at.schema, name), 3)
	}
}

func (m mutator) nothing(s *schemas.Schema) any {
	if m.IntN(4) == 0 {
		return nil
	}
	if s == nil || s.Type == schemas.Any {
		return pick(m, []any{"", false, []any{}, map[string]any{}})
	}
	return map[schemas.Type]any{
		schemas.Object: map[string]any{}, schemas.Map: map[string]any{}, schemas.List: []any{}, schemas.String: "",
		schemas.Boolean: false, schemas.Integer: int64(0), schemas.Number: int64(0), schemas.IntOrString: int64(0),
	}[s.Type]
}

func (m mutator) vary(name string, value any, s *schemas.Schema) any {
	switch value := value.(type) {
	case []any:
		if len(value) == 0 {
			break
		}
		switch i := m.IntN(len(value)); m.IntN(3) {
		case 0:
			return slices.Delete(value, i, i+1)
		case 1:
			return slices.Insert(value, i, m.invent("", fieldOf(s, ""), 2))
		}
		m.Shuffle(len(value), func(i, j int) { value[i], value[j] = value[j], value[i] })
		return value
	case string:
		if s != nil && s.Format == "date-time" {
			return strings.Replace(value, "Z", pick(m, []string{"+00:00", "+01:00"}), 1)
		}
		if s != nil && s.Format == "byte" {
			return value + "\n"
		}
	}
	return m.invent(name, s, 2)
}

func (m mutator) invent(name string, s *schemas.Schema, depth int) any {
	if seen := m.seen[name]; len(seen) > 0 && m.IntN(3) > 0 {
		return runtime.DeepCopyJSONValue(pick(m, seen))
	}
	switch {
	case s == nil, s.Type == schemas.Any:
		return pick(m, []any{"a", int64(1), map[string]any{"a": []any{}}, []any{nil}})
	case s.Format == "quantity":
		return pick(m, []any{"1000m", int64(1), 0.25, "0.2499", "1024Mi", "1073741824", "1e3", "1k", "2"})
	}
	switch s.Type {
	case schemas.Boolean:
		return m.IntN(2) == 0
	case schemas.Integer, schemas.Number:
		return pick(m, []any{int64(1), 2.0, int64(3), int64(6), int64(10), int64(30), int64(80)})
	case schemas.IntOrString:
		return pick(m, []any{int64(1), int64(80), "25%", "http"})
	case schemas.List:
		return []any{m.invent("", s.Elem, depth)}
	case schemas.Map:
		return map[string]any{pick(m, []string{"a", "cpu", "example.com/b"}): m.invent("", s.Elem, depth)}
	case schemas.Object:
		fields := map[string]any{}
		for _, field := range namesIn(s.Fields) {
			if depth > 0 && (field == "name" || m.IntN(len(s.Fields)) < 2) {
				fields[field] = m.invent(field, s.Fields[field], depth-1)
			}
		}
		return fields
	}
	return pick(m, []any{"a", "b", "b25l", "example.com/a"})
}

func collect(value any, seen map[string][]any) {
	for _, at := range sitesOf(value, nil, nil, nil) {
		for _, name := range namesIn(at.fields) {
			seen[name] = append(seen[name], at.fields[name])
		}
	}
}

func pick[T any](m mutator, from []T) T { return from[m.IntN(len(from))] }
