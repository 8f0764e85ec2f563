package applyset

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
)

const (
	// patience is how long a pass waits for one answer before it goes on without.
	patience = time.Second
	// lonePatience is for the only parent, which keeps no other waiting.
	lonePatience = 5 * time.Second
)

// Start lets slow requests outlive their pass, so that a kind whose writes hang
// holds up neither the caller nor the other children. Such an object is Pending.
// Wake, which must be quick, is called when a parent needs another pass: the
// answer has come, or it is its turn to try again.
//
// Start returns when ctx has ended, and those requests with it.
func (a *Applier) Start(ctx context.Context, wake func(parent Ref)) error {
	s := &session{ctx: ctx, wake: wake}
	if !a.background.replace(nil, s) {
		return errors.New("applyset: the Applier is running already")
	}
	a.cluster.breaker.OnProbe(wake)
	<-ctx.Done()
	a.cluster.breaker.OnProbe(nil)
	a.background.replace(s, nil)
	s.requests.Wait()
	return nil
}

// A session is one call of Start.
type session struct {
	ctx      context.Context
	wake     func(parent Ref)
	requests sync.WaitGroup
}

// background has the session that runs, if one does.
type background struct {
	mu      sync.Mutex
	running *session
}

func (b *background) replace(old, next *session) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running != old {
		return false
	}
	b.running = next
	return true
}

// wake tells the session that runs, if one does.
func (b *background) wake(parent Ref) {
	b.mu.Lock()
	s := b.running
	b.mu.Unlock()
	if s != nil {
		s.wake(parent)
	}
}

// join returns nil unless Start runs. Else the caller must call requests.Done.
func (b *background) join() *session {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.running != nil {
		b.running.requests.Add(1)
	}
	return b.running
}

// inFlightRequests are a set's requests that have outlived their pass. The zero value has none.
type inFlightRequests struct {
	mu    sync.Mutex
	byKey map[decide.Key]*inFlight
	// answers are those that no result has reported yet, or nil. They wait here because a pass may end without a result.
	answers *report
}

// An inFlight is a task that may outlive its pass. It is guarded by the mutex of inFlightRequests.
type inFlight struct {
	key  decide.Key
	node string
	// last is the failure of the try before, to be reported meanwhile.
	last error

	detached, answered bool
	verdict            decide.Verdict
}

// detach reports whether a request goes on without its pass. It does not if it has just been answered.
func (f *inFlightRequests) detach(r *inFlight) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.answered {
		return false
	}
	if f.byKey == nil {
		f.byKey = map[decide.Key]*inFlight{}
	}
	r.detached = true
	f.byKey[r.key] = r
	return true
}

// end reports whether the request's pass has gone on without it.
func (f *inFlightRequests) end(r *inFlight, verdict decide.Verdict) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	r.answered = true
	r.verdict = verdict
	return r.detached
}

func (f *inFlightRequests) has(key decide.Key) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byKey[key] != nil
}

// collect returns the requests that are under way, with their last failure, and sets the others aside for takeAnswers.
// A pass calls it before it reads, so that it sees what a request did or else treats it as under way.
func (f *inFlightRequests) collect() (underWay map[decide.Key]error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	underWay = map[decide.Key]error{}
	for _, key := range slices.SortedFunc(maps.Keys(f.byKey), decide.Key.Compare) {
		if r := f.byKey[key]; r.answered {
			f.answers = cmp.Or(f.answers, &report{})
			f.answers.add(key.Subject(), r.node, r.verdict)
			delete(f.byKey, key)
		} else {
			underWay[key] = r.last
		}
	}
	if len(f.byKey) == 0 {
		f.byKey = nil
	}
	return underWay
}

// takeAnswers returns what has been collected since it was last called.
func (f *inFlightRequests) takeAnswers() (answers Result) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answers != nil {
		answers = f.answers.Result
		f.answers = nil
	}
	return answers
}
