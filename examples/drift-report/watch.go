package main

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/manifest"
)

// watch prints each report when it changes, until ctx ends. It watches each
// kind in each namespace apart, which namespaced rights are enough for.
func (c *checker) watch(ctx context.Context, docs []manifest.Document, out *printer) error {
	groups := map[informer.Target][]int{}
	for i, doc := range docs {
		if doc.Err != nil {
			out.print(i, newReport(doc))
			continue
		}
		out.expect(i)
		target := informer.Target{Kind: doc.Object.GroupVersionKind(), Namespace: cmp.Or(doc.Object.GetNamespace(), c.namespace)}
		groups[target] = append(groups[target], i)
	}
	if len(groups) == 0 {
		return nil
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	for target, indexes := range groups {
		wg.Go(func() { c.follow(ctx, target, docs, indexes, out) })
	}
	return c.registry.Start(ctx)
}

func (c *checker) follow(ctx context.Context, target informer.Target, docs []manifest.Document, indexes []int, out *printer) {
	names := map[string]bool{}
	for _, i := range indexes {
		names[docs[i].Object.GetName()] = true
	}
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	lease, err := c.registry.Watch(target, informer.WatchOptions{
		OnHealth: func(informer.Health) { wake() },
		OnEvent: func(event informer.Event) {
			if names[event.Object.GetName()] {
				wake()
			}
		},
	})
	if err != nil {
		for _, i := range indexes {
			out.print(i, newReport(docs[i]).failed(err))
		}
		return
	}
	defer lease.Release()

	for {
		select {
		case <-ctx.Done():
			return
		case <-woken:
		}
		if passing(lease.Health()) {
			continue
		}
		k := c.lookUp(ctx, target.Kind)
		if k.err != nil && lease.Health().State == informer.Healthy {
			time.AfterFunc(schemaLag, wake) // no event will tell that discovery is back
		}
		for _, i := range indexes {
			r := c.check(docs[i], k, lease.Get)
			var unread *informer.UnknownError
			if ctx.Err() == nil && (!errors.As(r.err, &unread) || !passing(unread.Health)) {
				out.print(i, r)
			}
		}
	}
}

// passing reports whether a watch will be healthy or failing within seconds.
func passing(health informer.Health) bool {
	return health.State == informer.Syncing || health.State == informer.Stale
}
