package diff

import (
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

// compareOwnership finds where the set of fields in want differs from our entry in managedFields.
func (c *comparison) compareOwnership(at *place, want any) {
	if at.ignored() {
		return
	}
	switch want := want.(type) {
	case map[string]any:
		if len(want) > 0 && !at.atomicMap(want) || at.root {
			c.compareOwnedFields(at, want)
			return
		}
	case []any:
		keys, granular := at.listKeys()
		if granular {
			c.compareOwnedItems(at, want, keys)
			return
		}
		if len(want) == 0 && at.merge() == "" {
			return // only an atomic list is owned when empty, and this one may not be
		}
	}
	if !at.owners.ours() {
		c.result.Claimed = appendPath(c.result.Claimed, at)
	}
	c.releaseFields(at, nil)
	c.releaseItems(at, nil)
}

func (c *comparison) compareOwnedFields(at *place, want map[string]any) {
	isMetadata := at.parent != nil && at.parent.root && at.step.Name == "metadata"
	if at.owners.ours() && at.step.Kind == fieldpath.FieldKind && at.parent != nil && at.parent.declares(at.step.Name) {
		c.result.Released = appendPath(c.result.Released, at) // a struct is owned itself only while it is empty
	}
	for _, name := range namesOf(want, nil) {
		switch {
		case isMetadata && (name == "name" || name == "namespace"), at.root && name == "metadata" && isEmpty(want[name]):
		case isScalar(want[name]) && at.owners.field(name).ours():
		default:
			c.compareOwnership(at.field(name), want[name])
		}
	}
	c.releaseFields(at, want)
}

func (c *comparison) compareOwnedItems(at *place, want []any, keys []string) {
	wanted := make(map[string]bool, len(want))
	for i, id := range at.wantedIDs(want, keys) {
		wanted[id] = true
		if child := at.item(item{id: id, index: i, wantIndex: i, applied: want[i]}, keys, true); child.owners.ours() {
			c.compareOwnership(child, want[i])
		} else {
			c.result.Claimed = appendPath(c.result.Claimed, child)
		}
	}
	c.releaseItems(at, wanted)
}

func (c *comparison) releaseFields(at *place, want map[string]any) {
	if !at.owners.oursWithin() {
		return
	}
	var names []string
	for name, o := range at.owners.fields {
		if _, wanted := want[name]; !wanted && o.weWithin {
			names = append(names, name)
		}
	}
	for _, name := range sortedSet(names) {
		child := at.field(name)
		if child.owners.we {
			c.result.Released = appendPath(c.result.Released, child)
		} else {
			c.releaseFields(child, nil)
			c.releaseItems(child, nil)
		}
	}
}

func (c *comparison) releaseItems(at *place, wanted map[string]bool) {
	if !at.owners.oursWithin() {
		return
	}
	for i, id := range slices.Sorted(maps.Keys(at.owners.items)) {
		if wanted[id] || !at.owners.items[id].weWithin {
			continue
		}
		it := item{id: id, index: i, wantIndex: -1, live: id}
		if keys := at.owners.keys; len(keys) > 0 {
			fields := map[string]any{}
			for _, key := range selectorOf(id, keys).Keys {
				fields[key.Name] = key.Value
			}
			it.live = fields
		}
		c.result.Released = appendPath(c.result.Released, at.item(it, at.owners.keys, true))
	}
}

func appendPath(paths []string, at *place) []string {
	if at.ignored() {
		return paths
	}
	path := at.path().String()
	if len(paths) > 0 && paths[len(paths)-1] == path { // within one masked value
		return paths
	}
	return append(paths, path)
}

func isScalar(value any) bool {
	switch value.(type) {
	case nil, map[string]any, []any:
		return false
	}
	return true
}

// doubtRenamedFields reports fields that we own under another version's name.
// Only the server's conversion knows what giving them up would remove.
func (c *comparison) doubtRenamedFields(at *place, live map[string]any) {
	if !at.owners.oursWithin() {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(at.owners.fields)) {
		child := at.field(name)
		value, exists := live[name]
		switch value := value.(type) {
		case map[string]any:
			c.doubtRenamedFields(child, value)
		case []any:
			keys, _ := child.listKeys()
			for i, id := range child.itemIDs(value, keys) {
				fields, _ := value[i].(map[string]any)
				c.doubtRenamedFields(child.item(item{id: id, index: i, wantIndex: -1, live: fields}, keys, true), fields)
			}
		}
		if !exists && child.schema == nil && child.want == nil && child.owners.weWithin {
			c.report(child, Change{Op: Remove, Reason: "it was applied as " + c.otherVersion + ", and may have another name in this version"})
		}
	}
}
