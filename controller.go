package bulkhead

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/util/workqueue"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// ControllerOptions configure a Controller.
type ControllerOptions struct {
	// Workers is how many parents are reconciled at once. The default is 16.
	Workers int
	// OnHealth hears each change in the health of a watch on the parents.
	OnHealth func(informer.Health)
}

// Controller watches the parents of one kind and reconciles them with an
// engine, from a queue of its own. The kind need not be served or allowed yet.
type Controller struct {
	engine *Engine
	kind   schema.GroupVersionKind
	opts   ControllerOptions

	queue  workqueue.TypedDelayingInterface[types.NamespacedName]
	leases map[string]*informer.Lease // by namespace, "" for all

	mu sync.Mutex
	// held are the parents that wait for their watch to be healthy, and failing those whose pass could not start.
	held    map[types.NamespacedName]bool
	failing map[types.NamespacedName]retry.Backoff
}

// NewController returns a controller that will also start and stop the engine.
func NewController(engine *Engine, kind schema.GroupVersionKind, opts ControllerOptions) (*Controller, error) {
	switch {
	case engine == nil:
		return nil, errors.New("bulkhead: the engine is nil")
	case kind.Kind == "" || kind.Version == "":
		return nil, errors.New("bulkhead: the parents' kind needs a version and a name")
	case opts.Workers < 0:
		return nil, errors.New("ControllerOptions.Workers is negative")
	}
	opts.Workers = cmp.Or(opts.Workers, 16)
	return &Controller{engine: engine, kind: kind, opts: opts, held: map[types.NamespacedName]bool{}, failing: map[types.NamespacedName]retry.Backoff{}}, nil
}

// Start runs until ctx ends, and returns when its workers have. It logs to ctx's logr.Logger.
func (c *Controller) Start(ctx context.Context) error {
	if err := c.engine.begin(); err != nil {
		return err
	}
	c.queue = workqueue.NewTypedDelayingQueue[types.NamespacedName]()
	defer c.engine.OnWake(c.queue.Add)()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchErr := c.watchParents()
	if watchErr != nil {
		cancel()
	}
	var workers sync.WaitGroup
	for range c.opts.Workers {
		workers.Go(func() {
			for c.work(ctx) {
			}
		})
	}
	runErr := c.engine.run(ctx)
	cancel()
	c.queue.ShutDown()
	workers.Wait()
	for _, lease := range c.leases {
		lease.Release()
	}
	return errors.Join(watchErr, runErr)
}

func (c *Controller) watchParents() error {
	namespaces := c.engine.opts.Namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	c.leases = map[string]*informer.Lease{}
	for _, namespace := range namespaces {
		target := informer.Target{Kind: c.kind, Namespace: namespace, LabelSelector: c.engine.shard.String()}
		lease, err := c.engine.registry.Watch(target, informer.WatchOptions{OnEvent: c.onEvent, OnHealth: c.onHealth})
		if err != nil {
			return err
		}
		c.leases[namespace] = lease
	}
	return nil
}

func (c *Controller) onEvent(event informer.Event) {
	if event.Type != apiwatch.Deleted && slices.Contains(event.Object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		c.engine.applier.Remember(event.Object) // the garbage collector may take it off before a worker looks
	}
	c.queue.Add(types.NamespacedName{Namespace: event.Object.GetNamespace(), Name: event.Object.GetName()})
}

func (c *Controller) onHealth(health informer.Health) {
	if health.State == informer.Healthy {
		c.mu.Lock()
		for name := range c.held {
			c.queue.Add(name)
		}
		c.mu.Unlock()
	}
	c.engine.watches.observe(health)
	if c.opts.OnHealth != nil {
		c.opts.OnHealth(health)
	}
}

func (c *Controller) work(ctx context.Context) bool {
	name, shutDown := c.queue.Get()
	if shutDown {
		return false
	}
	defer c.queue.Done(name)
	if ctx.Err() != nil {
		return false
	}
	wait, err := c.reconcile(ctx, name)
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The pass could not start", "kind", c.kind.Kind, "parent", name.String())
	}
	wait = retry.Sooner(wait, c.backOff(name, err))
	if wait > 0 {
		c.queue.AddAfter(name, wait)
	}
	return true
}

// backOff returns the wait after a pass that could not start, or zero if it did or only an edit can help.
func (c *Controller) backOff(name types.NamespacedName, err error) (wait time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if failure, sorted := errors.AsType[*applyset.Error](err); err == nil || sorted && !failure.Retryable {
		delete(c.failing, name)
		return 0
	}
	wait, c.failing[name] = retry.Failure(err).Next(c.failing[name], retry.Transient, name.String(), time.Now())
	return wait
}

func (c *Controller) hold(name types.NamespacedName, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if held {
		c.held[name] = true
	} else {
		delete(c.held, name)
	}
}

func (c *Controller) reconcile(ctx context.Context, name types.NamespacedName) (retryAfter time.Duration, err error) {
	lease := c.leases[name.Namespace]
	for _, only := range c.leases {
		if lease == nil { // the watch spans all namespaces, or the kind has none
			lease = only
		}
	}
	c.hold(name, true) // before the read, so that a recovery just after it is not missed
	parent, err := lease.Get(name.Namespace, name.Name)
	if err != nil && !apierrors.IsNotFound(err) {
		return 0, nil
	}
	c.hold(name, false)
	if err != nil {
		c.engine.Forget(name)
		return 0, nil
	}
	result, err := c.engine.Reconcile(ctx, parent)
	if err != nil {
		return 0, err
	}
	return result.RetryAfter, nil
}
