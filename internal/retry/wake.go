package retry

import "time"

// A Wake gathers the reasons for another pass. The zero value has none: all is
// done, or a watch or an edit will tell when there is more to do.
type Wake struct {
	// At is the earliest time that something is due.
	At time.Time
	// Failed says that something went wrong which keeps no time of its own.
	Failed bool
	// Floor is the longest that the server asked those to wait.
	Floor time.Duration
}

// At is a wake-up at a time.
func At(t time.Time) Wake { return Wake{At: t} }

// Failure is a wake-up after the back-off of the whole pass.
func Failure(err error) Wake { return Wake{Failed: true, Floor: Floor(err)} }

// And returns a wake-up that serves both.
func (w Wake) And(other Wake) Wake {
	if w.At.IsZero() || !other.At.IsZero() && other.At.Before(w.At) {
		w.At = other.At
	}
	return Wake{w.At, w.Failed || other.Failed, max(w.Floor, other.Floor)}
}

// Next returns the wait until the next pass, or zero for none, and the back-off to keep for it.
func (w Wake) Next(b Backoff, p Policy, key string, now time.Time) (time.Duration, Backoff) {
	if w.Failed {
		b = b.After(p, key, w.Floor, now)
		w = w.And(At(b.Until))
	} else {
		b = Backoff{}
	}
	if w.At.IsZero() {
		return 0, b
	}
	return max(w.At.Sub(now), time.Millisecond), b
}
