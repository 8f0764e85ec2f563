// Package suggest finds the name that a misspelt one was meant to be.
package suggest

import (
	"iter"
	"strings"
)

// Names longer than this are no typos, and comparing them would be slow.
const maxLength = 64

// Nearest returns the candidate closest to name, or "" if none is close.
func Nearest(name string, candidates iter.Seq[string]) string {
	if len(name) > maxLength {
		return ""
	}
	best, limit := "", min(max(1, len(name)/3), 3)
	for candidate := range candidates {
		if candidate == name || max(len(candidate)-len(name), len(name)-len(candidate)) > limit {
			continue
		}
		d := distance(strings.ToLower(name), strings.ToLower(candidate))
		if d < len(name) && (d < limit || d == limit && (best == "" || candidate < best)) {
			best, limit = candidate, d
		}
	}
	return best
}

// distance counts edits, with a swap of neighbours as one.
func distance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, previous, row = previous, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			change := previous[j-1]
			if a[i-1] != b[j-1] {
				change++
			}
			row[j] = min(change, previous[j]+1, row[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
