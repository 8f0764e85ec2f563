package explore

import (
	"fmt"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest/internal/tap"
)

// scope is what a lasting mishap afflicts: a verb on a resource, or on a path.
type scope struct {
	mishap   mishap
	verb     string
	resource schema.GroupResource
}

type affliction struct {
	until time.Time
	// revision is where a stale cache stands.
	revision int64
}

func (x *exchange) scope(m mishap) scope {
	if !x.call.IsResourceRequest {
		return scope{mishap: m, verb: x.what}
	}
	return scope{m, x.call.Verb, x.call.GroupResource()}
}

// cast starts a spell. The caller holds mu.
func (r *run) cast(s scope) {
	r.spells[s] = affliction{until: time.Now().Add(spell)}
	r.stir(spell)
}

func (x *exchange) afflict() {
	for _, m := range []mishap{outage, forbidden} {
		if x.has(m) {
			x.cast(x.scope(m))
		}
	}
}

// outwaitsLag is how long to hold a request that goes round in circles while a
// cache lags, as one does that conflicts until the cache has caught up.
// Real time would end that by itself, but fake time stands still for it.
func (x *exchange) outwaitsLag() (wait time.Duration) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for s, a := range x.spells {
		if s.mishap == lagging && x.repeats[x.what] > 10 {
			wait = max(wait, time.Until(a.until))
		}
	}
	return wait
}

// refusal is the error that the request gets in place of the server's answer, or nil.
func (x *exchange) refusal() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	switch now := time.Now(); {
	case x.has(timedOut):
		return apierrors.NewTimeoutError("request did not complete within the allotted timeout", 0)
	case x.has(throttled) && !x.call.IsResourceRequest:
		return apierrors.NewTooManyRequests("Too many requests, please try again later.", 0)
	case x.has(throttled):
		return tap.Failure(x.call, http.StatusTooManyRequests)
	case x.has(failed):
		return tap.Failure(x.call, http.StatusInternalServerError)
	case now.Before(x.spells[x.scope(forbidden)].until):
		return tap.Failure(x.call, http.StatusForbidden)
	case now.Before(x.spells[x.scope(outage)].until):
		// Real errors name a port, so one that is copied to a status is a change each time.
		return apierrors.NewInternalError(fmt.Errorf("read tcp 192.0.2.1:%d->192.0.2.2:2379: read: connection reset by peer", 32768+x.requests%28000))
	}
	return nil
}
