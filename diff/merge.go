package diff

import "github.com/bulkhead/bulkhead/schemas"

// merge returns what an apply makes of live before the server decodes and
// defaults it. The outcome shares memory with both arguments.
func merge(want, live any, s shape) any {
	switch live := live.(type) {
	case map[string]any:
		fields, isMap := want.(map[string]any)
		if (isMap || want == nil && len(live) > 0) && !s.atomicMap(live) {
			if merged := mergeFields(fields, live, s); len(merged) > 0 || len(live) == 0 {
				return merged
			}
			return nil // the server drops what it has emptied
		}
	case []any:
		items, isList := want.([]any)
		if keys, granular := s.listKeys(); granular && (isList || want == nil && len(live) > 0) {
			return mergeItems(items, live, keys, s)
		}
	}
	return want
}

func mergeFields(want, live map[string]any, s shape) map[string]any {
	merged := cloneFields(live)
	for name, value := range want {
		merged[name] = merge(value, live[name], s.field(name))
	}
	if !s.owners.oursWithin() {
		return merged
	}
	for name, o := range s.owners.fields {
		current, exists := live[name]
		if !exists || !o.weWithin {
			continue
		}
		child := s.field(name)
		onlyOurs, onlyOursWithin := o.we && len(o.others) == 0, !o.othersWithin
		value, wanted := want[name]
		switch {
		case s.root && name == "metadata": // it always stays, for the name in it
			if !wanted {
				merged[name] = release(current, child)
			}
		case wanted:
			if s.declares(name) && onlyOursWithin && !claims(value, child) && claims(current, child) {
				delete(merged, name)
			}
		// A struct's field goes when no one else owns a part of it, with all that
		// is in it. A map's key goes when no one else owns the key itself.
		case s.declares(name) && onlyOursWithin, !s.declares(name) && onlyOurs, s.schema == nil && onlyOursWithin:
			delete(merged, name)
		default:
			merged[name] = release(current, child)
		}
	}
	return merged
}

// release returns a value that stays, less the parts that we alone own.
func release(live any, s shape) any {
	if !s.owners.oursWithin() {
		return live
	}
	switch live := live.(type) {
	case map[string]any:
		if !s.atomicMap(live) {
			return merge(map[string]any{}, live, s)
		}
	case []any:
		if keys, granular := s.listKeys(); granular {
			return mergeItems(nil, live, keys, s)
		}
	}
	return live
}

// claims reports whether applying value owns anything. A granular list with no items does not.
func claims(value any, s shape) bool {
	switch value := value.(type) {
	case []any:
		_, granular := s.listKeys()
		return len(value) > 0 || !granular
	case map[string]any:
		if !s.is(schemas.Object) || s.atomicMap(value) {
			return true
		}
		for name, field := range value {
			if !s.declares(name) || claims(field, s.field(name)) {
				return true
			}
		}
		return len(value) == 0
	}
	return true
}

// mergeItems puts the wanted items in their order, and leaves each other live
// item ahead of the wanted one that it came before.
func mergeItems(want, live []any, keys []string, s shape) []any {
	wantIDs, liveIDs := s.wantedIDs(want, keys), s.itemIDs(live, keys)
	wanted := make(map[string]int, len(want))
	for i, id := range wantIDs {
		wanted[id] = i
	}
	current := make(map[string]any, len(live))
	for i, id := range liveIDs {
		if _, twice := current[id]; twice {
			current[id] = nil // duplicates are replaced, not merged
		} else {
			current[id] = live[i]
		}
	}

	merged := make([]any, 0, max(len(want), len(live)))
	next := 0 // the first wanted item that is not placed yet
	placeThrough := func(last int) {
		for ; next <= last; next++ {
			id := wantIDs[next]
			merged = append(merged, merge(want[next], current[id], s.item(id)))
		}
	}
	for i, id := range liveIDs {
		if _, isWanted := wanted[id]; !isWanted {
			if item := s.item(id); !item.owners.ours() || len(item.owners.others) > 0 {
				merged = append(merged, release(live[i], item))
			}
			continue
		}
		for shared := next; shared < len(want); shared++ {
			if _, isLive := current[wantIDs[shared]]; isLive {
				if wantIDs[shared] == id {
					placeThrough(shared)
				}
				break
			}
		}
	}
	placeThrough(len(want) - 1)
	return merged
}
