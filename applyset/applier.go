package applyset

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/internal/kinds"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/schemas"
)

// Options configure an Applier. Only Name is required.
type Options struct {
	// Name is the field manager and the value of ManagerLabel: a DNS label.
	// Objects written under one name are foreign to another.
	Name string
	// Finalizer puts "bulkhead/<Name>" on a parent before its first child is
	// written. Teardown takes it off.
	Finalizer bool
	// OwnerReferences makes the parent its children's owner, where that is legal
	// and the child is not kept. The garbage collector ignores their order.
	OwnerReferences bool
	// InheritLabels are copied from a parent to its children, so that one
	// selector finds both.
	InheritLabels []string
	// Confine refuses a child by returning an error.
	Confine func(parent, object Ref) error
	// Cache spares reads. Without one, each pass lists the members.
	Cache Cache
	// Mapper finds kinds. The default asks the server.
	Mapper Mapper
	// Schemas sharpen diffs. The default knows built-in kinds and asks the
	// server about others, once a field looks changed.
	Schemas schemas.Source
	// Scheme names the kinds of typed objects. The default is client-go's.
	Scheme *runtime.Scheme
	// RequestTimeout bounds each request. The default is 15 s.
	RequestTimeout time.Duration
}

// Cache is a possibly lagging copy of the cluster.
type Cache interface {
	// Members returns the objects of a kind in a namespace ("" if the kind has
	// none) whose PartOfLabel is id, with their managedFields. The list's
	// resourceVersion says how far the cache has got.
	//
	// ErrNotCached has them read from the server. Any other error fails the
	// objects concerned with no retry: start a pass when the cache recovers.
	Members(ctx context.Context, kind schema.GroupVersionKind, namespace, id string) (*unstructured.UnstructuredList, error)
}

// ErrNotCached is a Cache's way to say "ask the server".
var ErrNotCached = errors.New("not cached")

// Mapper finds the resource of a kind. An informer.Registry is one.
type Mapper interface {
	// Lookup takes an empty version as any. An error satisfies
	// meta.IsNoMatchError only if the server said that it has no such kind.
	Lookup(ctx context.Context, kind schema.GroupVersionKind) (*meta.RESTMapping, error)
	// Forget makes the next Lookup of a kind ask the server.
	Forget(kind schema.GroupKind)
}

// Applier manages the children of any number of parents. It is safe for
// concurrent use, but calls for one parent must not overlap.
type Applier struct {
	opts   Options
	client *kube.Client

	mu       sync.Mutex
	memories map[string]*memory // by set id
}

// New returns an Applier. It sends no request.
func New(cfg *rest.Config, opts Options) (*Applier, error) {
	if cfg == nil {
		return nil, errors.New("applyset: the rest.Config is nil")
	}
	if problems := content.IsDNS1123Label(opts.Name); len(problems) > 0 {
		return nil, fmt.Errorf("Options.Name %q: %s", opts.Name, strings.Join(problems, "; "))
	}
	client, err := kube.New(cfg, opts.RequestTimeout)
	if err != nil {
		return nil, err
	}
	if opts.Mapper == nil {
		client, err := kube.NewREST(cfg)
		if err != nil {
			return nil, err
		}
		opts.Mapper = kinds.New(client)
	}
	if opts.Schemas == nil {
		cluster, err := schemas.FromCluster(cfg)
		if err != nil {
			return nil, err
		}
		opts.Schemas = schemas.Chain(schemas.Builtin(), cluster)
	}
	if opts.Scheme == nil {
		opts.Scheme = scheme.Scheme
	}
	return &Applier{opts: opts, client: client, memories: map[string]*memory{}}, nil
}

// Forget frees what is remembered of a parent that went away without a Teardown.
func (a *Applier) Forget(parent Ref) { a.forget(ID(parent)) }

func (a *Applier) forget(id string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.memories, id)
}

func (a *Applier) memoryOf(id string, parent *unstructured.Unstructured) *memory {
	a.mu.Lock()
	defer a.mu.Unlock()
	if m := a.memories[id]; m == nil || m.parentUID != parent.GetUID() {
		a.memories[id] = newMemory(parent.GetUID())
	}
	return a.memories[id]
}

// recordManager writes the parent's record, and marks that must outlive an apply.
func (a *Applier) recordManager() string { return a.opts.Name + "-applyset" }
