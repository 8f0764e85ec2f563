package diff

import (
	"slices"
	"strings"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/schemas"
)

// shape is what is known of one place in an object. Where the schema is
// silent, the way that managedFields records the place tells how it merges.
type shape struct {
	schema *schemas.Schema
	owners *owners
	root   bool
}

func (s shape) field(name string) shape {
	child := shape{owners: s.owners.field(name)}
	switch {
	case s.schema == nil:
		if s.root && name == "metadata" {
			child.schema = metadataSchema()
		}
	case s.schema.Type == schemas.Map:
		child.schema = s.schema.Elem
	case s.schema.Fields[name] != nil:
		child.schema = s.schema.Fields[name]
	case s.schema.Open, s.schema.Type == schemas.Any && s.schema.Fields == nil:
		child.schema = &schemas.Schema{Type: schemas.Any, Merge: s.schema.Merge}
	}
	return child
}

func (s shape) item(id string) shape { return shape{schema: s.elem(), owners: s.owners.item(id)} }

func (s shape) elem() *schemas.Schema {
	switch {
	case s.is(schemas.List):
		return s.schema.Elem
	case s.is(schemas.Any):
		return s.schema
	}
	return nil
}

func (s shape) is(t schemas.Type) bool { return s.schema != nil && s.schema.Type == t }

// native reports whether the server passes the value through a Go type.
func (s shape) native() bool { return s.schema != nil && s.schema.Storage != schemas.Verbatim }

// declares reports whether name is a field of a struct, as opposed to a map key.
func (s shape) declares(name string) bool { return s.schema != nil && s.schema.Fields[name] != nil }

// refuses reports whether name is an unknown field. In a struct with no fields at all, the server prunes it.
func (s shape) refuses(name string) bool {
	return s.schema != nil && len(s.schema.Fields) > 0 && !s.schema.Open && !s.declares(name)
}

func (s shape) merge() schemas.Merge {
	if s.schema == nil {
		return ""
	}
	return s.schema.Merge
}

// atomicMap reports whether an object with these fields is replaced as a whole.
func (s shape) atomicMap(fields map[string]any) bool {
	if merge := s.merge(); merge != "" {
		return merge == schemas.Atomic
	}
	return !s.root && s.owners.isLeaf() && len(fields) > 0
}

// listKeys reports whether a list merges item by item, and by which sorted keys.
func (s shape) listKeys() (keys []string, granular bool) {
	switch {
	case s.is(schemas.List) && s.merge() == schemas.Granular:
		if keys = s.schema.ListKeys; !slices.IsSorted(keys) {
			keys = slices.Sorted(slices.Values(keys))
		}
		return keys, true
	case s.merge() == "" && s.owners != nil && len(s.owners.items) > 0:
		return s.owners.keys, true
	}
	return nil, false
}

// itemID identifies an item of a granular list: by its keys, with the defaults
// of elem, or in a set by its value.
func itemID(item any, keys []string, elem *schemas.Schema) string {
	fields, ok := item.(map[string]any)
	if !ok || len(keys) == 0 {
		return fieldpath.Text(item)
	}
	var id strings.Builder
	for _, key := range keys {
		value, present := fields[key]
		if !present && elem != nil && elem.Fields[key] != nil {
			value = elem.Fields[key].Default
		}
		if (present || value != nil) && value != "" {
			id.WriteString(key + "=" + fieldpath.Text(value) + "\x00")
		}
	}
	return id.String()
}

// selectorOf is the inverse of itemID, as a step of a path.
func selectorOf(id string, keys []string) fieldpath.Element {
	e := fieldpath.Element{Kind: fieldpath.KeysKind}
	if len(keys) == 0 || !strings.HasSuffix(id, "\x00") {
		e.Keys = []fieldpath.Key{{Value: id}}
		return e
	}
	for pair := range strings.SplitSeq(strings.TrimSuffix(id, "\x00"), "\x00") {
		name, value, _ := strings.Cut(pair, "=")
		e.Keys = append(e.Keys, fieldpath.Key{Name: name, Value: value})
	}
	return e
}

func (s shape) itemIDs(items []any, keys []string) []string {
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = itemID(item, keys, s.elem())
	}
	return ids
}

// wantedIDs is itemIDs for desired items, which may leave a key to a default
// that no schema tells. Such an item is the one that we own without that key.
func (s shape) wantedIDs(items []any, keys []string) []string {
	ids := s.itemIDs(items, keys)
	if s.merge() != "" || len(keys) < 2 {
		return ids
	}
	defaulted := map[string]string{}
	for id, item := range s.owners.items {
		var applied string
		for _, key := range selectorOf(id, keys).Keys {
			if item.field(key.Name).ours() {
				applied += key.Name + "=" + key.Value + "\x00"
			}
		}
		if item.ours() && applied != id {
			defaulted[applied] = id
		}
	}
	for i, id := range ids {
		if full, found := defaulted[id]; found {
			ids[i] = full
		}
	}
	return ids
}
