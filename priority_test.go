package bulkhead_test

import (
	"context"
	"fmt"
	"net/http"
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
)

const (
	fleetSize = 60
	passTime  = time.Second
)

func pageGraph(revision string) string {
	return `resources: [{id: page, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"},
		data: {text: "${schema.spec.text}", revision: ` + revision + `}}}]`
}

func (w *world) startFleet() {
	w.run(pageGraph("one"))
	for i := range fleetSize {
		w.setApp(fmt.Sprintf("p%02d", i), `{text: first}`)
	}
	w.still()
}

func (w *world) pagesHave(revision string) check {
	return func() error {
		behind := slices.DeleteFunc(w.List("ConfigMap"), func(page *unstructured.Unstructured) bool {
			have, _, _ := unstructured.NestedString(page.Object, "data", "revision")
			return have == revision
		})
		return holds(len(behind) == 0, "%d pages are behind", len(behind))()
	}
}

func TestEditsDeletionsAndDriftGoBeforeASweep(t *testing.T) {
	slow := bulkhead.Options{Observer: bulkhead.Observer{OnPass: func(context.Context, *unstructured.Unstructured, *bulkhead.Result) { time.Sleep(passTime) }}}
	for name, sweep := range map[string]func(*world){
		"after a start": func(w *world) { w.runWith(w.compile(w.parse(pageGraph("two"))), slow, 1) },
		"after a new graph": func(w *world) {
			w.runWith(w.compile(w.parse(pageGraph("one"))), slow, 1)
			time.Sleep(3 * fleetSize * passTime)
			w.engine.SetGraph(w.compile(w.parse(pageGraph("two"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				w.startFleet()
				sweep(w)
				time.Sleep(5 * passTime)
				for i := range 3 {
					edited, deleted := fmt.Sprint("p5", i), fmt.Sprint("p4", i)
					w.setApp(edited, `{text: second}`)
					w.within(3*passTime, w.has("ConfigMap "+edited, "data.text", "second"))
					w.delete("App " + deleted)
					w.within(3*passTime, w.gone("App "+deleted))
					w.patch("ConfigMap "+edited, `{data: {text: drifted}}`)
					w.within(4*passTime, w.has("ConfigMap "+edited, "data.text", "second"))
				}
				w.now(holds(w.pagesHave("two")() != nil, "the sweep has ended, so nothing went before it"))

				for i := range 8 * fleetSize { // twice as many edits as the one worker can do
					w.setApp(fmt.Sprint("p5", i%3), fmt.Sprintf(`{text: t%d}`, i))
					time.Sleep(passTime / 2)
				}
				w.now(w.pagesHave("two"))
			})
		})
	}
}

func TestAnEditWhileTheControllerWasDownGoesFirst(t *testing.T) {
	inMemory(t, func(w *world) {
		w.startFleet()
		w.stop()
		w.setApp("p59", `{text: second}`)
		slow := func(context.Context, *unstructured.Unstructured, *bulkhead.Result) { time.Sleep(passTime) }
		w.runWith(w.compile(w.parse(pageGraph("one"))), bulkhead.Options{Observer: bulkhead.Observer{OnPass: slow}}, 1)
		w.within(4*passTime, w.has("ConfigMap p59", "data.text", "second"))
	})
}

func TestAnEditDoesNotWaitForALargeCache(t *testing.T) {
	story(t, func(w *world) {
		w.startFleet()
		w.until(w.ready("p59"))
		var filled atomic.Bool
		w.intercept(func(r *http.Request) *http.Response {
			query := r.URL.Query()
			if !strings.HasSuffix(r.URL.Path, "/configmaps") || query.Get("limit") != "1000" {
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
		w.stop()
		w.patch("ConfigMap p00", `{data: {text: drifted}}`)
		w.run(pageGraph("one"))
		time.Sleep(12 * time.Second) // past the time that a small cache gets
		w.ResetRequests()
		w.setApp("p59", `{text: second}`)
		w.delete("App p58")
		w.until(w.has("ConfigMap p59", "data.text", "second"), w.gone("App p58"), w.gone("ConfigMap p58"))
		w.now(holds(w.engine.Health()[0].Listed > 0, "the cache is full already"), w.has("ConfigMap p00", "data.text", "drifted"),
			holds(w.sent("get ") < 10, "others read the server too:\n%s", w.Requests()))
		filled.Store(true)
		w.until(w.ready("p59"), w.has("ConfigMap p00", "data.text", "first"))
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

func (q *priorityQueue) has(low, usual int) check {
	return func() error {
		q.mu.Lock()
		defer q.mu.Unlock()
		counts := map[int]int{}
		for _, priority := range q.priorities {
			counts[priority]++
		}
		return holds(counts[-100] == low && counts[0] == usual, "the priorities are %v", counts)()
	}
}

func TestASourceGivesASweepALowPriorityThatAges(t *testing.T) {
	inMemory(t, func(w *world) {
		engine, queue := w.newEngine(w.compile(w.parse(pageGraph("one"))), bulkhead.Options{}), &priorityQueue{priorities: map[string]int{}}
		must(w.t, bulkhead.Source[request]{Engine: engine}.Start(w.t.Context(), queue))
		for i := range 10 {
			_, err := engine.Reconcile(w.t.Context(), w.setApp(fmt.Sprint("p", i), `{text: first}`))
			must(w.t, err)
		}
		engine.SetGraph(w.compile(w.parse(pageGraph("two"))))
		w.now(queue.has(10, 0))
		time.Sleep(1100 * time.Millisecond)
		w.now(queue.has(6, 4))
		w.still(queue.has(0, 10))
	})
}
