package bulkhead

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/queue"
)

// leaderGap is how long before a change of leader the last one may have stopped working.
const leaderGap = time.Minute

// A standby keeps a controller's wake-ups until it leads. Each parent then gets a pass,
// and those that have just changed go first, as the last leader may not have seen that.
type standby struct {
	engine *Engine

	mu sync.Mutex
	// wakes is nil once the controller leads.
	wakes map[types.NamespacedName]wakeUp
}

type wakeUp struct {
	priority queue.Priority
	at       time.Time
}

func (w wakeUp) priorityNow() queue.Priority {
	if time.Since(w.at) > leaderGap {
		return queue.Resync
	}
	return w.priority
}

func newStandby(engine *Engine, waits bool) *standby {
	s := &standby{engine: engine}
	if waits {
		s.wakes = map[types.NamespacedName]wakeUp{}
	}
	return s
}

// takes reports whether an event of a parent is the standby's to keep.
func (s *standby) takes(name types.NamespacedName, event informer.Event, priority queue.Priority) bool {
	if !s.note(name, priority) {
		return false
	}
	if event.Type != apiwatch.Deleted {
		s.engine.parents.Expect(applyset.RefOf(event.Object)) // so that its children's events wake it
		return true
	}
	s.engine.Forget(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.wakes, name)
	return true
}

// note reports whether it has kept a wake-up.
func (s *standby) note(name types.NamespacedName, priority queue.Priority) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.wakes != nil && priority >= s.wakes[name].priorityNow() {
		s.wakes[name] = wakeUp{priority, time.Now()}
	}
	return s.wakes != nil
}

func (s *standby) takeOver(enqueue func(types.NamespacedName, queue.Priority)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.SortedFunc(maps.Keys(s.wakes), object.CompareNames) {
		enqueue(name, s.wakes[name].priorityNow())
	}
	s.wakes = nil
}
