package gate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

const (
	// First tries may fail burst times at once, and then once in each interval.
	burst    = 8
	interval = 2 * time.Second
	// longestWait is when a waiter asks again even though nobody has invited it.
	longestWait = time.Minute
	// mostScouts is how many requests may hang so that those which were never sent get their try.
	mostScouts = 24
)

type lineKey struct {
	kind schema.GroupKind
	verb string
}

// A line is those who wait to send one verb for one kind.
type line struct {
	gate    *Gate
	key     lineKey
	waiters map[place]*waiter
	lanes   map[string]*lane
	trouble
	pace pace

	probes    int // since the last that got through
	nextProbe time.Time
	timer     *time.Timer
	stalled   int  // requests that are unanswered past the usual patience
	detached  int  // requests that are unanswered past any patience
	hung      bool // the last slow request failed
}

// A lane is a line's waiters in one namespace. Lanes take turns, since many causes stop at a namespace.
type lane struct {
	trouble
	size   int
	probed int // lowest first
}

// trouble is the first tries that failed for a cause which reaches a whole line or lane.
type trouble struct {
	cause error
	// paid is when they are forgiven: a leaky bucket.
	paid time.Time
}

func (t *trouble) charge(now time.Time) {
	t.paid = now.Add(min(max(t.paid.Sub(now), 0)+interval, (burst+1)*interval))
}

func (t *trouble) refund() { t.paid = t.paid.Add(-interval) }

func (t *trouble) blocks(now time.Time) bool { return t.paid.Sub(now) > (burst-1)*interval }

type place struct{ owner, object object.Ref }

func (t Ticket) place() place { return place{t.Owner, t.Object} }

type waiter struct {
	line    *line
	lane    *lane
	ticket  Ticket
	refusal Refusal
	rank    int       // in its lane, lowest first
	floor   time.Time // as the server asked
	slow    bool      // its request will probably hang

	invited, sending bool
	asked            bool // since the last sweep
}

func (l *line) isSlow() bool { return l.stalled > 0 || l.hung }

func (l *line) check(t Ticket, now time.Time) *Refusal {
	l.advance(now)
	w := l.waiters[t.place()]
	if w != nil {
		if now.Before(w.floor) || !w.invited && w.ticket.Attempt == t.Attempt {
			w.asked = true
			return new(w.refusal)
		}
		if w.invited {
			w.asked = false // so that an invitation which goes unused lapses, and does not wake its owner for ever
			return nil
		}
	}
	near := l.lanes[t.Object.Namespace]
	if l.detached < mostDetached && !l.blocks(now) && (near == nil || !near.blocks(now)) {
		return nil
	}
	w = l.join(t, now)
	w.refusal, w.slow = Refusal{Cause: w.lane.cause}, l.isSlow()
	if w.lane.cause == nil {
		w.refusal = Refusal{Cause: l.cause, Far: true}
	}
	return new(w.refusal)
}

// join puts a request at the head of the line: the newest is the likeliest to be healthy.
func (l *line) join(t Ticket, now time.Time) *waiter {
	w := l.waiters[t.place()]
	if w == nil {
		if l.lanes[t.Object.Namespace] == nil {
			l.lanes[t.Object.Namespace] = &lane{}
		}
		w = &waiter{line: l, lane: l.lanes[t.Object.Namespace]}
		w.lane.size++
		l.waiters[t.place()] = w
		l.gate.owners[t.Owner] = append(l.gate.owners[t.Owner], w)
	}
	w.ticket, w.rank, w.asked, w.invited, w.sending = t, -l.gate.nextSerial(), true, false, false
	if !l.nextProbe.After(now) {
		l.probeAt(now.Add(l.delay()))
	}
	return w
}

func (l *line) remove(w *waiter) {
	g, owner := l.gate, w.ticket.Owner
	delete(l.waiters, w.ticket.place())
	g.owners[owner] = slices.DeleteFunc(g.owners[owner], func(other *waiter) bool { return other == w })
	if len(g.owners[owner]) == 0 {
		delete(g.owners, owner)
	}
	w.lane.size--
	if w.lane.size == 0 {
		delete(l.lanes, w.ticket.Object.Namespace)
	}
	if len(l.waiters) == 0 && l.detached == 0 {
		l.trouble, l.probes, l.nextProbe, l.hung = trouble{}, 0, time.Time{}, false
	}
}

func (l *line) delay() time.Duration { return retry.Probe.Delay(l.probes+1, l.key.kind.String()) }

// advance invites the next probe if it is due.
func (l *line) advance(now time.Time) {
	if now.Before(l.nextProbe) || !l.invite(anyone) {
		return
	}
	l.probes++
	l.probeAt(now.Add(l.delay()))
	// Nothing but its own try tells a healthy object from those that hang.
	for n := l.detached + 1; l.isSlow() && n < mostScouts; n++ {
		if !l.invite(untried) {
			return
		}
	}
}

// room is how many more may be invited. Those who have not come yet will all come.
func (l *line) room() int {
	room := mostDetached - l.detached
	for _, w := range l.waiters {
		if w.invited && !w.sending {
			room--
		}
	}
	return room
}

func anyone(*waiter) bool    { return true }
func untried(w *waiter) bool { return !w.refusal.Own }

func (l *line) probeAt(when time.Time) {
	l.nextProbe = when
	if l.timer != nil {
		l.timer.Stop()
	}
	if l.gate.wake != nil {
		l.timer = time.AfterFunc(time.Until(when), func() {
			l.gate.mu.Lock()
			defer l.gate.unlock()
			l.advance(time.Now())
		})
	}
}

// invite lets the first waiter go, and reports whether there was one.
func (l *line) invite(among func(*waiter) bool) bool {
	var first *waiter
	for _, w := range l.waiters {
		if !w.invited && !w.sending && among(w) && (first == nil || cmp.Or(w.lane.probed-first.lane.probed, w.rank-first.rank) < 0) {
			first = w
		}
	}
	if first == nil {
		return false
	}
	first.invited, first.lane.probed = true, l.gate.nextSerial()
	l.gate.woken = append(l.gate.woken, first.ticket.Owner)
	return true
}

// due is when a waiter's owner should ask again. The more owners wait, the more it can count on being invited.
func (w *waiter) due(now time.Time) time.Time {
	due := now
	if !w.invited {
		due = w.line.nextProbe.Add(min(time.Duration(len(w.line.gate.owners)-1)*retry.Probe.Longest, longestWait))
	}
	if due.Before(w.floor) {
		return w.floor
	}
	return due
}
