package diff

import (
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/fieldset"
)

// compareOwnership finds where what we would own differs from our entry in managedFields.
func (c *comparison) compareOwnership(at *place, after fieldset.Set) {
	isItem, wasListed := at.step.Kind != fieldpath.FieldKind, at.Ours.Listed()
	items, isList := at.want.([]any)
	switch {
	case at.ignored():
		return
	case isList && len(items) == 0 && at.Inferred() && after.IsLeaf():
		// Only an atomic list is owned when empty, and this one may not be.
	case !wasListed && (after.IsLeaf() || isItem && after.Listed()):
		c.result.Claimed = appendPath(c.result.Claimed, at)
		if isItem {
			return
		}
	case len(after) == 0 && (wasListed || isItem):
		c.result.Released = appendPath(c.result.Released, at)
		return
	case wasListed && !after.Listed() && at.declared(): // a struct is owned itself only while it is empty
		c.result.Released = appendPath(c.result.Released, at)
	}
	var wantIndex map[string]int
	if keys, granular := at.ListKeys(); granular {
		wantIndex = at.wantIndexes(keys)
	}
	for i, step := range slices.Concat(at.Ours, after).Steps() {
		if step.FieldName != nil {
			c.compareOwnership(at.field(*step.FieldName), after.At(step))
			continue
		}
		it := item{step: step, index: i, wantIndex: wantIndex[idOf(step)] - 1, live: keyOf(step)}
		if it.wantIndex >= 0 {
			it.index, it.applied = it.wantIndex, items[it.wantIndex]
		}
		c.compareOwnership(at.item(it), after.At(step))
	}
}

func appendPath(paths []string, at *place) []string {
	path := at.path().String()
	if len(paths) > 0 && paths[len(paths)-1] == path { // within one masked value
		return paths
	}
	return append(paths, path)
}

// keyOf returns as much of an item as a step to it tells.
func keyOf(step fieldset.Step) any {
	fields := map[string]any{}
	for _, key := range fieldset.Selector(step).Keys {
		if key.Name == "" {
			return key.Value
		}
		fields[key.Name] = key.Value
	}
	return fields
}

// otherVersion returns the apiVersion of our entry, if it is not the one compared.
func (c *comparison) otherVersion() string {
	if ours := c.Root.Ours; len(ours) > 0 && !c.kind.Empty() && ours[0].APIVersion != c.kind.GroupVersion().String() {
		return ours[0].APIVersion
	}
	return ""
}

// doubtRenamedFields reports fields that we own under another version's name.
// Only the server's conversion knows what giving them up would remove.
func (c *comparison) doubtRenamedFields(at *place, live map[string]any, version string) {
	for _, name := range at.Ours.Names() {
		child := at.field(name)
		value, exists := live[name]
		switch value := value.(type) {
		case map[string]any:
			c.doubtRenamedFields(child, value, version)
		case []any:
			keys, _ := child.ListKeys()
			for i, member := range value {
				fields, _ := member.(map[string]any)
				c.doubtRenamedFields(child.item(item{step: keys.StepTo(member), index: i, wantIndex: -1, live: fields}), fields, version)
			}
		}
		if !exists && child.Schema == nil && child.want == nil {
			c.report(child, Change{Op: Remove, Reason: "it was applied as " + version + ", and may have another name in this version"})
		}
	}
}
