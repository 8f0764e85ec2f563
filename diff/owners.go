package diff

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// managedFields is the live object's record of who set what.
type managedFields struct {
	owners *owners
	// otherVersion is the apiVersion of our entry, if it is not the one compared.
	otherVersion string
	// statusWritten proves that status is a subresource.
	statusWritten bool
}

// owners is the field sets of all managers, laid over one another.
// "We" are the applying manager. Its methods accept nil: a place that no one owns.
type owners struct {
	we       bool
	others   []string
	weWithin bool // here or beneath
	// othersWithin is likewise.
	othersWithin bool

	fields map[string]*owners
	items  map[string]*owners // by itemID
	keys   []string           // sorted fields that identify the items; none in a set
}

type manager struct {
	name string
	isUs bool
}

func readManagedFields(live map[string]any, opts Options, apiVersion string) (managedFields, error) {
	metadata, _ := live["metadata"].(map[string]any)
	entries, ok := metadata["managedFields"].([]any)
	if !ok && metadata["managedFields"] != nil {
		return managedFields{}, errors.New("not a list")
	}
	m := managedFields{owners: &owners{}}
	for i, item := range entries {
		entry, _ := item.(map[string]any)
		name, _ := entry["manager"].(string)
		subresource, _ := entry["subresource"].(string)
		isUs := name == opts.Manager && entry["operation"] == "Apply" && subresource == opts.Subresource
		if version, _ := entry["apiVersion"].(string); isUs && apiVersion != "" && version != apiVersion {
			m.otherVersion = version
		}
		m.statusWritten = m.statusWritten || subresource == "status"
		if set := entry["fieldsV1"]; set != nil {
			if err := m.owners.add(set, manager{name, isUs}); err != nil {
				return m, fmt.Errorf("entry %d: %w", i, err)
			}
		}
	}
	return m, nil
}

// add reads a FieldsV1 set. Its errors quote nothing, since a key may be secret.
func (o *owners) add(data any, m manager) error {
	set, ok := data.(map[string]any)
	if !ok {
		return errors.New("a field set is not an object")
	}
	o.weWithin, o.othersWithin = o.weWithin || m.isUs, o.othersWithin || !m.isUs
	if _, listed := set["."]; listed || len(set) == 0 {
		if m.isUs {
			o.we = true
		} else {
			o.others = append(o.others, m.name)
		}
	}
	for key, subset := range set {
		var child *owners
		switch prefix, text, _ := strings.Cut(key, ":"); prefix {
		case "f":
			child = ensure(&o.fields, text)
		case "k", "v":
			var item any
			if utiljson.Unmarshal([]byte(text), &item) != nil {
				return errors.New("the key of a list item is not JSON")
			}
			var keys []string
			if fields, ok := item.(map[string]any); ok && prefix == "k" {
				keys = slices.Sorted(maps.Keys(fields))
				o.keys = sortedSet(append(o.keys, keys...))
			}
			child = ensure(&o.items, itemID(item, keys, nil))
		default:
			continue
		}
		if err := child.add(subset, m); err != nil {
			return err
		}
	}
	return nil
}

func ensure(children *map[string]*owners, key string) *owners {
	if *children == nil {
		*children = map[string]*owners{}
	}
	child := (*children)[key]
	if child == nil {
		child = &owners{}
		(*children)[key] = child
	}
	return child
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func (o *owners) field(name string) *owners {
	if o == nil {
		return nil
	}
	return o.fields[name]
}

func (o *owners) item(id string) *owners {
	if o == nil {
		return nil
	}
	return o.items[id]
}

func (o *owners) ours() bool       { return o != nil && o.we }
func (o *owners) oursWithin() bool { return o != nil && o.weWithin }
func (o *owners) isLeaf() bool     { return o != nil && len(o.fields)+len(o.items) == 0 }

// othersFrom appends the other managers here and beneath.
func (o *owners) othersFrom(names []string) []string {
	if o == nil || !o.othersWithin {
		return names
	}
	names = append(names, o.others...)
	for _, children := range []map[string]*owners{o.fields, o.items} {
		for _, child := range children {
			names = child.othersFrom(names)
		}
	}
	return names
}
