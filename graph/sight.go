package graph

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph/internal/lang"
)

// sight has the fields that a graph reads of the parent and of each node. An empty path is all of it.
type sight struct {
	nodes map[string]*node
	reads map[string][][]string
	// isBlind says that a Go function may read anything.
	isBlind bool
}

func (c *compiler) findSight() *sight {
	s := &sight{nodes: c.byID, reads: map[string][][]string{}, isBlind: c.hasFuncs}
	note := func(x *lang.Expr, owner *node) {
		for _, variable := range x.Free() {
			id, isList := variable, c.byID[variable] != nil && c.byID[variable].isList
			if variable == eachVariable && owner != nil {
				id = owner.id
			}
			s.reads[id] = append(s.reads[id], x.Paths(variable, isList)...)
		}
	}
	for _, n := range c.nodes {
		s.isBlind = s.isBlind || n.hasFuncs() || len(n.readyIf) > 0
		if n.needsSet() || n.policyFor != nil || len(n.policy.TakeOver) > 0 { // each looks at objects in its own way
			s.reads[n.id] = append(s.reads[n.id], nil)
		}
		for _, t := range slices.Concat(n.templates(), n.checks, n.failures) {
			t.Exprs(func(x *lang.Expr) { note(x, n) })
		}
	}
	for _, out := range c.outputs {
		out.template.Exprs(func(x *lang.Expr) { note(x, nil) })
	}
	for id, paths := range s.reads {
		slices.SortFunc(paths, slices.Compare)
		s.reads[id] = slices.Clone(slices.CompactFunc(paths, slices.Equal))
	}
	return s
}

// Notices implements lifecycle.Sight.
func (s *sight) Notices(id string, before, after *unstructured.Unstructured) bool {
	if n := s.nodes[id]; id != parentVariable && (n == nil || n.unsettled(after) != nil) {
		return true
	}
	return s.isBlind || slices.ContainsFunc(s.reads[id], func(path []string) bool { return differAt(path, before.Object, after.Object) })
}

// differAt also tells a missing field from a null one, and a missing map from one that lacks the field.
func differAt(path []string, a, b any) bool {
	x, isMap := a.(map[string]any)
	y, isMapToo := b.(map[string]any)
	if len(path) == 0 || !isMap || !isMapToo {
		return !reflect.DeepEqual(a, b)
	}
	a, inA := x[path[0]]
	b, inB := y[path[0]]
	return inA != inB || differAt(path[1:], a, b)
}
