package bulkhead

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/internal/lifecycle"
)

// A program is a graph, and its nodes as applyset sees them.
type program struct {
	graph     *graph.Graph
	internals lifecycle.Graph
	nodes     []applyset.Node           // those that write
	kinds     []schema.GroupVersionKind // of their children
	// warm are those kinds that no node can do without.
	warm []schema.GroupVersionKind
	// writers are all nodes but values and references, and roles those among them that make no children.
	writers, optional map[string]bool
	roles             map[string]lifecycle.Role
	onDelete          map[string]*graph.NodeInfo
	// references are the nodes that read or patch others' objects.
	references []string
}

func newProgram(g *graph.Graph) *program {
	if g == nil {
		return nil
	}
	p := &program{graph: g, writers: map[string]bool{}, optional: map[string]bool{}, roles: map[string]lifecycle.Role{}, onDelete: map[string]*graph.NodeInfo{}}
	g.Walk(context.Background(), nil, inspector{program: p}, graph.WalkOptions{})
	// A dependency on a value or a reference stands for the children behind it.
	standsFor := map[string][]string{}
	for _, node := range g.Nodes() {
		var makers []string
		for _, id := range node.DependsOn {
			makers = append(makers, standsFor[id]...)
		}
		slices.Sort(makers)
		makers = slices.Compact(makers)
		standsFor[node.ID], p.optional[node.ID] = []string{node.ID}, node.Optional
		if node.OnDelete {
			p.onDelete[node.ID] = &node
		}
		if node.Type == graph.ReferenceNode || node.Type == graph.PatchNode {
			p.references = append(p.references, node.ID)
		}
		writer := applyset.Node{ID: node.ID, DependsOn: makers}
		switch node.Type {
		case graph.ValueNode, graph.ReferenceNode:
			standsFor[node.ID] = makers
			continue
		case graph.PatchNode:
			p.roles[node.ID] = lifecycle.Patches
		case graph.ExternalNode:
			p.roles[node.ID] = lifecycle.External
		default:
			writer.Kinds, p.kinds = node.Kinds, withKinds(p.kinds, node.Kinds...)
			if !node.Optional {
				p.warm = withKinds(p.warm, node.Kinds...)
			}
		}
		p.nodes, p.writers[node.ID] = append(p.nodes, writer), true
	}
	return p
}

// inspector implements [lifecycle.Inspector], which keeps a graph's internals out of its API.
type inspector struct {
	graph.Executor
	program *program
}

func (i inspector) Inspect(internals lifecycle.Graph) { i.program.internals = internals }

// mostPrograms is how many of the graphs that Options.SelectGraph has returned stay prepared.
const mostPrograms = 8

type programs struct {
	mu     sync.Mutex
	recent []*program
}

func (ps *programs) programOf(g *graph.Graph) *program {
	if g == nil {
		return nil
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if i := slices.IndexFunc(ps.recent, func(p *program) bool { return p.graph == g }); i >= 0 {
		return ps.recent[i]
	}
	ps.recent = slices.Insert(ps.recent[:min(len(ps.recent), mostPrograms-1)], 0, newProgram(g))
	return ps.recent[0]
}

func withKinds(kinds []schema.GroupVersionKind, more ...schema.GroupVersionKind) []schema.GroupVersionKind {
	for _, kind := range more {
		if !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}
