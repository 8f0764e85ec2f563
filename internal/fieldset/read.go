// Package fieldset reads an object's managedFields into the sets of structured-merge-diff.
// Its errors quote nothing, since the key of a list item may be secret.
package fieldset

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
)

// The operations of a Manager.
const (
	Apply  = "Apply"
	Update = "Update"
)

// A Manager is whom an entry of managedFields stands for.
type Manager struct{ Name, Operation, Subresource string }

// Read returns what all managers own, with one Share for each entry.
func Read(object map[string]any) (Set, error) {
	var set Set
	for i, entry := range Entries(object) {
		fields := &fieldpath.Set{}
		if data := entry["fieldsV1"]; data != nil && !parse(data, fields) {
			return nil, fmt.Errorf("metadata.managedFields: entry %d: not a set of fields", i)
		}
		version, _ := entry["apiVersion"].(string)
		set = append(set, Share{Manager: managerOf(entry), APIVersion: version, Beneath: fields})
	}
	return set, nil
}

// Of returns what one manager owns. It is nil if the manager has no entry that can be read.
func Of(object map[string]any, manager Manager) Set {
	fields := &fieldpath.Set{}
	if !parse(fieldsOf(object, manager), fields) {
		return nil
	}
	return Set{{Manager: manager, Beneath: fields}}
}

// Digest changes whenever the fields that a manager owns do. It parses nothing.
func Digest(object map[string]any, manager Manager) [sha256.Size]byte {
	data, _ := json.Marshal(fieldsOf(object, manager)) // it came from JSON
	return sha256.Sum256(data)
}

// Others returns the names of all managers but one, sorted. It parses nothing.
func Others(object map[string]any, name string) (names []string) {
	for _, entry := range Entries(object) {
		if other := managerOf(entry).Name; other != name {
			names = append(names, other)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Entries returns the entries of managedFields without copying them.
func Entries(object map[string]any) []map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	items, _ := metadata["managedFields"].([]any)
	entries := make([]map[string]any, len(items))
	for i, item := range items {
		entries[i], _ = item.(map[string]any)
	}
	return entries
}

func managerOf(entry map[string]any) (m Manager) {
	m.Name, _ = entry["manager"].(string)
	m.Operation, _ = entry["operation"].(string)
	m.Subresource, _ = entry["subresource"].(string)
	return m
}

func fieldsOf(object map[string]any, manager Manager) any {
	for _, entry := range Entries(object) {
		if managerOf(entry) == manager {
			return entry["fieldsV1"]
		}
	}
	return nil
}

// parse is Set.FromJSON for data that is decoded already. Encoding it again would cost more than a whole diff.
func parse(data any, into *fieldpath.Set) bool {
	fields, ok := data.(map[string]any)
	for key, value := range fields {
		if key == "." {
			continue
		}
		step, err := fieldpath.DeserializePathElement(key)
		if errors.Is(err, fieldpath.ErrUnknownPathElementType) {
			continue
		}
		inner, isSet := value.(map[string]any)
		if err != nil || !isSet {
			return false
		}
		_, listed := inner["."]
		if listed || len(inner) == 0 {
			into.Members.Insert(step)
		}
		if hasMore := len(inner) > 1 || len(inner) == 1 && !listed; hasMore && !parse(inner, into.Children.Descend(step)) {
			return false
		}
	}
	return ok
}
