package diff

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/defaults"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/redact"
	"github.com/bulkhead/bulkhead/internal/ssa"
	"github.com/bulkhead/bulkhead/schemas"
)

// A comparison finds where the applied object, as the server would store it, differs from live.
type comparison struct {
	*ssa.Request
	kind           schema.GroupVersionKind
	applied        map[string]any
	ignoreManagers []string
	secrets        *redact.Values // nil if there are none
	result         Result
}

func (c *comparison) compare(at *place, applied, live any) {
	if at.ignored() || identical(applied, live) {
		return
	}
	if reason := misfit(applied, at.Schema); reason != "" {
		c.report(at, Change{Op: opOf(applied, live), Old: live, New: applied, Reason: reason})
		return
	}
	appliedFields, appliedIsMap := applied.(map[string]any)
	liveFields, liveIsMap := live.(map[string]any)
	appliedItems, appliedIsList := applied.([]any)
	liveItems, liveIsList := live.([]any)
	switch {
	case at.native() && at.Is(schemas.Any) && at.Schema.Fields == nil:
		// Raw JSON in a built-in kind is kept to the letter.
	case appliedIsMap && liveIsMap:
		c.compareFields(at, appliedFields, liveFields)
		return
	case appliedIsMap && isEmpty(live), liveIsMap && isEmpty(applied):
		if !at.presenceMatters() {
			c.compareFields(at, appliedFields, liveFields)
			return
		}
	case (appliedIsList || applied == nil) && (liveIsList || live == nil):
		c.compareItems(at, appliedItems, liveItems)
		return
	case sameScalar(applied, live, at.Schema):
		return
	}
	c.report(at, Change{Op: opOf(applied, live), Old: live, New: applied, Reason: at.doubt(applied, live)})
}

func (c *comparison) compareFields(at *place, applied, live map[string]any) {
	if at.AtomicMap(len(live) > 0) {
		at.enterAtomic()
	}
	var object defaults.Struct
	if at.native() && at.Schema.Name != "" {
		object = defaults.Struct{Type: at.Schema.Name, Field: at.step.Name, Applied: applied, Live: live, Kind: c.kind.Kind, Root: c.applied}
		applied = object.Amended()
	}
	before := len(c.result.Changes)
	for _, name := range namesOf(applied, live) {
		value, isApplied := applied[name]
		current, isLive := live[name]
		if isApplied == isLive && identical(value, current) {
			continue
		}
		child := at.field(name)
		switch {
		case child.Schema == nil && at.Schema != nil && !isLive:
			if at.refuses(name) {
				c.report(child, Change{Op: Add, New: value, Reason: unknownField})
			}
		case at.Is(schemas.Map) && child.native() && isApplied != isLive:
			// In a Go map, a key with a zero value is still a key.
			if isApplied && value == nil {
				value = zeroOf(child.Schema)
			}
			c.report(child, Change{Op: opOf(value, current), Old: current, New: value, Reason: misfit(value, child.Schema)})
		default:
			if isLive && child.takesDefault(value, isApplied) && at.Declares(name) {
				if fallback := object.Default(name); fallback != nil {
					value = fallback
				} else if child.Schema.Default != nil {
					value = child.Schema.Default
				}
			}
			c.compare(child, value, current)
		}
	}
	if len(c.result.Changes) == before && object.Type != "" {
		for _, name := range object.NewlyDefaulted() {
			if at.Declares(name) {
				c.report(at.field(name), Change{Op: Add, New: object.Default(name)})
			}
		}
	}
}

const unknownField = "the schema has no such field"

// vet reports what the server would refuse in a value that it then ignores.
func (c *comparison) vet(at *place, value any) {
	if reason := misfit(value, at.Schema); reason != "" {
		c.report(at, Change{Op: Add, New: value, Reason: reason})
		return
	}
	switch value := value.(type) {
	case map[string]any:
		for _, name := range namesOf(value, nil) {
			if at.refuses(name) {
				c.report(at.field(name), Change{Op: Add, New: value[name], Reason: unknownField})
			} else {
				c.vet(at.field(name), value[name])
			}
		}
	case []any:
		for i, member := range value {
			c.vet(at.item(item{index: i, wantIndex: i, applied: member}), member)
		}
	}
}

func (c *comparison) compareItems(at *place, applied, live []any) {
	if keys, granular := at.ListKeys(); granular {
		c.compareKeyedItems(at, applied, live, keys)
		return
	}
	at.enterAtomic()
	switch {
	case len(applied) == 0 && len(live) == 0:
	case len(applied) == 0:
		c.report(at, Change{Op: Remove, Old: live, Reason: at.doubt(nil, live)})
	case len(live) == 0:
		c.report(at, Change{Op: Add, New: applied})
	default:
		for i := range max(len(applied), len(live)) {
			it := item{index: i, wantIndex: i}
			if i < len(applied) {
				it.applied = applied[i]
			}
			if i < len(live) {
				it.live = live[i]
			}
			switch child := at.item(it); {
			case i >= len(live):
				c.report(child, Change{Op: Add, New: it.applied})
			case i >= len(applied):
				c.report(child, Change{Op: Remove, Old: it.live, Reason: child.doubt(nil, it.live)})
			default:
				c.compare(child, it.applied, it.live)
			}
		}
	}
}

func (c *comparison) compareKeyedItems(at *place, applied, live []any, keys ssa.Keys) {
	wantIndex := at.wantIndexes(keys)
	unpaired := map[string][]int{}
	for i, value := range live {
		id := idOf(keys.StepTo(value))
		unpaired[id] = append(unpaired[id], i)
	}

	var order []int // of the live items that stay
	names := make([]fieldpath.Element, len(live))
	seen := map[string]bool{}
	for i, value := range applied {
		it := item{step: keys.StepTo(value), index: i, applied: value}
		it.wantIndex = wantIndex[idOf(it.step)] - 1
		stored := idOf(keys.StepTo(at.withoutZeroKeys(value, keys)))
		if len(unpaired[stored]) == 0 {
			change := Change{Op: Add, New: value}
			if seen[stored] {
				change.Reason = "the list has this key twice"
			}
			c.report(at.item(it), change)
		} else {
			pair := unpaired[stored][0]
			unpaired[stored], it.live = unpaired[stored][1:], live[pair]
			if child := at.item(it); !child.ignored() {
				order, names[pair] = append(order, pair), child.step
				c.compare(child, value, it.live)
			}
		}
		seen[stored] = true
	}
	for i, value := range live {
		if step := keys.StepTo(value); slices.Contains(unpaired[idOf(step)], i) {
			c.report(at.item(item{step: step, index: i, wantIndex: -1, live: value}), Change{Op: Remove, Old: value})
		}
	}
	if !slices.IsSorted(order) {
		c.report(at, Change{Op: Reorder, Old: itemNames(names, slices.Sorted(slices.Values(order))), New: itemNames(names, order)})
	}
}

// withoutZeroKeys returns an item's keys as a Go type would leave them to its defaults.
func (p *place) withoutZeroKeys(value any, keys ssa.Keys) any {
	fields, ok := value.(map[string]any)
	if !ok || len(keys) == 0 || !p.native() {
		return value
	}
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(_ string, field any) bool { return field == nil || field == "" })
	return fields
}

func namesOf(a, b map[string]any) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

func opOf(applied, live any) Op {
	switch {
	case live == nil:
		return Add
	case applied == nil:
		return Remove
	}
	return Replace
}

func itemNames(steps []fieldpath.Element, order []int) []any {
	names := make([]any, len(order))
	for i, index := range order {
		name := fieldpath.Path{steps[index]}.String()
		names[i] = name[1 : len(name)-1]
	}
	return names
}
