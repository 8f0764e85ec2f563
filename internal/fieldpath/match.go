package fieldpath

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// MatchesField reports whether e selects the field or map key name.
func (e Element) MatchesField(name string) bool {
	return e.Kind == WildcardKind || e.Kind == FieldKind && e.Name == name
}

// MatchesItem reports whether e selects item, which is at index in its list.
func (e Element) MatchesItem(index int, item any) bool {
	if e.Kind != KeysKind {
		return e.Kind == WildcardKind || e.Kind == IndexKind && e.Index == index
	}
	fields, _ := item.(map[string]any)
	for _, key := range e.Keys {
		value := item
		if key.Name != "" {
			value = fields[key.Name]
		}
		if value == nil || Text(value) != key.Value {
			return false
		}
	}
	return true
}

// Text spells a JSON value as the value of a Key.
func Text(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case int64:
		return strconv.FormatInt(value, 10)
	}
	text, _ := json.Marshal(value) // what is not JSON has no spelling, and matches nothing
	return string(text)
}

// Values returns what p matches in obj, in list and key order, without copying it.
func (p Path) Values(obj map[string]any) []any { return p.collect(obj, nil) }

func (p Path) collect(value any, found []any) []any {
	if len(p) == 0 {
		return append(found, value)
	}
	switch value := value.(type) {
	case map[string]any:
		for _, name := range p[0].names(value) {
			found = p[1:].collect(value[name], found)
		}
	case []any:
		for i, item := range value {
			if p[0].MatchesItem(i, item) {
				found = p[1:].collect(item, found)
			}
		}
	}
	return found
}

func (e Element) names(fields map[string]any) []string {
	if e.Kind == WildcardKind {
		return slices.Sorted(maps.Keys(fields))
	}
	if _, found := fields[e.Name]; found && e.Kind == FieldKind {
		return []string{e.Name}
	}
	return nil
}

// Remove deletes what p matches from obj. Emptied maps and lists stay.
func (p Path) Remove(obj map[string]any) {
	if len(p) > 0 {
		p.without(obj)
	}
}

func (p Path) without(value any) any {
	last := len(p) == 1
	switch value := value.(type) {
	case map[string]any:
		for _, name := range p[0].names(value) {
			if last {
				delete(value, name)
			} else {
				value[name] = p[1:].without(value[name])
			}
		}
	case []any:
		kept := value[:0]
		for i, item := range value {
			if !p[0].MatchesItem(i, item) {
				kept = append(kept, item)
			} else if !last {
				kept = append(kept, p[1:].without(item))
			}
		}
		return kept
	}
	return value
}
