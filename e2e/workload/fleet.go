package workload

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// The phases of [Run.Fleet], after Create.
const (
	BusyRestart = "restart, with edits"
	BusySwap    = "new graph, with edits"
)

const (
	editInterval = 100 * time.Millisecond
	// planted is how many children drift while the controller is down. A restart ends when all are repaired.
	planted = 20
)

// Fleet converges an [App], and then times edits during a restart and during a change of the graph that reaches every parent.
func (r *Run) Fleet(ctx context.Context) error {
	if err := r.Converge(ctx); err != nil {
		return err
	}
	seen, err := r.followConfigMaps(ctx)
	if err != nil {
		return err
	}
	defer seen.stop()
	if err := r.restartWithEdits(ctx, seen); err != nil {
		return err
	}
	return r.swapWithEdits(ctx, seen)
}

func (r *Run) restartWithEdits(ctx context.Context, seen *sightings) error {
	r.controller.stop()
	count := min(planted, r.opts.Parents)
	err := each(ctx, count, func(ctx context.Context, i int) error {
		return r.patch(ctx, configMaps, parentName((i+1)*r.opts.Parents/count-1)+"-summary", `{"data": {"size": "drifted"}}`)
	})
	if err != nil {
		return err
	}
	return r.withEdits(ctx, BusyRestart, seen, func(context.Context) error { return r.controller.start() }, seen.count("size", "one", count))
}

func (r *Run) swapWithEdits(ctx context.Context, seen *sightings) error {
	swap := func(ctx context.Context) error {
		const patch = `[{"op": "add", "path": "/spec/resources/0/template/data/revision", "value": "second"}]`
		_, err := r.client.Resource(definitions).Patch(ctx, r.opts.Shape.Definition.GetName(), types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		return err
	}
	return r.withEdits(ctx, BusySwap, seen, swap, seen.count("revision", "second", r.opts.Parents))
}

// withEdits is a phase in which another parent is edited at each interval, from the action until the goal.
func (r *Run) withEdits(ctx context.Context, name string, seen *sightings, action, goal step) error {
	var edits errgroup.Group
	var waits []time.Duration
	var mu sync.Mutex
	edit := func(n int) error {
		parent, message := parentName(n*7919%r.opts.Parents), fmt.Sprint(name, " ", n) // a prime, to spread them over the queue
		sent := time.Now()
		if err := r.patch(ctx, parents, parent, fmt.Sprintf(`{"spec": {"message": %q}}`, message)); err != nil {
			return err
		}
		written, err := seen.first(ctx, "message", message, r.opts.Patience)
		mu.Lock()
		defer mu.Unlock()
		waits = append(waits, written.Sub(sent))
		return err
	}
	editUntilGoal := func(ctx context.Context) error {
		if err := action(ctx); err != nil {
			return err
		}
		started, n := time.Now(), 0
		return r.await(ctx, func(ctx context.Context) error {
			if n < r.opts.Parents && time.Since(started) >= time.Duration(n)*editInterval {
				next := n
				edits.Go(func() error { return edit(next) })
				n++
			}
			return goal(ctx)
		})
	}
	if err := r.phase(ctx, name, editUntilGoal); err != nil {
		return err
	}
	err := edits.Wait()
	phase := r.Phases[name]
	phase.Edits = slices.Sorted(slices.Values(waits))
	r.Phases[name] = phase
	return err
}

// sightings are the values that were written to ConfigMaps since a watch began.
type sightings struct {
	stop func()

	mu      sync.Mutex
	entries map[entry]*sighting
}

type entry struct{ key, value string }

type sighting struct {
	at      time.Time
	arrived chan struct{}
	names   map[string]bool
}

func (r *Run) followConfigMaps(ctx context.Context) (*sightings, error) {
	client := r.plane.Client().CoreV1().ConfigMaps(Namespace)
	now, err := client.List(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return nil, err
	}
	watcher, err := watchtools.NewRetryWatcherWithContext(ctx, now.ResourceVersion, &cache.ListWatch{WatchFuncWithContext: client.Watch})
	if err != nil {
		return nil, err
	}
	s := &sightings{stop: watcher.Stop, entries: map[entry]*sighting{}}
	go func() {
		for event := range watcher.ResultChan() {
			if written, ok := event.Object.(*corev1.ConfigMap); ok {
				s.note(written)
			}
		}
	}()
	return s, nil
}

func (s *sightings) note(written *corev1.ConfigMap) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, value := range written.Data {
		seen := s.of(key, value)
		if len(seen.names) == 0 {
			seen.at = time.Now()
			close(seen.arrived)
		}
		seen.names[written.Name] = true
	}
}

func (s *sightings) of(key, value string) *sighting {
	if s.entries[entry{key, value}] == nil {
		s.entries[entry{key, value}] = &sighting{arrived: make(chan struct{}), names: map[string]bool{}}
	}
	return s.entries[entry{key, value}]
}

// first waits for a value, and returns when it was first seen.
func (s *sightings) first(ctx context.Context, key, value string, patience time.Duration) (time.Time, error) {
	s.mu.Lock()
	seen := s.of(key, value)
	s.mu.Unlock()
	select {
	case <-seen.arrived:
		return seen.at, nil
	case <-ctx.Done():
		return time.Time{}, ctx.Err()
	case <-time.After(patience):
		return time.Time{}, fmt.Errorf("no ConfigMap has %s=%s after %v", key, value, patience)
	}
}

// count is the goal that a value was written to so many ConfigMaps.
func (s *sightings) count(key, value string, want int) step {
	return func(context.Context) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if have := len(s.of(key, value).names); have < want {
			return fmt.Errorf("%d ConfigMaps have %s=%s, want %d", have, key, value, want)
		}
		return nil
	}
}
