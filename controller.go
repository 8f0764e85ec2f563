package bulkhead

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/queue"
)

// ControllerOptions configure a Controller.
type ControllerOptions struct {
	// Workers is how many parents are reconciled at once. The default is 16.
	Workers int
	// OnHealth hears each change in the health of a watch on the parents.
	OnHealth func(informer.Health)
	// Elected makes the controller a warm standby. Until the channel is closed, it fills its caches and writes nothing.
	Elected <-chan struct{}
}

// Controller watches the parents of one kind and reconciles them with an
// engine, from a queue of its own. The kind need not be served or allowed yet.
//
// Edits and deletions go first, then drift, then new parents and retries, and last the resync
// after a start or a new graph. Every fourth turn goes to the parent that has waited longest.
type Controller struct {
	engine *Engine
	kind   schema.GroupVersionKind
	opts   ControllerOptions

	queue   *queue.Queue[types.NamespacedName]
	standby *standby
	leases  map[string]*informer.Lease // by namespace, "" for all

	mu sync.Mutex
	// parked are the parents that wait for a cache.
	parked map[types.NamespacedName]queue.Priority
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
	return &Controller{
		engine: engine, kind: kind, opts: opts, queue: queue.New[types.NamespacedName](),
		parked:  map[types.NamespacedName]queue.Priority{},
		standby: newStandby(engine, opts.Elected != nil),
	}, nil
}

// Start runs until ctx ends, and returns when its workers have. It logs to ctx's logr.Logger.
func (c *Controller) Start(ctx context.Context) error {
	if err := c.engine.begin(ctx, c.resume); err != nil {
		return err
	}
	defer c.engine.parents.OnWake(c.wake)()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchErr := c.watchParents()
	if watchErr != nil {
		cancel()
	}
	if c.opts.Elected != nil {
		select {
		case <-c.opts.Elected:
			c.standby.takeOver(c.queue.Add)
		case <-ctx.Done():
		}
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
	c.queue.Close()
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
		lease, err := c.engine.registry.Watch(target, informer.WatchOptions{OnEvent: c.onEvent, OnHealth: c.onHealth, ReadOnly: true})
		if err != nil {
			return err
		}
		c.leases[namespace] = lease
	}
	return nil
}

func (c *Controller) onEvent(event informer.Event) {
	name := types.NamespacedName{Namespace: event.Object.GetNamespace(), Name: event.Object.GetName()}
	priority := priorityOf(event)
	if c.standby.takes(name, event, priority) {
		return
	}
	if event.Type != apiwatch.Deleted {
		c.engine.Notice(event.Object)
	}
	if event.Type != apiwatch.Deleted && slices.Contains(event.Object.GetFinalizers(), metav1.FinalizerOrphanDependents) {
		c.engine.applier.Remember(event.Object) // the garbage collector may take it off before a worker looks
	}
	c.queue.Add(name, priority)
}

// wake takes the engine's wake-ups.
func (c *Controller) wake(name types.NamespacedName, priority queue.Priority) {
	if !c.standby.note(name, priority) {
		c.queue.Add(name, priority)
	}
}

func priorityOf(event informer.Event) queue.Priority {
	switch parent := event.Object; {
	case event.Type == apiwatch.Deleted:
		return queue.Drift
	case object.Terminating(parent), isAhead(parent):
		return queue.Edit
	case event.Old != nil && object.EqualBut(object.WithoutMarks(event.Old), object.WithoutMarks(parent), "finalizers"):
		return queue.Due // most likely a write of our own
	case event.Old == nil && object.Label(parent, marks.ID) == "":
		return queue.Due
	case event.Initial:
		return queue.Resync
	}
	return queue.Edit
}

// resume gives the parents that wait for a cache another try.
func (c *Controller) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.SortedFunc(maps.Keys(c.parked), object.CompareNames) {
		c.queue.Add(name, c.parked[name])
	}
	c.parked = map[types.NamespacedName]queue.Priority{}
}

func (c *Controller) onHealth(health informer.Health) {
	if health.State == informer.Healthy {
		c.resume()
	}
	c.engine.watches.OnWatch(health)
	if c.opts.OnHealth != nil {
		c.opts.OnHealth(health)
	}
}

func (c *Controller) work(ctx context.Context) bool {
	name, priority, open := c.queue.Get()
	if !open {
		return false
	}
	defer c.queue.Done(name)
	if ctx.Err() != nil {
		return false
	}
	wait, err := c.reconcile(ctx, name, priority)
	if err != nil && ctx.Err() == nil {
		logr.FromContextOrDiscard(ctx).Error(err, "The pass could not start", "kind", c.kind.Kind, "parent", name.String())
	}
	if wait > 0 {
		c.queue.AddAfter(name, wait)
	}
	return true
}

// fetch returns a parent from the cache, or holds it back until a cache's health changes.
func (c *Controller) fetch(name types.NamespacedName, priority queue.Priority) (parent *unstructured.Unstructured, isParked bool) {
	lease := c.leases[name.Namespace]
	for _, only := range c.leases {
		if lease == nil { // the watch spans all namespaces, or the kind has none
			lease = only
		}
	}
	c.mu.Lock() // across the reads, so that a recovery just after them is not missed
	defer c.mu.Unlock()
	isParked = priority == queue.Resync && c.engine.watches.AreOnTheirWay()
	if !isParked {
		var err error
		parent, err = lease.Get(name.Namespace, name.Name)
		isParked = err != nil && !apierrors.IsNotFound(err)
	}
	if isParked {
		c.parked[name] = max(priority, c.parked[name])
	} else {
		delete(c.parked, name)
	}
	return parent, isParked
}

func (c *Controller) reconcile(ctx context.Context, name types.NamespacedName, priority queue.Priority) (retryAfter time.Duration, err error) {
	parent, isParked := c.fetch(name, priority)
	if isParked {
		return 0, nil
	}
	if parent == nil {
		c.engine.Forget(name)
		return 0, nil
	}
	r := &reconciliation{pass: pass{engine: c.engine}, skipsEcho: true}
	_, err = r.run(ctx, parent)
	return r.retryAfter, err
}
