package workload

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/cache"
)

// A mirror follows the parents with one watch, so that waiting costs the server next to nothing.
type mirror struct {
	informer cache.Controller
	stop     func()

	mu      sync.Mutex
	parents map[string]generations
}

type generations struct{ own, ready int64 }

// ownGeneration stands for whichever a parent has.
const ownGeneration = -1

func follow(parents dynamic.ResourceInterface) *mirror {
	m := &mirror{parents: map[string]generations{}}
	_, m.informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: &object{},
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
				return parents.List(ctx, opts)
			},
			WatchFuncWithContext: parents.Watch,
		},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: m.set, UpdateFunc: func(_, parent any) { m.set(parent) }, DeleteFunc: m.remove},
	})
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { m.informer.RunWithContext(ctx) })
	m.stop = func() {
		cancel()
		running.Wait()
	}
	return m
}

func (m *mirror) set(parent any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	live := parent.(*object)
	m.parents[live.GetName()] = generations{live.GetGeneration(), readyGeneration(live)}
}

func (m *mirror) remove(parent any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	name, _ := cache.DeletionHandlingObjectToName(parent)
	delete(m.parents, name.Name)
}

// holds is the goal that there are exactly n parents, all ready at a generation.
func (m *mirror) holds(n int, generation int64) step {
	return func(context.Context) error {
		synced := m.informer.HasSynced()
		m.mu.Lock()
		defer m.mu.Unlock()
		ready := 0
		for _, at := range m.parents {
			if at.ready == generation || generation == ownGeneration && at.ready == at.own {
				ready++
			}
		}
		if !synced || ready != n || len(m.parents) != n {
			return fmt.Errorf("%d parents exist and %d are ready, want %d", len(m.parents), ready, n)
		}
		return nil
	}
}

// readyGeneration is zero for an object that is not ready.
func readyGeneration(o *object) int64 {
	value, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	conditions, _ := value.([]any)
	for _, item := range conditions {
		if c, _ := item.(fields); c["type"] == "Ready" && c["status"] == "True" {
			generation, _ := c["observedGeneration"].(int64)
			return generation
		}
	}
	return 0
}
