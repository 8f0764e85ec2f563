package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ClusterOptions configure [Registry.WatchAll]. The zero value watches every object in full.
type ClusterOptions struct {
	// Include chooses the kinds. Nil means all. It may be called concurrently.
	Include func(schema.GroupKind) bool
	// Namespaces, if any, get a watch each for every namespaced kind, so that
	// they fail one by one. Cluster-scoped kinds are then left out.
	Namespaces []string
	// LabelSelector and MetadataOnly apply to every kind, as in [Target].
	LabelSelector string
	MetadataOnly  bool
	// WatchOptions apply to every watch. Each has its own queue, so the
	// handlers are called concurrently. When a kind is no longer served, they
	// get a Deleted for each of its objects, and then a Health with the cause Stopped.
	// OnHealth also hears when discovery fails and recovers; see [Cluster.Missing].
	WatchOptions
}

// Cluster is a cache of every kind that the server can list and watch.
type Cluster struct {
	registry *Registry
	opts     ClusterOptions
	ctx      context.Context // ends at Release, and when the registry stops
	cancel   context.CancelFunc
	// survey asks for the list of groups, and for each group's kinds, again.
	survey   chan struct{}
	triggers []*Lease
	// news tells OnHealth about discovery.
	news *queue

	mu sync.Mutex
	// discovery is the health of the list of groups.
	discovery Health
	groups    map[string]*group
}

// WatchAll watches every kind that is served, in one version each, and follows
// kinds as they come and go. Like [Registry.Watch], it never waits for the server.
//
// It learns of changes by watching CustomResourceDefinitions and APIServices.
// While it cannot, it asks discovery every 30 seconds.
func (r *Registry) WatchAll(opts ClusterOptions) (*Cluster, error) {
	opts.Namespaces = slices.Compact(slices.Sorted(slices.Values(opts.Namespaces)))
	opts.Indexes = maps.Clone(opts.Indexes)
	opts.LabelIndexes = slices.Clone(opts.LabelIndexes)
	if slices.Contains(opts.Namespaces, "") {
		return nil, errors.New("watch of all kinds: a namespace is empty")
	}
	c := &Cluster{registry: r, opts: opts, survey: make(chan struct{}, 1), groups: map[string]*group{}}
	for _, target := range c.targets(wildcard("*").Kind.GroupKind()) {
		if err := errors.Join(target.validate(), opts.validate()); err != nil {
			return nil, fmt.Errorf("watch of all kinds: %w", err)
		}
	}
	c.discovery = Health{Target: wildcard("*"), State: Syncing, Since: time.Now()}
	c.ctx, c.cancel = context.WithCancel(r.tasks.ctx)
	c.news = &queue{registry: r, target: wildcard("*"), onHealth: opts.OnHealth}
	c.watchTriggers()
	r.tasks.spawn(c.followGroups)
	return c, nil
}

// wildcard stands for the unknown kinds of a group.
func wildcard(group string) Target {
	return Target{Kind: schema.GroupVersionKind{Group: group, Kind: "*"}}
}

// targets name no version, so that a watch moves on when its version is withdrawn.
func (c *Cluster) targets(gk schema.GroupKind) []Target {
	target := Target{Kind: gk.WithVersion(""), LabelSelector: c.opts.LabelSelector, MetadataOnly: c.opts.MetadataOnly}
	if len(c.opts.Namespaces) == 0 {
		return []Target{target}
	}
	targets := make([]Target, len(c.opts.Namespaces))
	for i, namespace := range c.opts.Namespaces {
		target.Namespace = namespace
		targets[i] = target
	}
	return targets
}

// Release ends all the cluster's leases. It may be called again, and from a handler.
func (c *Cluster) Release() {
	c.cancel()
	c.news.close()
	leases, _ := c.parts()
	for _, l := range append(leases, c.triggers...) {
		l.Release()
	}
}

// parts returns the leases, and the health of discovery where that is not Healthy.
func (c *Cluster) parts() (leases []*Lease, missing []Health) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.discoveryLocked(); h.State != Healthy {
		missing = append(missing, h)
	}
	for _, g := range c.groups {
		leases = slices.AppendSeq(leases, maps.Values(g.leases))
		if g.health.State != Healthy {
			missing = append(missing, g.health)
		}
	}
	return leases, missing
}

func (c *Cluster) discoveryLocked() Health {
	h := c.discovery
	if c.ctx.Err() != nil {
		h.State = Failing
		h.Cause = Stopped
		h.Err = errReleased
		if c.registry.tasks.ctx.Err() != nil {
			h.Err = errStopped
		}
	}
	return h
}

// Missing says which parts of the cluster are unknown, and why, sorted by
// target. It is empty when the cache is complete. A Target whose kind is "*"
// stands for a group whose discovery has not succeeded; the group "*" stands
// for the list of groups.
func (c *Cluster) Missing() []Health {
	leases, missing := c.parts()
	for _, l := range leases {
		if h := l.Health(); h.State != Healthy {
			missing = append(missing, h)
		}
	}
	return sortByTarget(missing)
}

// List returns the objects of the healthy watches, sorted by group, kind,
// namespace and name, and what [Cluster.Missing] said of the rest at that read.
func (c *Cluster) List() (objects []unstructured.Unstructured, missing []Health) {
	return c.gather((*Lease).List)
}

// ByIndex is List for the objects that have a value in one of the options' indexes.
func (c *Cluster) ByIndex(index, value string) (objects []unstructured.Unstructured, missing []Health, err error) {
	if c.opts.Indexes[index] == nil && !slices.Contains(c.opts.LabelIndexes, index) {
		return nil, nil, fmt.Errorf("watch of all kinds: there is no index %q", index)
	}
	objects, missing = c.gather(func(l *Lease) (*unstructured.UnstructuredList, error) { return l.ByIndex(index, value) })
	return objects, missing, nil
}

func (c *Cluster) gather(read func(*Lease) (*unstructured.UnstructuredList, error)) (objects []unstructured.Unstructured, missing []Health) {
	leases, missing := c.parts()
	slices.SortFunc(leases, func(a, b *Lease) int {
		x := a.watcher.target
		y := b.watcher.target
		return cmp.Or(cmp.Compare(x.Kind.Group, y.Kind.Group), cmp.Compare(x.Kind.Kind, y.Kind.Kind), cmp.Compare(x.Namespace, y.Namespace))
	})
	for _, l := range leases {
		list, err := read(l)
		if unknown, ok := errors.AsType[*UnknownError](err); ok {
			missing = append(missing, unknown.Health)
		} else {
			objects = append(objects, list.Items...)
		}
	}
	return objects, sortByTarget(missing)
}

// Get answers as [Lease.Get] does. For a kind or a namespace that the cluster
// does not watch, the answer is unknown.
func (c *Cluster) Get(gk schema.GroupKind, namespace, name string) (*unstructured.Unstructured, error) {
	target := c.targets(gk)[0]
	if len(c.opts.Namespaces) > 0 {
		target.Namespace = namespace
	}
	c.mu.Lock()
	var lease *Lease
	health := c.discoveryLocked()
	if g := c.groups[gk.Group]; g != nil && health.Cause != Stopped {
		lease = g.leases[target]
		health = g.health
	}
	c.mu.Unlock()
	if lease != nil {
		return lease.Get(namespace, name)
	}
	if health.State == Healthy {
		err := errors.New("not served, or left out by the options")
		health = Health{Target: target, State: Failing, Cause: NotServed, Err: err, Since: health.Since}
	}
	return nil, &UnknownError{Health: health}
}
