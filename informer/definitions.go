package informer

import (
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	// discoveryLag is how long after a definition's change discovery may not show it yet.
	discoveryLag = 30 * time.Second
	// vigilPause is for a kind that comes with no new definition, as one of an aggregated server can.
	vigilPause = time.Hour
)

// watchDefinitions watches the objects that make kinds come and go: CRDs, and then APIServices. Both are named <something>.<group>.
func (r *Registry) watchDefinitions(onChange func(group string), onHealth func(Health)) (leases []*Lease) {
	start := time.Now()
	for _, resource := range []schema.GroupVersionResource{
		{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"},
		{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"},
	} {
		healthy := false
		leases = append(leases, r.lease(Target{Resource: resource, MetadataOnly: true}, WatchOptions{
			OnEvent: func(e Event) {
				// Discovery shows what has long been there.
				if healthy || e.Type != watch.Added || start.Sub(e.Object.GetCreationTimestamp().Time) <= time.Minute {
					_, group, _ := strings.Cut(e.Object.GetName(), ".")
					onChange(group)
				}
			},
			OnHealth: func(h Health) {
				healthy = h.State == Healthy
				onHealth(h)
			},
		}))
	}
	return leases
}

// AwaitKind says that the kind may stay unserved for good, as an optional one does. Until it is served, the
// watch then listens for CRDs and APIServices, if it may, in place of asking discovery every few seconds.
func (l *Lease) AwaitKind() { l.watcher.awaitsKind.Store(true) }

// A vigil waits for the definition of a kind that is not served.
type vigil struct {
	leases []*Lease
	// changed is when a definition in the kind's group last did.
	changed atomic.Pointer[time.Time]
}

// keepVigil reports whether the loop will be nudged when its kind may have come.
func (l *loop) keepVigil() bool {
	w := l.watcher
	if !w.awaitsKind.Load() {
		return false
	}
	if l.vigil == nil {
		v := &vigil{}
		l.vigil, v.leases = v, w.registry.watchDefinitions(func(group string) {
			if group == w.target.Kind.Group {
				v.changed.Store(new(time.Now()))
				notify(w.nudge)
			}
		}, func(h Health) {
			if h.State != Syncing {
				notify(w.nudge)
			}
		})
	}
	v := l.vigil
	crds, services := v.leases[0], v.leases[1]
	// A watch that fails would only add to the requests.
	if crds.Health().Cause == Forbidden {
		v.end()
	} else if services.Health().State == Failing {
		services.Release()
	}
	changed := v.changed.Load()
	return crds.Health().State == Healthy && (changed == nil || time.Since(*changed) > discoveryLag)
}

func (v *vigil) end() {
	for _, lease := range v.leases {
		lease.Release()
	}
}

func (l *loop) endVigil() {
	if l.vigil != nil {
		l.vigil.end()
		l.vigil = nil
	}
}
