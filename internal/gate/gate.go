// Package gate is the bulkhead for requests: when those for one kind fail or
// hang, a few probes stand in for all the objects that wait.
//
// An object whose request failed waits in its kind's line, which invites one
// waiter every few seconds, and more with each that gets through. An object with
// something new to send goes at once, unless such first tries keep failing for a
// cause that is not their own. So a healthy object lands beside those that hang.
package gate

import (
	"slices"
	"sync"
	"time"

	"github.com/bulkhead/bulkhead/internal/object"
)

// A Ticket names a request.
type Ticket struct {
	// Verb tells apart the requests for one kind that fail independently.
	Verb          string
	Owner, Object object.Ref
	// Attempt changes when there is something new to send.
	Attempt string
}

// A Refusal says why a request must wait.
type Refusal struct {
	// Cause is the failure of the request's last try or, unless Own, of another
	// object's. It is nil if the others have merely not been answered yet.
	Cause error
	Own   bool
	// Far says that the other object is in another namespace.
	Far bool
}

// Gate is safe for concurrent use. The zero value is ready.
type Gate struct {
	mu     sync.Mutex
	wake   func(owner object.Ref)
	lines  map[lineKey]*line
	owners map[object.Ref][]*waiter
	woken  []object.Ref // to be woken once the lock is free
	serial int
}

// OnInvite sets whom to tell that an owner's request may go. With nobody to
// tell, invitations wait until the owner asks again.
func (g *Gate) OnInvite(wake func(owner object.Ref)) {
	g.mu.Lock()
	defer g.unlock()
	g.wake = wake
}

func (g *Gate) unlock() {
	woken, wake := g.woken, g.wake
	g.woken = nil
	g.mu.Unlock()
	for i := 0; wake != nil && i < len(woken); i++ {
		wake(woken[i])
	}
}

// Check returns why a request may not go now, and keeps its place. It is nil if it may.
func (g *Gate) Check(t Ticket) *Refusal {
	g.mu.Lock()
	defer g.unlock()
	return g.lineOf(t).check(t, time.Now())
}

// Enter is Check for a request that will be sent at once. Its turn must be ended.
func (g *Gate) Enter(t Ticket) (*Turn, *Refusal) {
	g.mu.Lock()
	defer g.unlock()
	l := g.lineOf(t)
	if refusal := l.check(t, time.Now()); refusal != nil {
		return nil, refusal
	}
	turn := &Turn{line: l, ticket: t, suspect: l.isSlow(), began: time.Now(), othersPace: g.paceBeside(l, time.Now())}
	if w := l.waiters[t.place()]; w != nil {
		w.sending, turn.probe = true, w.invited
		turn.doomed = w.invited && w.slow
		if w.refusal.Own && w.ticket.Attempt == t.Attempt {
			turn.last = w.refusal.Cause
		}
	}
	return turn, nil
}

// Sweep drops an owner's waiters that have not asked since the last sweep, and
// returns when the owner should ask again for the others, or zero.
func (g *Gate) Sweep(owner object.Ref) (next time.Time) {
	g.mu.Lock()
	defer g.unlock()
	for _, w := range slices.Clone(g.owners[owner]) {
		if !w.asked && !w.sending {
			w.line.remove(w)
		}
		w.asked = false
	}
	now := time.Now()
	for _, w := range g.owners[owner] {
		if due := w.due(now); !w.sending && (next.IsZero() || due.Before(next)) {
			next = due
		}
	}
	return next
}

// Forget drops all of an owner's waiters.
func (g *Gate) Forget(owner object.Ref) {
	g.mu.Lock()
	defer g.unlock()
	for _, w := range slices.Clone(g.owners[owner]) {
		w.line.remove(w)
	}
}

func (g *Gate) lineOf(t Ticket) *line {
	if g.lines == nil {
		g.lines, g.owners = map[lineKey]*line{}, map[object.Ref][]*waiter{}
	}
	key := lineKey{t.Object.GroupKind(), t.Verb}
	if g.lines[key] == nil {
		g.lines[key] = &line{gate: g, key: key, waiters: map[place]*waiter{}, lanes: map[string]*lane{}}
	}
	return g.lines[key]
}

func (g *Gate) nextSerial() int {
	g.serial++
	return g.serial
}
