package diff

import (
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/ssa"
	"github.com/bulkhead/bulkhead/schemas"
)

// A place is one position in the objects, with the rules that reach it.
type place struct {
	ssa.Shape
	parent *place
	step   fieldpath.Element
	want   any // what desired has here

	// whole is the atomic value that this place is in, or is, if anyone owns it.
	whole *place

	// What remains of each rule. An empty path has matched.
	ignores, masks []fieldpath.Path
}

func (p *place) field(name string) *place {
	child := &place{Shape: p.Field(name), parent: p, step: fieldpath.Element{Name: name}, whole: p.whole}
	fields, _ := p.want.(map[string]any)
	child.want = fields[name]
	matches := func(rule fieldpath.Path) bool { return rule[0].MatchesField(name) }
	child.ignores, child.masks = advance(p.ignores, matches), advance(p.masks, matches)
	return child
}

// An item is one member of a list, in the forms that a rule may match.
type item struct {
	step          fieldset.Step // in a granular list
	index         int           // in the list that it is shown from
	wantIndex     int           // in desired, or -1
	applied, live any
}

func (p *place) item(it item) *place {
	child := &place{Shape: p.Item(it.step), parent: p, whole: p.whole}
	if items, _ := p.want.([]any); it.wantIndex >= 0 && it.wantIndex < len(items) {
		child.want = items[it.wantIndex]
	}
	matches := func(rule fieldpath.Path) bool {
		return rule[0].MatchesItem(it.wantIndex, it.applied) || rule[0].MatchesItem(it.wantIndex, it.live)
	}
	child.ignores = advance(p.ignores, matches)
	// An item with no identity, or one that is not wanted, may be where a masked value was before.
	child.masks = advance(p.masks, func(rule fieldpath.Path) bool {
		return rule[0].Kind != fieldpath.FieldKind && (it.step == fieldset.Step{} || it.wantIndex < 0 || matches(rule))
	})
	child.step = fieldpath.Element{Kind: fieldpath.IndexKind, Index: it.index}
	selector := fieldset.Selector(it.step)
	masksKey := func(rule fieldpath.Path) bool {
		return len(rule) == 0 || slices.ContainsFunc(selector.Keys, func(key fieldpath.Key) bool { return rule[0].MatchesField(key.Name) })
	}
	if len(selector.Keys) > 0 && !slices.ContainsFunc(child.masks, masksKey) {
		child.step = selector
	}
	return child
}

// idOf is the same for 80 and "80", so that a key of the wrong type is shown as that.
func idOf(step fieldset.Step) string { return fieldpath.Path{fieldset.Selector(step)}.String() }

// wantIndexes counts the desired items from 1, by idOf.
func (p *place) wantIndexes(keys ssa.Keys) map[string]int {
	items, _ := p.want.([]any)
	indexes := make(map[string]int, len(items))
	for i, value := range items {
		indexes[idOf(keys.StepTo(value))] = i + 1
	}
	return indexes
}

func advance(rules []fieldpath.Path, matches func(fieldpath.Path) bool) (rest []fieldpath.Path) {
	for _, rule := range rules {
		if len(rule) == 0 {
			rest = append(rest, rule)
		} else if matches(rule) {
			rest = append(rest, rule[1:])
		}
	}
	return rest
}

func matched(rules []fieldpath.Path) bool {
	return slices.ContainsFunc(rules, func(rule fieldpath.Path) bool { return len(rule) == 0 })
}

func (p *place) ignored() bool { return matched(p.ignores) }
func (p *place) masked() bool  { return matched(p.masks) }
func (p *place) owned() bool   { return len(p.Ours)+len(p.Theirs) > 0 }

// declared reports whether p is a field of a struct.
func (p *place) declared() bool { return p.parent != nil && p.parent.Declares(p.step.Name) }

// native reports whether the server passes the value through a Go type.
func (p *place) native() bool { return p.Schema != nil && p.Schema.Storage != schemas.Verbatim }

// refuses reports whether name is an unknown field. In a struct with no fields at all, the server prunes it.
func (p *place) refuses(name string) bool {
	return p.Schema != nil && len(p.Schema.Fields) > 0 && !p.Schema.Open && !p.Declares(name)
}

// enterAtomic notes that all beneath p has p's owners.
func (p *place) enterAtomic() {
	if p.whole == nil && p.owned() {
		p.whole = p
	}
}

// path stops at a masked value, whose keys are secret too.
func (p *place) path() fieldpath.Path {
	if p.parent == nil {
		return nil
	}
	if p.parent.masked() {
		return p.parent.path()
	}
	return append(p.parent.path(), p.step)
}
