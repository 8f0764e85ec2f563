package diff

import "github.com/bulkhead/bulkhead/internal/ssa"

// isSettled spots the common case at a fraction of a merge's cost: we own just
// the fields that we want, and live has their values. If in doubt, it says no.
func (c *comparison) isSettled() bool {
	probe := comparison{Request: c.Request, kind: c.kind, applied: c.Live}
	return probe.settled(&place{Shape: c.Root}, c.Desired, c.Live)
}

func (c *comparison) settled(at *place, want, live any) bool {
	ownedWhole := at.declared() && at.Ours.Listed()
	switch want := want.(type) {
	case map[string]any:
		if len(want) > 0 && !at.AtomicMap(true) {
			fields, isMap := live.(map[string]any)
			return isMap && !ownedWhole && c.fieldsSettled(at, want, fields)
		}
	case []any:
		if keys, granular := at.ListKeys(); granular {
			items, isList := live.([]any)
			return (isList || live == nil) && !ownedWhole && c.itemsSettled(at, keys, want, items)
		}
	}
	c.compare(at, want, live)
	return at.Ours.IsLeaf() && len(c.result.Changes) == 0
}

func (c *comparison) fieldsSettled(at *place, want, live map[string]any) bool {
	isMetadata := at.parent != nil && at.parent.parent == nil && at.step.Name == "metadata"
	owned := 0
	for name, value := range want {
		child := at.field(name)
		current, isLive := live[name]
		switch {
		case isMetadata && (name == "name" || name == "namespace") && identical(value, current):
		case !at.Declares(name) && (!isLive || value == nil && current != nil), // only the parent knows what these mean
			isLive && child.takesDefault(value, true) && !identical(value, current),
			!c.settled(child, value, current):
			return false
		}
		owned += min(len(child.Ours), 1)
	}
	return owned == len(at.Ours.Steps())
}

func (c *comparison) itemsSettled(at *place, keys ssa.Keys, want, live []any) bool {
	next := 0
	for _, current := range live {
		step := keys.StepTo(current)
		child := &place{Shape: at.Item(step), parent: at}
		if len(child.Ours) == 0 {
			continue
		}
		if next == len(want) || !step.Equals(keys.StepTo(want[next])) || !child.Ours.Listed() || !c.settled(child, want[next], current) {
			return false
		}
		next++
	}
	return next == len(want) && next == len(at.Ours.Steps())
}
