package informer

import (
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// longestDelay, give or take a fifth, keeps a lasting fault under one request
// in 2s even where an attempt takes two, and recovery under 10s.
const longestDelay = 5 * time.Second

// A backoff counts the failures of one outage by cause. A new cause is
// progress, as when a CRD has appeared and its storage is now starting, and so
// gets quick retries of its own.
type backoff map[Cause]int

func (b backoff) next(err error) time.Duration {
	cause := causeOf(err)
	delay := 500 * time.Millisecond
	if cause == NotServed || cause == Unavailable { // often over in a moment
		delay = 100 * time.Millisecond
	}
	delay <<= min(b[cause], 10)
	b[cause]++
	if seconds, ok := apierrors.SuggestsClientDelay(err); ok && !initializing(err) {
		delay = max(delay, time.Duration(seconds)*time.Second)
	}
	delay = min(delay, longestDelay)
	return delay*4/5 + rand.N(delay*2/5)
}
