package graph

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph/internal/lang"
)

// internals implements lifecycle.Graph.
type internals struct{ *Graph }

// findReads notes the fields that the graph reads of the parent and of each node.
func (c *compiler) findReads() {
	c.reads, c.readsAll = map[string][][]string{}, c.hasFuncs
	note := func(x *lang.Expr, owner *node) {
		for _, variable := range x.Free() {
			id, isList := variable, c.byID[variable] != nil && c.byID[variable].isList
			if variable == eachVariable && owner != nil {
				id = owner.id
			}
			c.reads[id] = append(c.reads[id], x.Paths(variable, isList)...)
		}
	}
	for _, n := range c.nodes {
		c.readsAll = c.readsAll || n.hasFuncs() || len(n.readyIf) > 0
		if n.needsSet() || n.policyFor != nil || len(n.policy.TakeOver) > 0 { // each looks at objects in its own way
			c.reads[n.id] = append(c.reads[n.id], nil)
		}
		for _, t := range slices.Concat(n.templates(), n.checks, n.failures) {
			t.Exprs(func(x *lang.Expr) { note(x, n) })
		}
	}
	for _, out := range c.outputs {
		out.template.Exprs(func(x *lang.Expr) { note(x, nil) })
	}
	for id, paths := range c.reads {
		slices.SortFunc(paths, slices.Compare)
		c.reads[id] = slices.Clone(slices.CompactFunc(paths, slices.Equal))
	}
}

func (g internals) Notices(id string, before, after *unstructured.Unstructured) bool {
	if n := g.byID[id]; id != parentVariable && (n == nil || n.unsettled(after) != nil) {
		return true
	}
	return g.readsAll || slices.ContainsFunc(g.reads[id], func(path []string) bool { return differAt(path, before.Object, after.Object) })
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
