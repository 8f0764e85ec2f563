package story

import (
	"fmt"
	"net/http"
	"path"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
)

// deleteFleet makes many parents, and deletes them while no controller runs.
func (w *World) deleteFleet() (g *graph.Graph, names []string) {
	w.Varies = true
	for i := range fleetSize {
		names = append(names, fmt.Sprintf("p%03d", i))
	}
	g = w.Start(w.Parse(installs))
	w.setMany(len(names), "{v: one}")
	for _, name := range names {
		w.Until(w.Ready(name))
	}
	w.Stop()

	w.T.Log("One child has lost the label by which the cache finds it.")
	w.Patch("ConfigMap p030", "{metadata: {labels: {bulkhead/manager: null}}}")
	for _, name := range names {
		w.Delete("App " + name)
	}
	w.ResetRequests()
	return g, names
}

func (w *World) fleetGoesWithFewLists(names []string) {
	w.T.Helper()
	for _, name := range names {
		w.Until(w.Gone("App "+name), w.Gone("ConfigMap "+name))
	}
	w.Now(Holds(w.Sent("list configmaps") < len(names)/2, "%d teardowns took %d lists", len(names), w.Sent("list configmaps")))
}

func TestManyTeardownsShareTheirLists(t *testing.T) {
	Run(t, func(w *World) {
		g, names := w.deleteFleet()
		w.RunWith(g, bulkhead.Options{}, 1)
		w.fleetGoesWithFewLists(names)
	})
}

func TestTeardownsThatWaitedForACacheShareTheirLists(t *testing.T) {
	Run(t, func(w *World) {
		g, names := w.deleteFleet()
		var wasSlow atomic.Bool
		w.Intercept(func(r *http.Request) *http.Response {
			if path.Base(r.URL.Path) == "configmaps" && !wasSlow.Swap(true) {
				time.Sleep(time.Second)
			}
			return nil
		})
		w.RunWith(g, bulkhead.Options{}, 1)
		w.fleetGoesWithFewLists(names)
		w.Now(Holds(wasSlow.Load(), "no cache was slow"))
	})
}

// noticeFleet runs an engine whose passes are the test's to call.
func (w *World) noticeFleet(g *graph.Graph, names []string) {
	w.Stop = Background(w.T, w.NewEngine(g, bulkhead.Options{}).Start)
	for _, name := range names {
		w.Engine.Notice(w.Get("App " + name))
	}
	w.Still()
}

func (w *World) isTornDown(name string) Check {
	return func() error { return Holds(w.Pass(name).TornDown, "%s is not torn down", name)() }
}

func TestTeardownsThatWaitedForAChildShareTheirLists(t *testing.T) {
	InMemory(t, func(w *World) {
		g, names := w.deleteFleet()
		w.noticeFleet(g, names)
		for _, name := range names {
			w.Patch("ConfigMap "+name, "{metadata: {finalizers: [example.com/hold]}}")
			w.Until(func() error {
				w.Pass(name)
				return w.going("ConfigMap " + name)()
			})
		}
		for _, name := range names {
			w.Patch("ConfigMap "+name, "{metadata: {finalizers: null}}")
		}
		w.Still()
		w.ResetRequests()
		for _, name := range names {
			w.Until(w.isTornDown(name))
		}
		w.fleetGoesWithFewLists(names)
	})
}

func TestTeardownsShareTheirListsInAnyOrder(t *testing.T) {
	InMemory(t, func(w *World) {
		g, names := w.deleteFleet()
		w.noticeFleet(g, names)
		for _, name := range slices.Backward(names) {
			w.Until(w.isTornDown(name))
		}
		w.fleetGoesWithFewLists(names)
	})
}
