package bulkhead

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
)

// A program is a graph, and its nodes as applyset sees them.
type program struct {
	graph    *graph.Graph
	nodes    []applyset.Node           // those that make children
	kinds    []schema.GroupVersionKind // that they make
	policies map[string]applyset.Policy
}

func newProgram(g *graph.Graph) *program {
	if g == nil {
		return nil
	}
	p := &program{graph: g, policies: map[string]applyset.Policy{}}
	// A dependency on a value or a reference stands for the children behind it.
	standsFor := map[string][]string{}
	for _, node := range g.Nodes() {
		var makers []string
		for _, id := range node.DependsOn {
			makers = append(makers, standsFor[id]...)
		}
		slices.Sort(makers)
		makers = slices.Compact(makers)
		if standsFor[node.ID] = makers; node.Type == graph.TemplateNode || node.Type == graph.FuncNode {
			standsFor[node.ID] = []string{node.ID}
			p.nodes = append(p.nodes, applyset.Node{ID: node.ID, Kinds: node.Kinds, DependsOn: makers})
			p.kinds = withKinds(p.kinds, node.Kinds...)
			p.policies[node.ID] = applyset.Policy(node.Policy)
		}
	}
	return p
}

func withKinds(kinds []schema.GroupVersionKind, more ...schema.GroupVersionKind) []schema.GroupVersionKind {
	for _, kind := range more {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
