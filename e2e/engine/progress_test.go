package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/graph"
)

func TestOutputOfOneChildRepairsTheChildThatWasRejected(t *testing.T) {
	w := newWorld(t)
	var rejected atomic.Bool
	w.setParent(`{}`)
	w.control(w.Config(), resources(
		cm("first", "x"),
		object("second", "engine.test/v1", "Strict", "{name: second}", `spec: {word: "${schema.metadata.?annotations.?firstName}"}`),
	)+`annotations: {firstName: "${first.metadata.name}"}`, bulkhead.Options{Observer: bulkhead.Observer{
		OnPass: func(_ context.Context, _ *unstructured.Unstructured, result *bulkhead.Result) {
			if strings.Contains(result.Ready.Message, "spec.word: Required value") {
				rejected.Store(true)
			}
		},
	}})
	w.eventually(func() error {
		return errors.Join(w.has("Strict", "second", "spec.word", "first"), w.says("status:True"))
	})
	w.check(expect(rejected.Load(), "the second child was never rejected"))
}

func TestAFailureStopsOnlyItsDependents(t *testing.T) {
	for name, c := range map[string]struct{ bad, cause string }{
		"rejected":      {object("bad", "v1", "Service", "{name: bad}", `spec: {ports: [{port: "${schema.spec.n == 0 ? 99999 : 80}"}]}`), "must be between 1 and 65535"},
		"CEL error":     {cm("bad", "${string(10 / schema.spec.n)}"), "division by zero"},
		"never ready":   {cm("bad", "${string(schema.spec.n)}", `readyWhen: ["${bad.data.v != '0'}"]`), "bad.data.v != '0'"},
		"unknown field": {object("bad", "engine.test/v1", "Strict", "{name: bad}", `spec: "${schema.spec.n == 0 ? {'word': 'a', 'wrod': 'b'} : {'word': 'a'}}"`), "not declared in schema"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start(resources(c.bad, cm("dependent", "${bad.metadata.name}${schema.spec.v}"), cm("sibling", "${schema.spec.v}"), cm("extra", "x", when("extra")))+
				`status: {seen: "${sibling.data.v}", kept: "${dependent.data.v}"}`, bulkhead.Options{})
			w.setParent(`{"n": 1, v: old, extra: true}`)
			w.converge()

			w.setParent(`{"n": 0, v: new, extra: false}`)
			result := w.pass()
			w.check(
				w.has("ConfigMap", "sibling", "data.v", "new"), w.absent("ConfigMap", "extra"), w.has("ConfigMap", "dependent", "data.v", "badold"),
				w.has("Stack", "p", "status.seen", "new"), w.has("Stack", "p", "status.kept", "badold"), w.says("status:False", c.cause),
				expect(!strings.Contains(result.Ready.Message, "dependent"), "blames the node that only waits: %s", result.Ready.Message),
				expect(result.RetryAfter == 0 || result.RetryAfter > 3*time.Minute, "retries in %v what needs a change", result.RetryAfter),
			)
			w.silent()
			w.tearDown()
		})
	}
}

func TestARefusalThatMayPassIsRetriedWithBackOff(t *testing.T) {
	w := newWorld(t)
	lift := w.Reject("ConfigMap", w.in("a"), "not today")
	w.start(resources(cm("a", "x")), bulkhead.Options{})
	w.setParent(`{}`)
	first := w.pass()
	failure, _ := errors.AsType[*applyset.Error](first.Node("a").Err)
	w.check(expect(failure != nil && failure.Reason == applyset.Denied && failure.Retryable && first.RetryAfter > 0, "got %#v, retry in %v", failure, first.RetryAfter))
	w.eventually(func() error {
		return expect(w.pass().RetryAfter > 500*time.Millisecond && len(w.Requests()) == 0, "the wait has not grown, or is not kept")
	})
	lift()
	w.converge()
}

func TestTheRootCauseComesFirst(t *testing.T) {
	w := newWorld(t)
	w.start(resources(
		object("inner", "v1", "ConfigMap", "{name: inner, namespace: NS-new}", "data: {}"),
		object("home", "v1", "Namespace", `{name: NS-new, labels: {bad: "not valid!"}}`, "spec: {}"),
	), bulkhead.Options{})
	w.setParent(`{}`)
	result := w.pass()
	w.check(expect(strings.HasPrefix(result.Ready.Message, "home: "), "%s", result.Ready.Message),
		expect(result.Node("inner").State == graph.Waiting, "inner: %v", result.Node("inner")))
}

func TestReadinessAndLateFieldsWakeTheParent(t *testing.T) {
	w := newWorld(t)
	w.setParent(`{}`)
	w.control(w.Config(), resources(
		object("db", "engine.test/v1", "Widget", "{name: db}", "spec: {}", `readyWhen: ["${db.status.up}"]`), cm("app", "${db.metadata.name}"),
	)+`status: {ip: "${db.status.ip}"}`, bulkhead.Options{})
	w.eventually(func() error { return w.says("reason:Waiting", "db: readyWhen", "db.status") })
	w.check(w.absent("ConfigMap", "app"))

	w.SetStatus("Widget", w.in("db"), `{up: true}`)
	w.eventually(func() error { return errors.Join(w.present("ConfigMap", "app"), w.says("status:True")) })
	w.SetStatus("Widget", w.in("db"), `{ip: 10.0.0.1}`)
	w.eventually(func() error { return w.has("Stack", "p", "status.ip", "10.0.0.1") })
}

func TestAKindThatAnEarlierNodeInstalls(t *testing.T) {
	w := newWorld(t)
	definition := strings.ReplaceAll(crd("NS.test", "Gadget", "Namespaced", anything, anything), "\n", "\n    ")
	w.setParent(`{}`)
	w.control(w.Config(), resources(
		object("gadget", "NS.test/v1", "Gadget", "{name: g}", "spec: {}"), "- id: definition\n  template:"+definition+"\n",
	), bulkhead.Options{})
	w.eventually(func() error { return w.says("status:True") })
	w.Delete("Stack", w.in("p"))
	w.eventually(func() error { return w.absent("Stack", "p") })
	w.check(expect(!w.Exists("CustomResourceDefinition", "gadgets."+w.ns+".test"), "the CRD is left"))
}

func TestATerminatingChildHoldsItsDependentsAndComesBack(t *testing.T) {
	w := newWorld(t)
	w.setParent(`{}`)
	w.control(w.Config(), resources(cm("db", "x"), cm("app", "${db.metadata.uid}")), bulkhead.Options{})
	w.eventually(func() error { return w.says("status:True") })
	old := w.field("ConfigMap", "db", "metadata.uid")

	w.Patch("ConfigMap", w.in("db"), `{metadata: {finalizers: [engine.test/hold]}}`)
	w.Delete("ConfigMap", w.in("db"))
	w.eventually(func() error { return w.says("reason:Waiting", "being deleted") })
	w.Patch("ConfigMap", w.in("db"), `{metadata: {finalizers: null}}`)
	w.eventually(func() error {
		uid := w.field("ConfigMap", "app", "data.v")
		return errors.Join(expect(uid != old, "app still has the old uid"), w.has("ConfigMap", "db", "metadata.uid", uid))
	})
}

func TestARefusedOutputTakesNoOtherWithIt(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "${schema.spec.v}"))+`
status: {count: "${schema.spec.count}", ratio: "${100 / schema.spec.count}", v: "${a.data.v}"}
labels: {fine: "${a.metadata.name}", word: "${a.data.v}"}`, bulkhead.Options{})
	w.setParent(`{count: 1, v: old}`)
	w.converge()

	w.setParent(`{count: 50, v: "no label!"}`)
	w.pass()
	w.check(w.has("Stack", "p", "status.count", "1"), w.has("Stack", "p", "status.ratio", "2"), w.has("Stack", "p", "status.v", "no label!"),
		w.has("Stack", "p", "metadata.labels.word", "old"), w.has("Stack", "p", "metadata.labels.fine", "a"),
		w.says("reason:Failed", "status.count", "less than or equal to 10", "metadata.labels.word"))

	w.setParent(`{count: 0, v: new}`)
	w.pass()
	w.check(w.has("Stack", "p", "status.count", "0"), w.has("Stack", "p", "status.ratio", "2"), w.has("Stack", "p", "status.v", "new"), w.says("division by zero"))
	w.silent()
}

func TestFieldsThatTheParentsSchemaLacksTakeNoOutputWithThem(t *testing.T) {
	w := newWorld(t)
	w.apply(crd("NS.test", "Bare", "Namespaced", anything, `{type: object, properties: {known: {type: string}}}`))
	w.start(resources(cm("a", "x"))+`status: {known: "${a.data.v}", unknown: {deep: "${a.data.v}"}}`, bulkhead.Options{})
	result, err := w.engine.Reconcile(t.Context(), w.apply(`{apiVersion: NS.test/v1, kind: Bare, metadata: {name: p, namespace: NS}}`)[0])
	w.must(err)
	w.check(w.has(w.expand("Bare.NS.test"), "p", "status", "map[known:x]"),
		contains(result.Ready.Message, "output status.unknown.deep"), contains(fmt.Sprint(result.Errors), `unknown field "status.conditions"`))
}

func TestEditingTheParentRetriesAnInvalidChild(t *testing.T) {
	w := newWorld(t)
	w.apply(crd("NS.test", "Gadget", "Namespaced", `{type: object, required: [word], properties: {word: {type: string}}}`, anything))
	w.start(resources(object("a", "NS.test/v1", "Gadget", "{name: a}", "spec: {}")), bulkhead.Options{})
	w.setParent(`{}`)
	w.until("Required value")
	w.apply(crd("NS.test", "Gadget", "Namespaced", anything, anything))
	w.eventually(func() error {
		w.Patch("Stack", w.in("p"), `{metadata: {annotations: {retry: `+controlplane.Unique("now")+`}}}`)
		return contains(w.pass().String(), "Ready=True")
	})
}

func TestOnlyOurOwnFieldsOfTheParentAreWritten(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "x"))+`
status: {old: {name: "${a.metadata.name}"}, stays: "${a.data.v}"}
annotations: {old: "${a.data.v}"}`, bulkhead.Options{})
	w.setParent(`{}`)
	w.Patch("Stack", w.in("p"), `{metadata: {annotations: {theirs: t}}}`)
	w.SetStatus("Stack", w.in("p"), `{theirs: t, conditions: [{type: Theirs, status: "True"}]}`)
	w.converge()
	w.check(w.has("Stack", "p", "status.old.name", "a"), w.has("Stack", "p", "metadata.annotations.old", "x"))

	w.afterWake(func() { w.engine.SetGraph(w.compile(resources(cm("a", "y")) + `status: {stays: "${a.data.v}"}`)) })
	w.converge()
	w.check(w.has("Stack", "p", "status.old", "<nil>"), w.has("Stack", "p", "metadata.annotations.old", "<nil>"), w.has("Stack", "p", "status.stays", "y"),
		w.has("Stack", "p", "status.theirs", "t"), w.has("Stack", "p", "metadata.annotations.theirs", "t"), w.says("type:Theirs", "type:Ready"))
	w.silent()
}

func TestPausing(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "${schema.spec.v}"))+`status: {v: "${a.data.v}"}`, bulkhead.Options{})
	w.setParent(`{v: old}`)
	w.converge()
	w.Patch("Stack", w.in("p"), fmt.Sprintf(`{metadata: {annotations: {%s: "true"}}, spec: {v: new}}`, bulkhead.PausedAnnotation))
	w.pass()
	w.check(w.has("ConfigMap", "a", "data.v", "old"), w.has("Stack", "p", "status.v", "old"), w.says("reason:Paused"))
	w.silent()
	w.tearDown()
	w.check(w.absent("ConfigMap", "a"))
}

func TestReportOnly(t *testing.T) {
	w := newWorld(t)
	text := resources(cm("a", "x"), cm("b", "x", when("b")))
	w.start(text, bulkhead.Options{})
	w.setParent(`{b: true}`)
	w.converge()

	w.start(text, bulkhead.Options{ReportOnly: true})
	w.converge()
	w.Patch("ConfigMap", w.in("a"), `{data: {v: edited}}`)
	w.setParent(`{b: false}`)
	result := w.until("Drifted", "/a would be updated", "/b would be deleted")
	w.check(contains(result.Objects[0].Diff.String(), "edited"), w.has("ConfigMap", "a", "data.v", "edited"), w.present("ConfigMap", "b"), w.says("reason:Drifted"))
	w.silent()
}

func TestPlan(t *testing.T) {
	w := newWorld(t)
	w.start(resources(
		cm("same", "x"), cm("changed", "${schema.spec.v}"), cm("dropped", "x", when("old")), cm("kept", "x", when("old"), "policy: {keep: true}"),
		cm("added", "x", `includeWhen: ["${!schema.spec.old}"]`), cm("later", "${added.metadata.uid}"), cm("broken", "${string(1 / schema.spec.n)}"),
	), bulkhead.Options{})
	w.setParent(`{v: one, old: true, "n": 1}`)
	w.converge()

	edited := w.parent()
	edited.Object["spec"] = map[string]any{"v": "two", "old": false, "n": int64(0)}
	w.ResetRequests()
	plan, err := w.engine.Plan(t.Context(), edited)
	w.must(err)
	w.check(contains(plan.String(), w.expand("~ update ConfigMap NS/changed\n    data.v\n      - \"one\"\n      + \"two\"\n"), w.expand("+ create ConfigMap NS/added\n    data\n      + {\"v\":\"x\"}\n"),
		w.expand("- delete ConfigMap NS/dropped"), w.expand("- release ConfigMap NS/kept"), "? later: ", "! broken: ", "4 to write, 1 unchanged, 1 not known yet, 1 failed"),
		expect(plan.HasChanges() && len(w.Requests().Writes()) == 0, "wrote:\n%s", w.Requests().Writes()))
	w.silent()

	imagined := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"v": "one", "old": true, "n": int64(1)}}}
	imagined.SetGroupVersionKind(stackKind)
	imagined.SetNamespace(w.ns)
	imagined.SetName("other")
	plan, err = w.engine.Plan(t.Context(), imagined)
	w.must(err)
	w.check(contains(plan.String(), w.expand("! same: ConfigMap NS/same: it belongs to Stack.engine.test NS/p")))
}
