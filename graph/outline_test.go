package graph_test

import (
	"fmt"
	"testing"

	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/schemas"
)

// spellOut counts down for each part of s, and stops below zero.
func spellOut(s *schemas.Schema, left *int) {
	if *left--; s == nil || *left < 0 {
		return
	}
	for _, field := range s.Fields {
		spellOut(field, left)
	}
	if s.Elem != nil {
		spellOut(s.Elem, left)
	}
}

func TestOutputSchemasAreSmallTrees(t *testing.T) {
	text := &schemas.Schema{Type: schemas.String}
	tree := &schemas.Schema{Type: schemas.Object, Fields: map[string]*schemas.Schema{"name": text}}
	alias := *tree
	tree.Fields["left"], tree.Fields["children"] = &alias, &schemas.Schema{Type: schemas.List, Elem: tree}
	parts := []graph.Spec{graph.Status("tree", "${schema.spec}"),
		nested(30, func(v string) any { return fields{"a": "${" + v + "}", "b": "${" + v + "}"} })}
	for i := range 50 {
		parts = append(parts, graph.Status(fmt.Sprint("doubled", i), "${v30}"))
	}
	g := compile(t, graph.Options{ParentSchema: &schemas.Schema{Type: schemas.Object, Fields: map[string]*schemas.Schema{"spec": tree}}}, parts...)

	left := 25_000
	for _, output := range g.Outputs() {
		if spellOut(output.Schema, &left); left < 0 {
			t.Fatalf("the schema of %v has no end", output.Path)
		}
	}
	open := &schemas.Schema{Type: schemas.Any}
	wantEqual(t, g.Outputs()[0].Schema.Fields, map[string]*schemas.Schema{"name": text, "left": open, "children": {Type: schemas.List, Elem: open}})
}
