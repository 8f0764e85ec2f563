// Package compose serves CompositeResourceDefinitions and Compositions.
//
// Every kind is the parent of a Bulkhead engine: a definition makes CRDs, a
// claim makes a composite, and a composite makes what its Composition lists.
// All engines share one registry of watches.
package compose

import (
	"context"
	_ "embed" // for crds.yaml
	"sync"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/examples/internal/operate"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
)

const (
	// name is that of every engine, so that they share their watches of children.
	name = "composition-controller"
	// definitionName sets the CRDs made for definitions apart from any that a Composition makes.
	definitionName = name + "-definitions"
)

var (
	//go:embed crds.yaml
	ownCRDs []byte

	crossplane = schema.GroupVersion{Group: "apiextensions.crossplane.io", Version: "v1"}
	crdKind    = operate.CRDs.GroupVersion().WithKind("CustomResourceDefinition")
)

type server struct {
	config   *rest.Config
	registry *informer.Registry
	catalog  *catalog
	group    *errgroup.Group

	mu      sync.Mutex
	serving map[string]served // by the name of the CRD
}

// served is the controller of one generation of a CRD.
type served struct {
	revision revision
	stop     func()
}

// Run installs the controller's CRDs where they are absent, and serves until ctx ends.
func Run(ctx context.Context, config *rest.Config) (err error) {
	if err := operate.InstallCRDs(ctx, config, ownCRDs); err != nil {
		return err
	}
	s := &server{config: config, serving: map[string]served{}}
	if s.registry, err = informer.New(config, informer.Options{}); err != nil {
		return err
	}
	if s.catalog, err = newCatalog(s.registry); err != nil {
		return err
	}
	s.group, ctx = errgroup.WithContext(ctx)
	// Following our CRDs, not the definitions, never starts a controller on a kind that is another tool's.
	_, err = s.registry.Watch(informer.Target{Kind: crdKind, LabelSelector: applyset.ManagerLabel + "=" + definitionName},
		informer.WatchOptions{OnEvent: func(event informer.Event) { s.follow(ctx, event) }})
	if err != nil {
		return err
	}
	s.group.Go(func() error { return s.registry.Start(ctx) })
	s.group.Go(func() error {
		g, err := definitionGraph(ctx)
		if err != nil {
			return err
		}
		return s.control(ctx, crossplane.WithKind("CompositeResourceDefinition"), g, bulkhead.Options{Name: definitionName})
	})
	s.group.Go(func() error {
		return s.control(ctx, crossplane.WithKind("Composition"), nil, bulkhead.Options{Name: name, SelectGraph: checkComposition})
	})
	return s.group.Wait()
}

// follow keeps one controller running for each established CRD.
func (s *server) follow(ctx context.Context, event informer.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	crd := event.Object
	wanted := event.Type != watch.Deleted && condition(crd, "Established")["status"] == "True"
	if current, found := s.serving[crd.GetName()]; found {
		if wanted && current.revision == revisionOf(crd) {
			return
		}
		current.stop()
		delete(s.serving, crd.GetName())
	}
	if !wanted {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	s.serving[crd.GetName()] = served{revisionOf(crd), func() { cancel(); <-done }}
	s.group.Go(func() error {
		defer close(done)
		if err := s.serve(ctx, crd); err != nil && ctx.Err() == nil {
			logr.FromContextOrDiscard(ctx).Error(err, "A kind is not served", "crd", crd.GetName())
		}
		return nil // the other kinds go on
	})
}

func (s *server) serve(ctx context.Context, crd *unstructured.Unstructured) error {
	kind, statusFields, err := describe(crd)
	if err != nil {
		return err
	}
	compositeKind := crd.GetAnnotations()[claimsAnnotation]
	if compositeKind == "" {
		return s.control(ctx, kind, nil, bulkhead.Options{Name: name, SelectGraph: s.catalog.graphFor})
	}
	g, err := claimGraph(ctx, kind.GroupVersion().WithKind(compositeKind), statusFields)
	if err != nil {
		return err
	}
	return s.control(ctx, kind, g, bulkhead.Options{Name: name})
}

// control reconciles the objects of a kind until ctx ends.
func (s *server) control(ctx context.Context, kind schema.GroupVersionKind, g *graph.Graph, opts bulkhead.Options) error {
	opts.Registry, opts.SaveOutputs = s.registry, true
	engine, err := bulkhead.New(s.config, g, opts)
	if err != nil {
		return err
	}
	controller, err := bulkhead.NewController(engine, kind, bulkhead.ControllerOptions{OnHealth: func(health informer.Health) {
		logr.FromContextOrDiscard(ctx).Info("Watching", "health", health.String())
	}})
	if err != nil {
		return err
	}
	if opts.SelectGraph != nil {
		lease, err := s.catalog.onChange(engine.WakeAll)
		if err != nil {
			return err
		}
		defer lease.Release()
	}
	return controller.Start(ctx)
}
