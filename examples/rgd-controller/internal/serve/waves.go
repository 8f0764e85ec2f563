package serve

import (
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/crd"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/kro"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/rollout"
)

// stage gives a program the schedule that was accepted with it, and the earlier graphs that instances may be on.
func (k *kind) stage(ctx context.Context, p *program, record crd.Record) {
	builds := map[string]*build{}
	defer func() { k.earlier = builds }()
	if p.Graph == nil || record.Waves == "" {
		return
	}
	p.schedule, p.revision = rollout.Schedule{Waves: record.Waves, Soak: record.Soak}, p.Spec.Revision()
	p.earlier = map[string]*definition.Compiled{}
	for _, e := range record.Earlier {
		revision := e.Spec.Revision()
		builds[revision] = k.earlier[revision]
		if builds[revision] == nil {
			builds[revision] = &build{}
		}
		// The instances of one that no longer compiles are only observed.
		if compiled, err := k.compile(ctx, builds[revision], "earlier", 1, func() (definition.Spec, error) { return e.Spec, nil }); err == nil {
			p.earlier[revision] = compiled
			if e.Unmarked {
				p.earlier[""] = compiled
			}
		}
	}
}

func (p *program) target() *graph.Graph {
	if p.revision == "" {
		return p.Graph
	}
	return p.Graph.WithRevision(p.revision)
}

func (p *program) isLike(other *program) bool {
	return p.Graph == other.Graph && p.last == other.last && p.whyNoGraph == other.whyNoGraph && p.schedule == other.schedule && maps.Equal(p.earlier, other.earlier)
}

// earlier is the rollout's Earlier.
func (in *instances) earlier(revision string) *graph.Graph {
	if compiled := in.program.Load().earlier[revision]; compiled != nil {
		return compiled.Graph.WithRevision(compiled.Spec.Revision())
	}
	return nil
}

// definitionOf returns the one that an instance runs.
func (p *program) definitionOf(instance *unstructured.Unstructured) *definition.Compiled {
	if revision := bulkhead.RevisionsOf(instance).Admitted; revision != p.revision && p.earlier[revision] != nil {
		return p.earlier[revision]
	}
	return &p.Compiled
}

func (in *instances) selectGraph(ctx context.Context, instance *unstructured.Unstructured) (*graph.Graph, error) {
	p := in.program.Load()
	if p.last != nil && instance.GetDeletionTimestamp() != nil { // for its onDelete nodes
		return p.last, nil
	}
	g, err := in.rollout.SelectGraph(ctx, instance)
	if err == nil && in.takeOver {
		err = kro.Check(ctx, in.engine, g, p.Spec, instance)
	}
	return g, err
}

// progress is one shard's entry in a definition's status.
type progress struct {
	Shard    string `json:"shard,omitempty"`
	Revision string `json:"revision"`
	State    string `json:"state"`
	// The rest is left out once it is done, so that a new instance causes no write.
	Instances int64  `json:"instances,omitempty"`
	Admitted  int64  `json:"admitted,omitempty"`
	Ran       int64  `json:"ran,omitempty"`
	Instance  string `json:"instance,omitempty"`
	Message   string `json:"message,omitempty"`
}

// ownProgress is empty if there is no rollout, or it has not listed its instances yet.
func (k *kind) ownProgress() []progress {
	p := k.instances.rollout.Progress()
	entry := progress{Shard: k.Shard, Revision: p.Revision, State: string(p.State)}
	if p.State != rollout.Done {
		entry.Instances, entry.Admitted, entry.Ran = int64(p.Parents), int64(p.Admitted), int64(p.Ran)
		entry.Instance, entry.Message = strings.TrimPrefix(p.Parent.String(), "/"), shortened(p.Message)
	}
	if p.Revision == "" {
		return nil
	}
	return []progress{entry}
}

// withOthers keeps the stored entries about the present revision that this shard has no news of.
func withOthers(own, stored []progress, revision string) []progress {
	all := slices.DeleteFunc(slices.Clone(stored), func(p progress) bool {
		return p.Revision != revision || len(own) > 0 && p.Shard == own[0].Shard
	})
	all = append(all, own...)
	slices.SortFunc(all, func(a, b progress) int { return strings.Compare(a.Shard, b.Shard) })
	return all
}
