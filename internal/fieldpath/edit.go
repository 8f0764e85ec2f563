package fieldpath

import "k8s.io/apimachinery/pkg/runtime"

// Blank sets what the path matches in obj to null. Unlike Remove, it moves no list item.
func (p Path) Blank(obj map[string]any) {
	p.rewrite(obj, nil, func(any) (any, bool) { return nil, true })
}

// CopyFrom gives obj what the path matches in source, and removes what it matches only in obj.
// A list item that obj lacks is added only if the path ends there.
func (p Path) CopyFrom(obj, source map[string]any) {
	p.rewrite(obj, source, func(twin any) (any, bool) { return runtime.DeepCopyJSONValue(twin), twin != nil })
	p.graft(obj, source)
}

// graft returns value with the matches in its twin that it lacks.
func (p Path) graft(value, twin any) any {
	if len(p) == 0 {
		return runtime.DeepCopyJSONValue(twin)
	}
	switch twin := twin.(type) {
	case map[string]any:
		fields, isMap := value.(map[string]any)
		for _, name := range p[0].names(twin) {
			if field := p[1:].graft(fields[name], twin[name]); field != nil && isMap {
				fields[name] = field
			} else if field != nil && value == nil {
				fields, isMap = map[string]any{name: field}, true
				value = fields
			}
		}
	case []any:
		items, _ := value.([]any)
		for i, item := range twin {
			if !p[0].MatchesItem(i, item) {
				continue
			}
			if j := p[0].indexOfTwin(i, item, items); j >= 0 {
				items[j] = p[1:].graft(items[j], item)
			} else if len(p) == 1 {
				items = append(items, runtime.DeepCopyJSONValue(item))
				value = items
			}
		}
	}
	return value
}

// rewrite walks value and its twin together, and returns value with each match replaced or dropped.
func (p Path) rewrite(value, twin any, replace func(twin any) (_ any, keep bool)) (_ any, keep bool) {
	if len(p) == 0 {
		return replace(twin)
	}
	switch value := value.(type) {
	case map[string]any:
		twins, _ := twin.(map[string]any)
		for _, name := range p[0].names(value) {
			value[name], keep = p[1:].rewrite(value[name], twins[name], replace)
			if !keep {
				delete(value, name)
			}
		}
	case []any:
		twins, _ := twin.([]any)
		kept := value[:0]
		for i, item := range value {
			keep = true
			if p[0].MatchesItem(i, item) {
				item, keep = p[1:].rewrite(item, p[0].twinOf(i, item, twins), replace)
			}
			if keep {
				kept = append(kept, item)
			}
		}
		return kept, true
	}
	return value, true
}

func (e Element) twinOf(index int, item any, others []any) any {
	if i := e.indexOfTwin(index, item, others); i >= 0 {
		return others[i]
	}
	return nil
}

// indexOfTwin finds an item in another list: by the element's keys, else by name, else by position.
func (e Element) indexOfTwin(index int, item any, others []any) int {
	if fields, _ := item.(map[string]any); e.Kind != KeysKind {
		e = Element{Kind: IndexKind, Index: index}
		if name, named := fields["name"].(string); named {
			e = Element{Kind: KeysKind, Keys: []Key{{"name", name}}}
		}
	}
	for i, other := range others {
		if e.MatchesItem(i, other) {
			return i
		}
	}
	return -1
}
