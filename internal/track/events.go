package track

import (
	"maps"
	"slices"

	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/queue"
)

func (ws *Watches) usersOf(w *watch) []*Parent {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return slices.Collect(maps.Keys(w.users))
}

// crowd is how many parents one event may wake before that counts as a resync.
const crowd = 8

// priorityFor is that of an event which concerns all of a watch's users.
func (ws *Watches) priorityFor(w *watch) queue.Priority {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.key.members || len(w.users) > crowd {
		return queue.Resync
	}
	return queue.Drift
}

func (ws *Watches) tellUsers(w *watch, heard informer.Change) {
	c := change{Change: heard, watch: w, priority: ws.priorityFor(w)}
	for _, p := range inOrder(ws.usersOf(w)) {
		ws.Parents.hear(p, c)
	}
}

func (ws *Watches) tellOwners(w *watch, heard informer.Change) {
	c := change{Change: heard, watch: w, priority: queue.Drift}
	if c.Initial {
		c.priority = queue.Resync
	}
	owners := []string{c.Object.Label(ws.setLabel(w))}
	if c.Old != nil {
		owners = slices.Compact(append(owners, c.Old.Label(ws.setLabel(w))))
	}
	for _, id := range owners {
		if p := ws.Parents.WithID(id); p != nil {
			ws.Parents.hear(p, c)
		} else if ws.isOfStates(w) && c.Type != apiwatch.Deleted {
			ws.lost.note(c.Object.Decode())
		}
	}
}
