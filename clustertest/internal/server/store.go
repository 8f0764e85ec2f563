package server

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// history is how many changes of one resource a watch or a paged list can fall behind.
const history = 10_000

// object is never changed once it is stored, so it can be read with no lock.
type object = unstructured.Unstructured

type key struct{ Namespace, Name string }

func keyOf(obj *object) key { return key{obj.GetNamespace(), obj.GetName()} }

func (k key) compare(other key) int {
	return cmp.Compare(k.Namespace+"/"+k.Name, other.Namespace+"/"+other.Name)
}

// change is a creation if before is nil, and a deletion if after is.
type change struct {
	revision      int64
	before, after *object
}

// table holds the objects of one resource, and their recent changes.
type table struct {
	objects map[key]*object
	changes []change
	floor   int64         // all changes after this revision are known
	changed chan struct{} // closed and replaced at each change
}

func newTable(floor int64) *table {
	return &table{objects: map[key]*object{}, floor: floor, changed: make(chan struct{})}
}

func (t *table) record(c change) {
	if c.after == nil {
		delete(t.objects, keyOf(c.before))
	} else {
		t.objects[keyOf(c.after)] = c.after
	}
	t.changes = append(t.changes, c)
	if len(t.changes) > history {
		t.floor, t.changes = t.changes[0].revision, t.changes[1:]
	}
	t.wake()
}

func (t *table) wake() {
	close(t.changed)
	t.changed = make(chan struct{})
}

func (t *table) since(revision int64) ([]change, error) {
	if revision < t.floor {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("too old resource version: %d (%d)", revision, t.floor))
	}
	return t.changes[sort.Search(len(t.changes), func(i int) bool { return t.changes[i].revision > revision }):], nil
}

// at returns the objects as they were at a revision, in order.
func (t *table) at(revision int64) ([]*object, error) {
	later, err := t.since(revision)
	if err != nil {
		return nil, err
	}
	objects := maps.Clone(t.objects)
	for _, c := range slices.Backward(later) {
		if c.before == nil {
			delete(objects, keyOf(c.after))
		} else {
			objects[keyOf(c.before)] = c.before
		}
	}
	return sorted(objects), nil
}

func sorted(objects map[key]*object) []*object {
	list := make([]*object, 0, len(objects))
	for _, k := range slices.SortedFunc(maps.Keys(objects), key.compare) {
		list = append(list, objects[k])
	}
	return list
}

func version(revision int64) string { return strconv.FormatInt(revision, 10) }
