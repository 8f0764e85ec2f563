package informer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/internal/rawjson"
)

// mostNoise is how many changes to other objects one watch may bring for each name that it serves.
const mostNoise = 100

var errNotWorthIt = errors.New("watches of single names are cheaper")

// A bell is one watch of a kind's metadata, which tells many watchers when their object has changed.
// It lists nothing and stores nothing. If it does not work, each of them watches for itself.
type bell struct {
	pools  *pools
	pool   *pool
	source *source
	ctx    context.Context
	cancel context.CancelFunc

	opened, ended chan struct{}
	// outage is why it ended, if that would have ended any watch.
	outage  error
	refused bool

	ears map[key][]*ear // guarded by the pools' mutex
}

type ear struct {
	bell *bell
	key  key
	rung chan struct{}
}

func newBell(r *Registry, p *pool, resource schema.GroupVersionResource, namespace string) *bell {
	b := &bell{pools: &r.pools, pool: p, opened: make(chan struct{}), ended: make(chan struct{}), ears: map[key][]*ear{}}
	b.ctx, b.cancel = context.WithCancel(r.tasks.ctx)
	target := Target{Resource: resource, Namespace: namespace, MetadataOnly: true}
	b.source = &source{watcher: newWatcher(r, target, WatchOptions{}), resource: resource, slow: func(error) { b.cancel() }}
	return b
}

// addEar needs the pools' mutex.
func (b *bell) addEar(k key) *ear {
	e := &ear{b, k, make(chan struct{}, 1)}
	b.ears[k] = append(b.ears[k], e)
	return e
}

func (e *ear) leave() {
	b := e.bell
	b.pools.mu.Lock()
	defer b.pools.mu.Unlock()
	b.ears[e.key] = slices.DeleteFunc(b.ears[e.key], func(other *ear) bool { return other == e })
	if len(b.ears[e.key]) == 0 {
		delete(b.ears, e.key)
	}
	if len(b.ears) == 0 {
		b.retire()
	}
}

// retire needs the pools' mutex.
func (b *bell) retire() {
	b.cancel()
	if namespace := b.source.watcher.target.Namespace; b.pool.bells[namespace] == b {
		delete(b.pool.bells, namespace)
	}
}

// open starts from the version that a list of the first member's name gives.
func (b *bell) open(ctx context.Context, first *source) {
	ctx, cancel := context.WithTimeout(ctx, first.watcher.registry.opts.Timeout)
	defer cancel()
	list, err := first.list(ctx, false)
	if err != nil || !first.watcher.registry.tasks.spawn(func() { b.end(b.run(list.version)) }) {
		b.end(nil) // which is no fault of the bell's
	}
}

// await reports whether the bell works.
func (b *bell) await(ctx context.Context) bool {
	select {
	case <-b.opened:
		return true
	case <-b.ended:
	case <-ctx.Done():
	}
	return false
}

func (b *bell) run(version string) error {
	for isFirst := true; ; isFirst = false {
		stream, err := b.source.watch(b.ctx, version)
		if err != nil {
			return err
		}
		if isFirst {
			close(b.opened)
		}
		began, noise := time.Now(), 0
		err = readEvents(stream, func(kind watch.EventType, text rawjson.Text) error {
			metadata := text.Field("metadata")
			version = metadata.Field("resourceVersion").String()
			if kind == watch.Bookmark {
				return nil
			}
			return b.ring(key{metadata.Field("namespace").String(), metadata.Field("name").String()}, &noise)
		})
		stream.close()
		if b.ctx.Err() == nil && time.Since(began) < lasting && (isFirst || err == nil) {
			return errNotWorthIt
		} else if err != nil {
			return fmt.Errorf("watch: %w", err)
		}
	}
}

func (b *bell) ring(k key, noise *int) error {
	b.pools.mu.Lock()
	defer b.pools.mu.Unlock()
	for _, e := range b.ears[k] {
		notify(e.rung)
	}
	if len(b.ears[k]) == 0 {
		*noise++
	}
	if *noise > mostNoise*max(len(b.ears), mostAlone) {
		return errNotWorthIt
	}
	return nil
}

func (b *bell) end(err error) {
	b.pools.mu.Lock()
	defer b.pools.mu.Unlock()
	switch {
	case err == nil, expired(err), len(b.ears) == 0:
	case causeOf(err) != Unavailable, errors.Is(err, errNotWorthIt), b.ctx.Err() != nil: // the last is a server that did not answer
		b.refused, b.pool.refused[b.source.watcher.target.Namespace] = true, time.Now()
	default:
		b.outage = err
	}
	b.retire()
	close(b.ended)
}
