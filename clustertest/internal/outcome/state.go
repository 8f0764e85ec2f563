package outcome

import (
	"maps"
	"slices"
	"strconv"
	"strings"
)

// State is the objects of a cluster.
type State map[ID][]Fields

// Checkpoint is where a run settled after one step. It is zero if the next step came first.
type Checkpoint struct {
	State State
	// Deleted is what the controller has deleted since the checkpoint before.
	Deleted []Deletion
}

// Deletion is of an object that is Old if the checkpoint before had it.
type Deletion struct {
	ID  ID
	Old bool
}

// Difference is in a field or, with no Path, in how many objects have the ID.
// An empty Want or Got is an absent field.
type Difference struct {
	ID              ID
	Path, Want, Got string
}

// Compare returns the differences in order.
func Compare(want, got State) (differences []Difference) {
	for _, id := range slices.SortedFunc(maps.Keys(union(want, got)), ID.compare) {
		if len(want[id]) != len(got[id]) {
			differences = append(differences, Difference{ID: id, Want: strconv.Itoa(len(want[id])), Got: strconv.Itoa(len(got[id]))})
			continue
		}
		wanted, found := pooled(want[id]), pooled(got[id])
		if maps.Equal(wanted, found) {
			continue
		}
		for _, path := range slices.Sorted(maps.Keys(union(wanted, found))) {
			if wanted[path] != found[path] {
				differences = append(differences, Difference{id, path, wanted[path], found[path]})
			}
		}
	}
	return differences
}

func union[M ~map[K]V, K comparable, V any](a, b M) M {
	both := make(M, len(a))
	maps.Copy(both, a)
	maps.Copy(both, b)
	return both
}

// pooled makes one object of those that share an ID, as nothing tells which of them is which.
func pooled(objects []Fields) Fields {
	if len(objects) == 1 {
		return objects[0]
	}
	values := map[string][]string{}
	for _, fields := range objects {
		for path, value := range fields {
			values[path] = append(values[path], value)
		}
	}
	pool := Fields{}
	for path, list := range values {
		slices.Sort(list)
		pool[path] = strings.Join(list, ", ")
	}
	return pool
}
