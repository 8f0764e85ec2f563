package diff

import (
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

// A place is one position in the objects, with the rules that reach it.
type place struct {
	shape
	parent *place
	step   fieldpath.Element
	want   any // what desired has here

	// whole is the owners of the atomic value that this place is in, or is.
	whole *owners

	// What remains of each rule. An empty path has matched.
	ignores, masks []fieldpath.Path
}

func (p *place) field(name string) *place {
	child := &place{shape: p.shape.field(name), parent: p, step: fieldpath.Element{Name: name}, whole: p.whole}
	fields, _ := p.want.(map[string]any)
	child.want = fields[name]
	matches := func(rule fieldpath.Path) bool { return rule[0].MatchesField(name) }
	child.ignores, child.masks = advance(p.ignores, matches), advance(p.masks, matches)
	return child
}

// An item is one member of a list, in the forms that a rule may match.
type item struct {
	id            string // in a granular list
	index         int    // in the list that it is shown from
	wantIndex     int    // in desired, or -1
	applied, live any
}

func (p *place) item(it item, keys []string, granular bool) *place {
	child := &place{shape: p.shape.item(it.id), parent: p, whole: p.whole}
	if items, _ := p.want.([]any); it.wantIndex >= 0 && it.wantIndex < len(items) {
		child.want = items[it.wantIndex]
	}
	matches := func(rule fieldpath.Path) bool {
		return rule[0].MatchesItem(it.wantIndex, it.applied) || rule[0].MatchesItem(it.wantIndex, it.live)
	}
	child.ignores = advance(p.ignores, matches)
	// An item with no identity, or one that is not wanted, may be where a masked value was before.
	child.masks = advance(p.masks, func(rule fieldpath.Path) bool {
		return rule[0].Kind != fieldpath.FieldKind && (!granular || it.wantIndex < 0 || matches(rule))
	})
	child.step = fieldpath.Element{Kind: fieldpath.IndexKind, Index: it.index}
	masksKey := func(rule fieldpath.Path) bool {
		return len(rule) == 0 || slices.ContainsFunc(keys, rule[0].MatchesField)
	}
	if granular && it.id != "" && !slices.ContainsFunc(child.masks, masksKey) {
		child.step = selectorOf(it.id, keys)
	}
	return child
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

// enterAtomic notes that all beneath p has p's owners.
func (p *place) enterAtomic() {
	if p.whole == nil {
		p.whole = p.owners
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
