package story

import (
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
)

const (
	fleetSize = 60
	passTime  = time.Second
)

func pageGraph(revision string) string {
	return `resources: [{id: page, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"},
		data: {text: "${schema.spec.text}", revision: ` + revision + `}}}]`
}

func (w *World) startFleet() {
	w.Run(pageGraph("one"))
	for i := range fleetSize {
		w.SetApp(fmt.Sprintf("p%02d", i), `{text: first}`)
	}
	w.Still()
}

func (w *World) pagesHave(revision string) Check {
	return func() error {
		behind := slices.DeleteFunc(w.List("ConfigMap"), func(page *unstructured.Unstructured) bool {
			have, _, _ := unstructured.NestedString(page.Object, "data", "revision")
			return have == revision
		})
		return Holds(len(behind) == 0, "%d pages are behind", len(behind))()
	}
}

func TestEditsDeletionsAndDriftGoBeforeAResync(t *testing.T) {
	slow := bulkhead.Options{Observer: bulkhead.Observer{OnPass: func(context.Context, *unstructured.Unstructured, *bulkhead.Result) { time.Sleep(passTime) }}}
	for name, sweep := range map[string]func(*World){
		"after a start": func(w *World) { w.RunWith(w.Compile(w.Parse(pageGraph("two"))), slow, 1) },
		"after a new graph": func(w *World) {
			w.RunWith(w.Compile(w.Parse(pageGraph("one"))), slow, 1)
			time.Sleep(3 * fleetSize * passTime)
			w.Engine.SetGraph(w.Compile(w.Parse(pageGraph("two"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			InMemory(t, func(w *World) {
				w.Varies = true // it ends while the resync is under way
				w.startFleet()
				sweep(w)
				time.Sleep(5 * passTime)
				for i := range 3 {
					edited, deleted := fmt.Sprint("p5", i), fmt.Sprint("p4", i)
					w.SetApp(edited, `{text: second}`)
					w.Within(3*passTime, w.Has("ConfigMap "+edited, "data.text", "second"))
					w.Delete("App " + deleted)
					w.Within(3*passTime, w.Gone("App "+deleted))
					w.Patch("ConfigMap "+edited, `{data: {text: drifted}}`)
					w.Within(4*passTime, w.Has("ConfigMap "+edited, "data.text", "second"))
				}
				w.Now(Holds(w.pagesHave("two")() != nil, "the sweep has ended, so nothing went before it"))

				for i := range 8 * fleetSize { // twice as many edits as the one worker can do
					w.SetApp(fmt.Sprint("p5", i%3), fmt.Sprintf(`{text: t%d}`, i))
					time.Sleep(passTime / 2)
				}
				w.Now(w.pagesHave("two"))
			})
		})
	}
}

func TestAnEditWhileTheControllerWasDownGoesFirst(t *testing.T) {
	InMemory(t, func(w *World) {
		w.startFleet()
		w.Stop()
		w.SetApp("p59", `{text: second}`)
		slow := func(context.Context, *unstructured.Unstructured, *bulkhead.Result) { time.Sleep(passTime) }
		w.RunWith(w.Compile(w.Parse(pageGraph("one"))), bulkhead.Options{Observer: bulkhead.Observer{OnPass: slow}}, 1)
		w.Within(4*passTime, w.Has("ConfigMap p59", "data.text", "second"))
	})
}

// fillSlowly has the next engine get one object of a resource each second, until its flag is set.
func (w *World) fillSlowly(isFilled map[string]*atomic.Bool) {
	w.Intercept(func(r *http.Request) *http.Response {
		query := r.URL.Query()
		filled := isFilled[path.Base(r.URL.Path)]
		if filled == nil || query.Get("limit") != "1000" {
			return nil
		}
		if query.Has("continue") && !filled.Load() {
			time.Sleep(time.Second)
		}
		if !filled.Load() {
			r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "limit=1000", "limit=1", 1)
		}
		return nil
	})
}

func TestAnEditDoesNotWaitForALargeCache(t *testing.T) {
	Run(t, func(w *World) {
		w.startFleet()
		w.Until(w.Ready("p59"))
		var filled atomic.Bool
		w.fillSlowly(map[string]*atomic.Bool{"configmaps": &filled})
		w.Stop()
		w.Patch("ConfigMap p00", `{data: {text: drifted}}`)
		w.Run(pageGraph("one"))
		time.Sleep(12 * time.Second) // past the time that a small cache gets
		w.ResetRequests()
		w.SetApp("p59", `{text: second}`)
		w.Delete("App p58")
		w.Until(w.Has("ConfigMap p59", "data.text", "second"), w.Gone("App p58"), w.Gone("ConfigMap p58"))
		w.Now(Holds(w.Engine.Health()[0].Listed > 0, "the cache is full already"), w.Has("ConfigMap p00", "data.text", "drifted"),
			Holds(w.Sent("get ") < 10, "others read the server too:\n%s", w.Requests()))
		filled.Store(true)
		w.Until(w.Ready("p59"), w.Has("ConfigMap p00", "data.text", "first"))
	})
}

func TestAnEditThatHasLandedIsNotRepeatedAsEachCacheFills(t *testing.T) {
	InMemory(t, func(w *World) {
		w.Varies = true
		account := graph.Template("account", `{apiVersion: v1, kind: ServiceAccount, metadata: {name: "${schema.metadata.name}"}}`)
		g := w.Start(w.Parse(pageGraph("one")), account)
		for i := range fleetSize {
			w.SetApp(fmt.Sprintf("p%02d", i), `{text: first}`)
		}
		w.Still()
		var pages, accounts atomic.Bool
		w.fillSlowly(map[string]*atomic.Bool{"configmaps": &pages, "serviceaccounts": &accounts})
		w.RunWith(g, bulkhead.Options{}, 0)
		time.Sleep(12 * time.Second)
		w.ResetRequests()
		w.SetApp("p59", `{text: second}`)
		time.Sleep(time.Second)
		w.Now(w.Has("ConfigMap p59", "data.text", "second"))
		w.Now(Holds(w.Sent("get ", "configmaps") == 1, "the echo of its write has had it read its children again:\n%s", w.Requests()))

		w.ResetRequests()
		accounts.Store(true)
		time.Sleep(3 * time.Second)
		w.Now(Holds(w.Sent("list ", "serviceaccounts") > 0 && w.Sent("get ") == 0, "it has read its children again:\n%s", w.Requests()))
		pages.Store(true)
		w.Within(3*time.Second, w.Ready("p59"))
	})
}

type request struct{ types.NamespacedName }

// addOpts and priorityQueue have the shape of controller-runtime's.
type addOpts struct {
	After    time.Duration
	Priority *int
}

type priorityQueue struct {
	workqueue.TypedRateLimitingInterface[request]
	mu         sync.Mutex
	priorities map[string]int
}

func (q *priorityQueue) Add(r request) { q.AddWithOpts(addOpts{Priority: new(0)}, r) }

func (q *priorityQueue) AddWithOpts(opts addOpts, requests ...request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.priorities[requests[0].Name] = *opts.Priority
}

func (q *priorityQueue) has(low, usual int) Check {
	return func() error {
		q.mu.Lock()
		defer q.mu.Unlock()
		counts := map[int]int{}
		for _, priority := range q.priorities {
			counts[priority]++
		}
		return Holds(counts[-100] == low && counts[0] == usual, "the priorities are %v", counts)()
	}
}

func TestASourceGivesASweepALowPriorityThatAges(t *testing.T) {
	InMemory(t, func(w *World) {
		engine, queue := w.NewEngine(w.Compile(w.Parse(pageGraph("one"))), bulkhead.Options{}), &priorityQueue{priorities: map[string]int{}}
		Must(w.T, bulkhead.Source[request]{Engine: engine}.Start(w.T.Context(), queue))
		for i := range 10 {
			_, err := engine.Reconcile(w.T.Context(), w.SetApp(fmt.Sprint("p", i), `{text: first}`))
			Must(w.T, err)
		}
		engine.SetGraph(w.Compile(w.Parse(pageGraph("two"))))
		w.Now(queue.has(10, 0))
		time.Sleep(1100 * time.Millisecond)
		w.Now(queue.has(6, 4))
		w.Still(queue.has(0, 10))
	})
}
