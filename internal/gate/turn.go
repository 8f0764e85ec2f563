package gate

import (
	"time"

	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/retry"
)

const (
	// growth is how many more waiters each probe that gets through invites.
	growth = 4
	// mostDetached keeps slow requests from filling the server's seats.
	mostDetached = 64
	// shortPatience is enough for a healthy request, and little to lose on one that hangs.
	shortPatience = 100 * time.Millisecond
	// longestPatience is for a server that is overloaded.
	longestPatience = 5 * time.Second
)

// A Turn is a request that was let through. End it with Passed, Failed, Spent or Left.
type Turn struct {
	line   *line
	ticket Ticket
	probe  bool
	last   error
	began  time.Time
	// othersPace is how long the quickest other kind takes.
	othersPace time.Duration
	// suspect says that others of its kind were slow, and doomed that it probably is too.
	suspect, doomed bool
	stalled, ended  bool
}

// Patience is how long the request is worth waiting for. On a server that is slow for
// every kind that is longer: to go on with other work would only slow it more.
func (t *Turn) Patience(usual time.Duration) time.Duration {
	switch {
	case t.doomed:
		return 0
	case t.suspect:
		return max(shortPatience, min(3*t.othersPace, longestPatience))
	}
	return max(usual, min(8*t.othersPace, longestPatience))
}

// LastFailure is the error of the request's try before, or nil.
func (t *Turn) LastFailure() error { return t.last }

// Stall says that the request is unanswered past its patience. It may race with the turn's end.
func (t *Turn) Stall() {
	l := t.line
	l.gate.mu.Lock()
	defer l.gate.unlock()
	if t.stalled || t.ended {
		return
	}
	t.stalled = true
	t.count(1)
	if !t.probe {
		l.charge(time.Now())
	}
}

func (t *Turn) count(n int) {
	t.line.detached += n
	if !t.suspect && !t.doomed {
		t.line.stalled += n
	}
}

func (t *Turn) end(conclude func(l *line, w *waiter, now time.Time)) {
	l := t.line
	l.gate.mu.Lock()
	defer l.gate.unlock()
	t.ended = true
	if t.stalled {
		t.count(-1)
	}
	conclude(l, l.waiters[t.ticket.place()], time.Now())
}

// Passed says that the server dealt with the request, be it by finding a mistake in it.
func (t *Turn) Passed() {
	t.end(func(l *line, w *waiter, now time.Time) {
		l.pace.note(now.Sub(t.began), now)
		if t.stalled && !t.probe {
			l.refund()
		}
		if t.probe || t.stalled {
			l.probes, l.hung = 0, false
			for range min(growth, l.room()) {
				if w != nil {
					w.lane.probed = -l.gate.nextSerial() // what healed it has probably healed its namespace
				}
				l.invite(anyone)
			}
		}
		if w != nil {
			l.remove(w)
		}
		if soon := now.Add(l.delay()); len(l.waiters) > 0 && t.probe && soon.Before(l.nextProbe) {
			l.probeAt(soon)
		}
	})
}

// Failed puts the request in line. Its error is shown to others, so it must hold no secret.
func (t *Turn) Failed(err error) {
	t.end(func(l *line, _ *waiter, now time.Time) {
		w := l.join(t.ticket, now)
		w.refusal, w.slow, w.floor = Refusal{Cause: err, Own: true}, t.stalled, now.Add(retry.Floor(err))
		if t.probe {
			w.rank = -w.rank
		}
		if w.floor.After(l.nextProbe) {
			l.probeAt(w.floor)
		}
		l.hung = l.hung || t.stalled
		shared := &w.lane.trouble
		switch fault.ReachOf(err) {
		case fault.OneObject:
			return
		case fault.WholeKind:
			w.lane.cause, shared = err, &l.trouble
		}
		shared.cause = err
		if !t.probe && !t.stalled {
			shared.charge(now)
		}
	})
}

// Spent says that the request failed, and that its caller knows when to try again.
func (t *Turn) Spent() {
	t.end(func(l *line, w *waiter, now time.Time) {
		paid := l.trouble
		if w != nil {
			l.remove(w)
		}
		l.trouble = paid
		l.charge(now)
	})
}

// Left says that the request was not sent after all, or was called off.
func (t *Turn) Left() {
	t.end(func(l *line, w *waiter, now time.Time) {
		if w != nil {
			l.join(w.ticket, now)
		}
	})
}
