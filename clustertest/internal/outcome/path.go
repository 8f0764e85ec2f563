package outcome

import "strings"

// within reports whether a path is another, or lies below it.
func within(path, ancestor string) bool {
	below, inside := strings.CutPrefix(path, ancestor)
	return inside && (ancestor == "" || below == "" || below[0] == '.' || below[0] == '[')
}

func (f Fields) has(ancestor string) bool {
	for path := range f {
		if within(path, ancestor) {
			return true
		}
	}
	return false
}

// sharedAncestor is the longest start of a path that two objects both have, or else its first element.
func sharedAncestor(path string, a, b Fields) string {
	for parent(path) != path && (!a.has(path) || !b.has(path)) {
		path = parent(path)
	}
	return path
}

// parent cuts the last element off a path. A dot inside brackets is part of a key.
func parent(path string) string {
	last, inKey := 0, false
	for i, c := range path {
		if !inKey && (c == '.' || c == '[') {
			last = i
		}
		inKey = c == '[' || inKey && c != ']'
	}
	if last == 0 {
		return path
	}
	return path[:last]
}
