package bulkhead_test

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/bulkhead/bulkhead"
)

func (w *world) remembers(app string, fragments ...string) check {
	return func() error {
		return mentions(w.field("App "+app, "metadata.annotations.bulkhead/ledger"), fragments...)()
	}
}

func (w *world) pause(app, value string) {
	w.patch("App "+app, `{metadata: {annotations: {`+bulkhead.PausedAnnotation+`: "`+value+`"}}}`)
}

func TestATypedParentHasASecondDay(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.share("p")
		engine, err := bulkhead.New(w.config, w.compile(w.parse(`resources:
- {id: seed, once: "${schema.data.v}", template: {apiVersion: v1, kind: Secret, metadata: {name: seed}}}
- {id: entry, patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {p: "${seed.metadata.name}"}}}
- {id: note, onDelete: true, policy: {keep: true}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: note}, data: {p: "${entry.data.p}"}}}`)),
			bulkhead.Options{Name: w.ns, Scheme: scheme.Scheme})
		must(w.t, err)
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan error, 1)
		go func() { done <- engine.Start(ctx) }()
		w.stop = func() {
			cancel()
			must(w.t, <-done)
		}
		passes := func(is func(*bulkhead.Result) bool) check {
			return func() error {
				var parent corev1.ConfigMap
				must(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(w.get("ConfigMap p").Object, &parent))
				parent.APIVersion, parent.Kind = "", "" // as a typed client leaves them
				result, err := engine.Reconcile(ctx, &parent)
				return errors.Join(err, holds(err != nil || is(result), "the result is %v", result)())
			}
		}
		w.until(passes((*bulkhead.Result).IsReady), w.has("ConfigMap input", "data.p", "seed"))
		w.delete("Secret seed")
		w.still(passes((*bulkhead.Result).IsReady), w.gone("Secret seed"))
		w.ResetRequests()
		w.still(passes((*bulkhead.Result).IsReady))
		w.now(holds(len(w.Requests().Writes()) == 0, "it wrote:\n%s", w.Requests().Writes()))
		w.delete("ConfigMap p")
		w.until(passes(func(r *bulkhead.Result) bool { return r.TornDown }))
		w.now(w.has("ConfigMap note", "data.p", "seed"), w.has("ConfigMap input", "data", "map[v:given]"))
	})
}

func TestPredictionsWriteNothingAndCallNothing(t *testing.T) {
	story(t, func(w *world) {
		c := &cloud{}
		w.share("input")
		w.share("second")
		g := w.start(c.bucket(0), w.parse(aroundBucket+`
- {id: seed, once: "${schema.spec.v}", template: {apiVersion: v1, kind: ConfigMap, metadata: {name: seed}}}
- {id: slow, deadline: 1s, readyWhen: ["${schema.spec.v == 'one'}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: slow}}}
- {id: members, rolling: {}, forEach: [{name: "${schema.spec.names}"}], template: {apiVersion: v1, kind: Secret, metadata: {name: "${name}"}}}
- {id: entries, rolling: {}, optional: true, forEach: [{name: "${schema.spec.names}"}], patch: {apiVersion: v1, kind: ConfigMap,
    metadata: {name: "${name}"}, data: {p: "${schema.spec.v}"}}}
- {id: backup, onDelete: true, once: true, template: `+job("backup", "${bucket.url}")+`}`)).WithRevision("next")
		w.setApp("p", `{v: one, bucket: a, names: [input, second]}`)
		w.until(w.ready("p"))
		w.still()
		w.ResetRequests()
		onlyReports := func() {
			w.t.Helper()
			w.still()
			w.now(holds(len(w.Requests().Writes()) == w.sent("patch ", "/status "), "it wrote:\n%s", w.Requests().Writes()))
			w.silent()
		}
		const edited = `{v: two, bucket: b, names: [second, third]}`
		w.plans("p", edited, "~ replace ConfigMap NS/seed", "+ create External.bucket b", "- delete Secret NS/input", "come off", "0 failed")

		w.runWith(g, bulkhead.Options{ReportOnly: true}, 0)
		w.setApp("p", edited)
		w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS-new}}`)
		w.apply(`{apiVersion: NS.test/v1, kind: App, metadata: {name: q, namespace: NS-new}, spec: {v: one, bucket: c, names: [input]}}`)
		w.until(w.says("p"), w.says("NS-new/q"))
		onlyReports()
		w.delete("App p")
		w.until(w.says("p", "status:False"))
		w.plans("p", "", "+ create Job.batch NS/backup", "- delete External.bucket a")
		onlyReports()
		w.now(c.called(1), w.gone("Job backup"), w.has("ConfigMap input", "data.p", "one"), w.has("App NS-new/q", "metadata.annotations", "<nil>"))
	})
}
