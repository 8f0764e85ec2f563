package informer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

// A fault is a target that stays broken for the user until it is mended.
type fault struct {
	target informer.Target
	mend   func()
}

var faultNames = []string{"list-forbidden", "watch-forbidden", "absent", "apiservice", "webhook-refuses", "webhook-hangs"}

func newFault(b *testing.B, plane *controlplane.Plane, user controlplane.User, ns, name string) fault {
	widget := newCustom(plane)
	grant := func(verbs string) { plane.Grant(b, user, "", controlplane.Rule(verbs, widget.group, "*")) }
	f := fault{target: informer.Target{Kind: widget.kind("v1"), Namespace: ns, LabelSelector: "app=web"}}
	if name != "absent" && name != "apiservice" {
		widget.install(b)
		put(b, widget.client("v1", ns), widget.kind("v1"), "a")
	}
	switch name {
	case "list-forbidden":
		f.mend = func() { grant("list,watch") }
		return f
	case "watch-forbidden":
		grant("list")
		f.mend = func() { grant("watch") }
		return f
	case "absent":
		f.mend = func() { widget.install(b) }
	case "apiservice":
		mend := breakGroup(b, plane, widget.group)
		eventually(b, func() error {
			if err := plane.Client().Discovery().RESTClient().Get().AbsPath("/apis", widget.group, "v1").Do(b.Context()).Error(); !apierrors.IsServiceUnavailable(err) {
				return fmt.Errorf("not yet unavailable: %w", err)
			}
			return nil
		})
		f.mend = func() { mend(); widget.install(b) }
	default:
		hook := newWebhook(b)
		hook.set(strings.TrimPrefix(name, "webhook-"))
		widget.install(b, hook.configure)
		hook.awaitUse(b, widget.client("v2", ns))
		f.target.Kind.Version, f.mend = "v2", func() { hook.set("") }
	}
	grant("list,watch")
	return f
}

func fill(b *testing.B, server dynamic.ResourceInterface, count int) {
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range count {
		writers.Go(func() error {
			return apply(server, object{"apiVersion": "v1", "kind": "ConfigMap",
				"metadata": object{"name": fmt.Sprint("c", i), "labels": object{"app": "web"}},
				"data":     object{"config": strings.Repeat("x", 1000)}})
		})
	}
	must(b, writers.Wait())
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

// BenchmarkBesideBrokenKinds takes turns between a registry with one healthy
// kind and a registry that also has 50 broken ones.
func BenchmarkBesideBrokenKinds(b *testing.B) {
	plane := controlplane.Private(b, controlplane.Options{})
	ns, user := plane.Namespace(b), plane.User(b, controlplane.Rule("list,watch", "", "configmaps"))
	server, healthy := admin(plane).Resource(configMaps).Namespace(ns), informer.Target{Kind: configMap, Namespace: ns}
	fill(b, server, 1000)
	var faults []fault
	for i := range 50 {
		faults = append(faults, newFault(b, plane, user, ns, faultNames[i%len(faultNames)]))
	}

	times := map[string][]time.Duration{}
	measure := func(name string, faults []fault, settle bool) {
		registry, stop := start(b, user.Config, informer.Options{})
		defer stop()
		for _, f := range faults {
			follow(b, registry, f.target)
		}
		if settle {
			time.Sleep(time.Second + rand.N(6*time.Second)) // any moment of the retries
		}
		seen, began := make(chan struct{}, 1), time.Now()
		lease, err := registry.Watch(healthy, informer.WatchOptions{OnEvent: func(e informer.Event) {
			if e.Old != nil {
				seen <- struct{}{}
			}
		}})
		must(b, err)
		must(b, lease.WaitHealthy(b.Context()))
		times["sync-"+name] = append(times["sync-"+name], time.Since(began))
		for range 50 {
			began := time.Now()
			patch(b, server, "c0", fmt.Sprintf(`{"data":{"n":%q}}`, controlplane.Unique("n")))
			<-seen
			times["event-"+name] = append(times["event-"+name], time.Since(began))
		}
	}
	for b.Loop() {
		measure("alone", nil, false)
		measure("beside", faults, true)
		measure("together", faults, false)
	}
	for _, what := range []string{"sync", "event"} {
		alone := median(times[what+"-alone"])
		b.ReportMetric(alone, what+"-alone-ms")
		b.ReportMetric(median(times[what+"-beside"])/alone, what+"-beside-x")
		b.ReportMetric(median(times[what+"-together"])/alone, what+"-together-x")
	}
}

// BenchmarkOutage has every fault last a minute, all at the same time.
func BenchmarkOutage(b *testing.B) {
	const outage = time.Minute
	plane := controlplane.Private(b, controlplane.Options{})
	ns, user := plane.Namespace(b), plane.User(b)
	for b.Loop() {
		faults := map[string]fault{}
		for _, name := range faultNames {
			faults[name] = newFault(b, plane, user, ns, name)
		}
		var runs sync.WaitGroup
		for name, f := range faults {
			runs.Go(func() { b.Log(name, timeOutage(b, user.Config, f, outage)) })
		}
		runs.Wait()
	}
}

func timeOutage(b *testing.B, cfg *rest.Config, f fault, outage time.Duration) (report string) {
	cfg, wire := tap(cfg)
	changes, began := make(chan string, 100), time.Now()
	lease, err := run(b, cfg).Watch(f.target, informer.WatchOptions{OnHealth: func(h informer.Health) {
		changes <- fmt.Sprintf("%s (%s) after %.2fs; ", h.State, h.Cause, time.Since(began).Seconds())
	}})
	must(b, err)
	defer lease.Release()
	time.Sleep(outage)
	for len(changes) > 0 {
		report += <-changes
	}
	requests, mended := wire.count(""), time.Now()
	f.mend()
	must(b, lease.WaitHealthy(b.Context()))
	return fmt.Sprintf("%s%d requests in %v; healthy %.1fs after the fix", report, requests, outage, time.Since(mended).Seconds())
}

// BenchmarkCache weighs 5,000 objects and 1,000 watches by name, and compares
// Get with decoding the same JSON as a dynamic client does.
func BenchmarkCache(b *testing.B) {
	plane := controlplane.Private(b, controlplane.Options{})
	ns := plane.Namespace(b)
	fill(b, admin(plane).Resource(configMaps).Namespace(ns), 5000)
	var dials atomic.Int32
	cfg := rest.CopyConfig(plane.Admin.Config)
	cfg.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		dials.Add(1)
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	cfg, wire := tap(cfg)
	registry := run(b, cfg)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc+stats.StackInuse) / (1 << 20)
	}
	watch := func(fieldSelector string) *informer.Lease {
		lease, err := registry.Watch(informer.Target{Kind: configMap, Namespace: ns, FieldSelector: fieldSelector}, informer.WatchOptions{})
		must(b, err)
		return lease
	}

	empty := heap()
	all := watch("")
	must(b, all.WaitHealthy(b.Context()))
	compact := heap()
	list, err := all.List()
	must(b, err)
	data, err := json.Marshal(&list.Items[0])
	must(b, err)
	b.Logf("5,000 objects of %d bytes: %.1f MiB", len(data), compact-empty)

	began := time.Now()
	var leases []*informer.Lease
	for i := range 1000 {
		leases = append(leases, watch(fmt.Sprint("metadata.name=c", i)))
	}
	for _, lease := range leases {
		must(b, lease.WaitHealthy(b.Context()))
	}
	b.Logf("1,000 watches by name: healthy in %.1fs, %.1f MiB, %d requests, %d connections",
		time.Since(began).Seconds(), heap()-compact, wire.count("fieldSelector"), dials.Load())
	for _, lease := range leases {
		lease.Release()
	}

	b.Run("Get", func(b *testing.B) {
		for b.Loop() {
			if _, err := all.Get(ns, "c0"); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("UnmarshalJSON", func(b *testing.B) {
		for b.Loop() {
			if err := new(unstructured.Unstructured).UnmarshalJSON(data); err != nil {
				b.Fatal(err)
			}
		}
	})
}
