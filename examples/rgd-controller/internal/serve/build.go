package serve

import (
	"cmp"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
)

// The server publishes a CRD's schema a while after the CRD changes, and tells
// no one when. It usually takes under publishTime; a definition that is invalid
// or partly unchecked looks again for as long as slowPublishTime.
const (
	publishTime     = 2 * time.Second
	slowPublishTime = 30 * time.Second
)

// A build is the compilation of one generation of a definition.
type build struct {
	uid        types.UID
	generation int64

	compiled *definition.Compiled
	lookups  definition.Lookups
	err      error

	started, failingSince time.Time
	retry                 time.Time // set if a look-up failed
}

func (k *kind) compileDefinition(ctx context.Context, d *unstructured.Unstructured) (*definition.Compiled, error) {
	return k.compile(ctx, &k.claims[d.GetUID()].build, d.GetUID(), d.GetGeneration(), func() (definition.Spec, error) { return definition.SpecOf(d) })
}

// compile brings a build up to date with a spec, and with the schemas that it uses.
func (k *kind) compile(ctx context.Context, b *build, uid types.UID, generation int64, read func() (definition.Spec, error)) (*definition.Compiled, error) {
	if expiry := k.expiry(b); b.uid != uid || b.generation != generation || !expiry.IsZero() && !time.Now().Before(expiry) {
		next := build{uid: uid, generation: generation, started: time.Now()}
		var spec definition.Spec
		spec, next.err = read()
		if next.err == nil {
			next.compiled, next.lookups, next.err = definition.Compile(ctx, spec, k.schemas)
		}
		if next.lookups.Failed {
			next.failingSince = cmp.Or(b.failingSince, time.Now())
			next.retry = time.Now().Add(backoff(next.failingSince, 30*time.Second))
		}
		*b = next
	}
	if expiry := k.expiry(b); !expiry.IsZero() {
		k.recheckAt(expiry)
	}
	return b.compiled, b.err
}

// expiry is when to compile again because a schema may have changed. Zero is never.
func (k *kind) expiry(b *build) time.Time {
	changed := k.lastChange(b.lookups.Groups)
	age := b.started.Sub(changed)
	switch flawed := b.err != nil || len(b.lookups.Unchecked) > 0; {
	case changed.IsZero():
	case flawed && age < slowPublishTime:
		return changed.Add(max(2*age, age+time.Second, 0))
	case age < publishTime:
		return changed.Add(publishTime)
	}
	return b.retry
}
