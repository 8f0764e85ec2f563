package bulkhead_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
)

// These stories are about never being stuck, and never spinning. Only the controller starts passes.

const oneChild = `resources: [{id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {v: "${schema.spec.v}"}}}]`

func TestATeardownResumesAfterAListWasRefused(t *testing.T) {
	story(t, func(w *world) {
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		w.until(w.ready("p"))
		lift := w.Forbid("ConfigMap", "list") // the watch stays open
		w.delete("App p")
		w.until(w.says("p", "reason:Deleting", "forbidden"))
		w.still(w.alive("ConfigMap p"))
		lift()
		w.within(15*time.Second, w.gone("App p"), w.gone("ConfigMap p"))
	})
}

func TestATeardownUsesAVersionThatWorks(t *testing.T) {
	const text = `resources: [{id: g, template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}}}]`
	for name, atTheEnd := range map[string]string{"the graph's": text, "with no graph to ask": "resources: []"} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				const version = `served: true, schema: {openAPIV3Schema: ` + anything + `}`
				w.apply(definition("Gadget", anything))
				w.patch("CustomResourceDefinition gadgets.NS.test", `{spec: {versions: [{name: v1, storage: true, `+version+`}, {name: v2, storage: false, `+version+`}]}}`)
				w.setApp("p", `{}`)
				w.run(text)
				w.until(w.ready("p"))
				w.stop()
				if *server != "" {
					w.patch("CustomResourceDefinition gadgets.NS.test",
						`{spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}}}}`)
				} else {
					w.intercept(func(r *http.Request) *http.Response {
						if strings.Contains(r.URL.Path, "/v2/") {
							return refusal(500, "", "conversion webhook for Gadget failed")
						}
						return nil
					})
				}
				w.delete("App p")
				w.run(atTheEnd)
				w.until(w.gone("App p"), w.reported("deleted Gadget"))
			})
		})
	}
}

type parent = unstructured.Unstructured

func function(body func(context.Context) error) graph.Spec {
	return graph.Func("f", func(ctx context.Context, p *parent, _ graph.Deps) (*corev1.ConfigMap, error) {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: p.GetName()}}, body(ctx)
	})
}

func TestAFunctionIsCalledAgain(t *testing.T) {
	for name, trouble := range map[string]func() error{
		"after a failure": func() error { return errors.New("down") },
		"after a wait":    func() error { return graph.Wait(nil) },
		"after a panic":   func() error { panic("oops") },
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				var calls atomic.Int64
				healed := time.Now().Add(time.Hour)
				w.setApp("p", `{}`)
				w.runWith(w.compile(function(func(context.Context) error {
					if calls.Add(1); time.Now().Before(healed) {
						return trouble()
					}
					return nil
				})), bulkhead.Options{}, 0)
				time.Sleep(time.Hour)
				w.within(30*time.Second, w.ready("p"), holds(calls.Load() < 200, "%d calls in an hour", calls.Load()))
			})
		})
	}
}

func TestAFunctionThatBlocksFailsItsNode(t *testing.T) {
	inMemory(t, func(w *world) {
		var blocks atomic.Bool
		w.setApp("p", `{v: 1}`)
		w.runWith(w.compile(function(func(ctx context.Context) error {
			if blocks.Load() {
				<-ctx.Done()
			}
			return ctx.Err()
		})), bulkhead.Options{}, 0)
		w.until(w.ready("p"))
		blocks.Store(true)
		w.setApp("p", `{v: 2}`)
		w.until(w.says("p", "reason:Failed", "did not return within"))
		w.delete("App p")
		w.until(w.gone("App p"), w.gone("ConfigMap p"))
	})
}

func TestAStatusThatNeverSettlesBacksOff(t *testing.T) {
	var count atomic.Int64
	vary := func() int64 {
		time.Sleep(time.Millisecond) // or a loop would stop fake time
		return count.Add(1)
	}
	for name, c := range map[string]struct {
		spec graph.Spec
		most int
	}{
		"an error with a port number": {function(func(context.Context) error { return fmt.Errorf("dial 127.0.0.1:%d", vary()) }), 20},
		"an output with a clock":      {graph.StatusFunc("at", func(*parent, graph.Deps) (int64, error) { return vary(), nil }), 40},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				w.setApp("p", `{}`)
				w.runWith(w.compile(c.spec), bulkhead.Options{}, 0)
				time.Sleep(time.Second)
				w.now(holds(w.sent("/status") <= 7, "%d writes in a second", w.sent("/status")))
				time.Sleep(10 * time.Minute)
				w.now(holds(w.sent("/status") <= c.most, "%d writes in ten minutes", w.sent("/status")))
				w.setApp("p", `{edited: true}`)
				w.within(time.Second, w.says("p"))
			})
		})
	}
}

func TestAChildThatIsDeletedAtOnceIsMadeLessOften(t *testing.T) {
	inMemory(t, func(w *world) {
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		deletes := 0
		for end := time.Now().Add(time.Minute); time.Now().Before(end); time.Sleep(50 * time.Millisecond) {
			if w.alive("ConfigMap p")() == nil {
				w.delete("ConfigMap p")
				deletes++
			}
		}
		w.now(holds(deletes <= 12, "made %d times in a minute", deletes), w.says("p", "reason:Waiting", "warning: ", "keeps deleting it"))
		w.within(5*time.Minute, w.alive("ConfigMap p"), w.says("p", "message:every node is ready "))
	})
}

func TestRetryAfterIsAFloorAndNoFailure(t *testing.T) {
	inMemory(t, func(w *world) {
		var tries atomic.Int64
		w.intercept(func(r *http.Request) *http.Response {
			if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/configmaps/") || tries.Add(1) > 1 {
				return nil
			}
			response := reply(429, "Too many requests, please try again later.")
			response.Header = http.Header{"Retry-After": {"30"}, "Content-Type": {"text/plain"}}
			return response
		})
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		time.Sleep(10 * time.Second)
		w.setApp("p", `{v: edited}`)
		time.Sleep(19 * time.Second)
		conditions := w.field("App p", "status.conditions")
		w.now(holds(tries.Load() == 1, "%d tries", tries.Load()), w.says("p", "reason:Waiting", "too many requests"), holds(!strings.Contains(conditions, "meta.k8s.io"), "%s", conditions))
		w.within(3*time.Second, w.ready("p"))
	})
}

func TestARateLimitPacesAndFailsNothing(t *testing.T) {
	inMemory(t, func(w *world) {
		w.config.QPS, w.config.Burst = 5, 1
		w.setApp("p", `{}`)
		text := "resources:"
		for i := range 8 {
			text += fmt.Sprintf("\n"+`- {id: n%d, forEach: [{i: "${lists.range(16)}"}], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "n%[1]d-${i}"}}}`, i)
		}
		start := time.Now()
		w.run(text)
		w.until(w.ready("p"))
		paced := w.sent("apply") + w.sent("patch") + w.sent("list")
		w.now(holds(w.reported("(Failed)")() != nil && w.reported("deadline")() != nil && w.reported("not answered")() != nil, "a write failed"), holds(float64(paced) <= 5*time.Since(start).Seconds()+1, "%d requests in %v", paced, time.Since(start)))
	})
}

func TestAForeignObjectCostsLittle(t *testing.T) {
	inMemory(t, func(w *world) {
		w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: p, namespace: NS}}`)
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		time.Sleep(time.Hour)
		w.t.Logf("%d requests in the first hour", len(w.Requests()))
		w.now(w.says("p", "already exists"), holds(len(w.Requests()) <= 120, "%d requests in an hour", len(w.Requests())))
		w.delete("ConfigMap p")
		w.until(w.ready("p"))
	})
}

func (w *world) everyApp(count int, c func(name string) check) check {
	return func() error {
		for i := range count {
			if err := c(fmt.Sprint("p", i))(); err != nil {
				return err
			}
		}
		return nil
	}
}

func TestOneCauseIsProbedByFewRequests(t *testing.T) {
	const far = `resources: [{id: a, forEach: [{i: "${lists.range(schema.spec.items)}"}],
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-${i}", namespace: NS-far}}}]`
	namespace := func(w *world) { w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS-far}}`) }
	missing := func(w *world) func() { return func() { namespace(w) } }
	forbidden := func(kind string, verbs ...string) func(*world) func() {
		return func(w *world) func() { namespace(w); return w.Forbid(w.expand(kind), verbs...) }
	}
	for name, c := range map[string]struct {
		parents, items int
		start          func(*world) (lift func())
		words          string
	}{
		"a namespace that does not exist": {1, 500, missing, "not found"},
		"a right that is missing":         {100, 1, forbidden("ConfigMap", "create", "patch"), "forbidden"},
		"no right to save a status":       {100, 1, forbidden("App.NS.test/status"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				lift := c.start(w)
				for i := range c.parents {
					w.setApp(fmt.Sprint("p", i), fmt.Sprintf(`{items: %d}`, c.items))
				}
				w.run(far)
				time.Sleep(10 * time.Second)
				refused := w.sent(": 40")
				w.now(holds(refused <= 40, "%d refusals at the start", refused))
				w.ResetRequests()
				time.Sleep(3 * time.Minute)
				w.t.Logf("%d refusals at the start, then %.2f requests a second", refused, float64(len(w.Requests()))/180)
				w.now(holds(len(w.Requests()) <= 180, "%d requests in three minutes", len(w.Requests())))
				if c.words != "" {
					w.now(w.everyApp(c.parents, func(name string) check { return w.says(name, "reason:Failed", c.words) }))
				}
				lift()
				w.within(6*time.Second, w.everyApp(c.parents, w.ready))
			})
		})
	}
}

const someSecrets = `resources:
- {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {v: "${schema.spec.v}"}}}
- {id: s, includeWhen: ["${schema.spec.secret}"], template: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.metadata.name}"}}}`

func TestAKindThatHangsTakesNoWorker(t *testing.T) {
	for _, workers := range []int{1, 16} {
		t.Run(fmt.Sprint(workers, " workers"), func(t *testing.T) {
			inMemory(t, func(w *world) {
				var hanging, most atomic.Int64
				healed := make(chan struct{})
				w.intercept(func(r *http.Request) *http.Response {
					if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/secrets/p") {
						most.Store(max(most.Load(), hanging.Add(1)))
						defer hanging.Add(-1)
						select {
						case <-healed:
						case <-r.Context().Done():
						}
					}
					return nil
				})
				w.setApp("healthy", `{v: old, secret: false}`)
				w.runWith(w.compile(w.parse(someSecrets)), bulkhead.Options{}, workers)
				w.until(w.ready("healthy"))
				for i := range 50 {
					w.setApp(fmt.Sprint("p", i), `{v: old, secret: true}`)
				}
				time.Sleep(2 * time.Second)
				for i := range 20 {
					w.setApp("healthy", fmt.Sprintf(`{v: v%d, secret: false}`, i))
					w.within(20*time.Millisecond, w.has("ConfigMap healthy", "data.v", fmt.Sprint("v", i)))
					time.Sleep(7 * time.Second)
				}
				w.setApp("healthy", `{v: new, secret: true}`) // the same kind as those that hang
				w.setApp("p0", `{v: new, secret: true}`)      // a sibling of one that hangs
				w.within(200*time.Millisecond, w.ready("healthy"), w.has("ConfigMap p0", "data.v", "new"))
				w.within(time.Second, holds(most.Load() <= 40, "%d requests hung at once", most.Load()),
					w.everyApp(50, func(name string) check { return w.says(name, "status:False", "Secret NS/"+name) }))

				close(healed)
				w.within(time.Second, w.everyApp(50, w.ready))
			})
		})
	}
}

func TestAHealthyObjectLandsAmidACrowdThatHangs(t *testing.T) {
	for name, c := range map[string]struct {
		exists bool
		limit  time.Duration
	}{"an update": {true, 2 * time.Second}, "a create, which looks like the others": {false, time.Minute}} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				w.intercept(func(r *http.Request) *http.Response {
					if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/configmaps/p") {
						return nil
					}
					select {
					case <-time.After(10 * time.Second):
					case <-r.Context().Done():
					}
					return refusal(500, "InternalError", "failed calling webhook: timeout")
				})
				w.run(oneChild)
				if c.exists {
					w.setApp("healthy", `{v: old}`)
					w.until(w.ready("healthy"))
				}
				for i := range 100 {
					w.setApp(fmt.Sprint("p", i), `{v: x}`)
					if time.Sleep(50 * time.Millisecond); i == 50 {
						w.setApp("healthy", `{v: new}`)
					}
				}
				time.Sleep(c.limit)
				w.now(w.has("ConfigMap healthy", "data.v", "new"))
			})
		})
	}
}

func TestAPanicInConfineIsRetriedForAReference(t *testing.T) {
	inMemory(t, func(w *world) {
		healed := time.Now().Add(time.Minute)
		w.setApp("p", `{}`)
		w.runWith(w.compile(w.parse(`resources: [{id: all, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {selector: {}}}}]`)),
			bulkhead.Options{Confine: func(_, _ applyset.Ref) error {
				if time.Now().Before(healed) {
					panic("not yet")
				}
				return nil
			}}, 0)
		w.still(w.reported("not yet"))
		w.within(11*time.Second, w.ready("p"))
	})
}

func TestASlowWebhookGetsItsTime(t *testing.T) {
	inMemory(t, func(w *world) {
		w.intercept(func(r *http.Request) *http.Response {
			if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "/configmaps/") {
				select {
				case <-time.After(20 * time.Second):
				case <-r.Context().Done():
				}
			}
			return nil
		})
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		w.within(10*time.Second, w.says("p", "reason:Waiting", "has not answered yet"))
		w.within(20*time.Second, w.ready("p"), w.reported("created ConfigMap"))
		w.now(holds(w.sent("apply") == 1, "%s", w.Requests()))
	})
}

func TestReadyIsSavedWhateverHappensToTheOutputs(t *testing.T) {
	for name, c := range map[string]struct {
		denied       bool
		value, words string
	}{
		"too large": {false, strings.Repeat("x", 900_000), "large"},
		"denied":    {true, "secretive", "not that word"},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.intercept(func(r *http.Request) *http.Response {
					switch body := bodyOf(r); {
					case c.denied && strings.Contains(body, c.value):
						return refusal(403, "Forbidden", `admission webhook "words" denied the request: not that word`)
					case *server == "" && len(body) > 1_500_000:
						return refusal(500, "", "etcdserver: request is too large")
					}
					return nil
				})
				w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: input, namespace: NS}, data: {v: small}}`)
				w.setApp("p", `{d: 1}`)
				w.run(`resources:
- {id: input, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: input}}}
- {id: a, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: "${string(1 / schema.spec.d)}"}}}
status: {big: "${input.data.v + input.data.v}", fine: "${size(input.data.v)}"}`)
				w.until(w.ready("p"))
				w.patch("ConfigMap input", `{data: {v: `+c.value+`}}`)
				w.until(w.says("p", "reason:Failed", "status.big"), w.has("App p", "status.fine", fmt.Sprint(len(c.value))))
				w.setApp("p", `{d: 0}`)
				w.until(w.says("p", "reason:Failed", "status.big", c.words, "division by zero"), w.has("App p", "status.big", "smallsmall"))
			})
		})
	}
}

func TestCallbacksMayCallTheEngine(t *testing.T) {
	inMemory(t, func(w *world) {
		name := types.NamespacedName{Namespace: w.ns, Name: "p"}
		var forgotten atomic.Int64
		forget := func() {
			done := make(chan struct{})
			go func() { w.engine.Forget(name); close(done) }()
			select {
			case <-done:
				forgotten.Add(1)
			case <-time.After(time.Second):
			}
		}
		w.setApp("p", `{v: x}`)
		w.runWith(w.compile(w.parse(oneChild)), bulkhead.Options{
			Paused:   func(*parent) bool { forget(); return false },
			Observer: bulkhead.Observer{OnPass: func(context.Context, *parent, *bulkhead.Result) { forget() }},
		}, 0)
		time.Sleep(500 * time.Millisecond)
		w.now(holds(forgotten.Load() >= 2, "Forget has returned %d times", forgotten.Load()))
	})
}

func TestAnEngineThatOnlyReportsSaysWhyAParentWaits(t *testing.T) {
	story(t, func(w *world) {
		w.setApp("p", `{v: x}`)
		w.run(oneChild)
		w.until(w.ready("p"))
		w.runWith(w.compile(w.parse(oneChild)), bulkhead.Options{ReportOnly: true}, 0)
		w.delete("App p")
		w.until(w.says("p", "reason:Deleting", "NS/p would be deleted", "only reports", "bulkhead/abandon"))
		w.patch("App p", `{metadata: {annotations: {bulkhead/abandon: "true"}}}`)
		w.until(w.gone("App p"), w.alive("ConfigMap p"))
	})
}

func TestAKindWithNoVersionsIsPolled(t *testing.T) {
	story(t, func(w *world) {
		kind := "ComponentStatus"
		if *server == "" {
			kind = "Node"
			w.intercept(func(r *http.Request) *http.Response {
				if r.URL.Path == "/api/v1/nodes" {
					return reply(200, `{"kind":"NodeList","apiVersion":"v1","metadata":{},"items":[]}`)
				}
				return nil
			})
		}
		w.setApp("p", `{}`)
		w.run(`resources: [{id: all, externalRef: {apiVersion: v1, kind: ` + kind + `, metadata: {selector: {}}}}]`)
		w.until(w.says("p", "status:True", "cannot be watched"))
	})
}

func TestARefusedChildIsTriedAgainOnceItsSchemaMayHaveChanged(t *testing.T) {
	inMemory(t, func(w *world) {
		w.apply(definition("Gadget", `{type: object, properties: {old: {type: string}}}`))
		w.setApp("p", `{}`)
		w.run(`resources: [{id: g, template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}, spec: {new: x}}}]`)
		time.Sleep(time.Hour)
		w.now(w.says("p", "reason:Failed", "not declared"), holds(w.sent("apply") <= 16, "%d tries in an hour", w.sent("apply")))
		w.apply(definition("Gadget", anything))
		w.within(5*time.Minute, w.ready("p"))
	})
}

func TestReadyQuotesTheObjectThatHoldsItUp(t *testing.T) {
	story(t, func(w *world) {
		w.setApp("p", `{}`)
		w.run(`resources:
- {id: job, readyWhen: ["${healthy(job)}"], template: {apiVersion: batch/v1, kind: Job, metadata: {name: job},
   spec: {template: {spec: {restartPolicy: Never, containers: [{name: main, image: x}]}}}}}
- {id: web, readyWhen: ["${healthy(web)}"], template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
   spec: {replicas: 3, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: x}]}}}}}`)
		w.until(w.alive("Job job"), w.alive("Deployment web"))
		w.setStatus("Job job", `{startTime: "2026-01-01T00:00:00Z", active: 1}`)
		w.setStatus("Deployment web", `{replicas: 3, updatedReplicas: 3, readyReplicas: 1}`)
		w.until(w.says("p", "reason:Waiting", "Job NS/job: not complete: 1 active", "Deployment NS/web: 1 of 3 ready"))

		w.setStatus("Deployment web", `{conditions: [{type: Progressing, status: "False", reason: ProgressDeadlineExceeded, message: timed out}]}`)
		w.until(w.says("p", "reason:Failed", "Deployment NS/web has failed", "ProgressDeadlineExceeded: timed out"))
	})
}

func TestTheDefaultLogExplainsEachWrite(t *testing.T) {
	inMemory(t, func(w *world) {
		w.setApp("p", `{v: one}`)
		w.run(oneChild)
		w.until(w.logged(`"action"="created" "cause"="new"`))
		w.still(w.ready("p"))
		w.setApp("p", `{v: two}`)
		w.still(w.logged(`"cause"="changed" "paths"=["data.v"]`, `"wokenBy"=["the parent changed"]`))
		w.patch("ConfigMap p", `{data: {v: edited}}`)
		w.still(w.logged(`"cause"="drift" "paths"=["data.v"] "managers"=["clustertest"]`, "/p was modified"))
		w.delete("ConfigMap p")
		w.still(w.logged(`"action"="created" "cause"="missing"`, "/p was deleted"))

		lines := len(w.lines())
		w.engine.WakeAll()
		w.still()
		w.now(holds(len(w.lines()) == lines, "a settled pass logged %q", w.lines()[lines:]))
	})
}
