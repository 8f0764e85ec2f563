package engine_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
)

const (
	hold  = `{metadata: {finalizers: [engine.test/hold]}}`
	letGo = `{metadata: {finalizers: null}}`
)

func (w *world) kinds() string {
	return w.parent().GetAnnotations()["applyset.kubernetes.io/contains-group-kinds"]
}

func (w *world) alive(kind, object string) error {
	return expect(w.Exists(kind, object) && w.Get(kind, object).GetDeletionTimestamp() == nil, "%s %s was deleted", kind, object)
}

func TestCopiedMarksMakeNoMember(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "x"), cm("b", "x", when("b"))), bulkhead.Options{})
	w.setParent(`{b: true}`)
	w.converge()
	impostor := w.Get("ConfigMap", w.in("b"))
	copied := metav1.ObjectMeta{Name: "copy", Labels: impostor.GetLabels(), Annotations: impostor.GetAnnotations()}
	w.afterWake(func() { w.createConfigMap(copied, w.ns) }) // even under our own manager's name

	w.setParent(`{b: false}`)
	w.converge()
	w.silent()
	w.tearDown()
	w.check(w.present("ConfigMap", "copy"), w.absent("ConfigMap", "a"), w.absent("ConfigMap", "b"))
}

func TestAChangeOfVersionKeepsTheObject(t *testing.T) {
	w := newWorld(t)
	w.start(resources(object("a", "engine.test/v1", "Widget", "{name: a}", "spec: {v: one}")), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	uid := w.field("Widget", "a", "metadata.uid")
	w.engine.SetGraph(w.compile(resources(object("b", "engine.test/v2", "Widget", "{name: a}", "spec: {v: two}"))))
	w.converge()
	w.check(w.has("Widget", "a", "metadata.uid", uid), w.has("Widget", "a", "spec.v", "two"))
	w.silent()
}

func TestChildrenInOtherScopes(t *testing.T) {
	w := newWorld(t)
	other := w.plane.Namespace(t)
	w.start(resources(
		cm("near", "x"), object("far", "v1", "ConfigMap", "{name: far, namespace: "+other+"}", "data: {}"),
		object("global", "engine.test/v1", "Global", "{name: NS, namespace: stray}", "spec: {}"),
	), bulkhead.Options{OwnerReferences: true})
	w.setParent(`{}`)
	w.converge()
	w.silent()
	w.check(
		expect(len(w.Get("ConfigMap", w.in("near")).GetOwnerReferences()) == 1, "near has no owner"),
		expect(len(w.Get("ConfigMap", other+"/far").GetOwnerReferences())+len(w.Get("Global", w.ns).GetOwnerReferences()) == 0, "an illegal owner reference"),
		expect(w.parent().GetAnnotations()["applyset.kubernetes.io/additional-namespaces"] == other, "%v", w.parent().GetAnnotations()),
	)
	w.tearDown()
	w.check(expect(!w.Exists("Global", w.ns) && !w.Exists("ConfigMap", other+"/far"), "a child is left"))
}

func TestAHolderOfWantedChildrenIsNotPruned(t *testing.T) {
	w := newWorld(t)
	inner := object("inner", "NS.test/v1", "Gadget", "{name: inner, namespace: NS-home}", "spec: {}")
	definition := "- id: definition\n  template:" + strings.ReplaceAll(crd("NS.test", "Gadget", "Namespaced", anything, anything), "\n", "\n    ") + "\n"
	w.start(resources(inner, definition, object("home", "v1", "Namespace", "{name: NS-home}", "spec: {}")), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	w.engine.SetGraph(w.compile(resources(inner)))
	w.until("Ready=True", w.expand("held Namespace NS-home: it holds Gadget"), "held CustomResourceDefinition")
	w.check(w.alive("Namespace", w.ns+"-home"), w.alive("CustomResourceDefinition", "gadgets."+w.ns+".test"))
	w.silent()
}

func TestAKeptChildOutlivesItsNamespaceNode(t *testing.T) {
	for _, droppedFirst := range []bool{false, true} {
		t.Run(fmt.Sprint("dropped first ", droppedFirst), func(t *testing.T) {
			w := newWorld(t)
			text := resources(
				object("home", "v1", "Namespace", "{name: NS-home}", "spec: {}"),
				object("db", "v1", "ConfigMap", "{name: db, namespace: NS-home}", "data: {v: precious}", when("db"), "policy: {keep: true}"),
				object("app", "v1", "ConfigMap", "{name: app, namespace: NS-home}", "data: {}"),
			)
			w.start(text, bulkhead.Options{})
			w.setParent(`{db: true}`)
			w.converge()
			if droppedFirst {
				w.setParent(`{db: false}`)
				w.until("released ConfigMap")
				w.restartsWithoutWrites(text)
			}
			w.tearDown()
			home := w.ns + "-home"
			db := w.Get("ConfigMap", home+"/db")
			w.check(w.alive("Namespace", home), expect(!w.Exists("ConfigMap", home+"/app"), "app is left"),
				expect(len(db.GetLabels())+len(db.GetAnnotations()) == 0, "db is still marked: %v", db))
		})
	}
}

func TestAGraphThatLostEveryNodePrunesOnlyOnPurpose(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "x")), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	w.engine.SetGraph(w.compile("resources: []"))
	result := w.until("nothing is pruned")
	w.check(w.present("ConfigMap", "a"), expect(errors.Is(errors.Join(result.Errors...), applyset.ErrEmpty), "%v", result.Errors))

	w.control(w.Config(), "resources: []", bulkhead.Options{AllowEmpty: true})
	w.eventually(func() error { return w.absent("ConfigMap", "a") })
}

const source = `- {id: source, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: source}}}` + "\n"

func (w *world) createSource() {
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: source, namespace: NS}, data: {v: s}}`)
}

func TestAWaitingNodeKeepsItsChildrenAndWhatTheyNeed(t *testing.T) {
	w := newWorld(t)
	w.start(resources(source,
		object("config", "v1", "ConfigMap", `{name: "config-${schema.spec.v}"}`, "data: {}"),
		cm("app", "${config.metadata.name} ${source.data.v}"), cm("extra", "x", when("extra")),
	), bulkhead.Options{})
	w.createSource()
	w.setParent(`{v: old, extra: true}`)
	w.converge()

	w.Delete("ConfigMap", w.in("source"))
	w.until("Waiting")
	w.setParent(`{v: new, extra: false}`)
	w.pass()
	w.check(w.present("ConfigMap", "app"), w.present("ConfigMap", "config-old"), w.present("ConfigMap", "config-new"), w.absent("ConfigMap", "extra"))
	w.silent()

	w.afterWake(func() { w.createSource() })
	w.converge()
	w.check(w.absent("ConfigMap", "config-old"))

	w.Delete("ConfigMap", w.in("source")) // a teardown needs no template, so no input either
	w.tearDown()
	w.check(w.absent("ConfigMap", "app"), w.absent("ConfigMap", "config-new"))
}

func TestANodeRenamedWhileItCannotRenderKeepsItsObject(t *testing.T) {
	w := newWorld(t)
	account := object("account", "v1", "ServiceAccount", "{name: account}", "secrets: []")
	w.start(resources(object("before", "v1", "ConfigMap", "{name: a}", "data: {}"), account), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	uid := w.field("ConfigMap", "a", "metadata.uid")

	w.start(resources(source, object("after", "v1", "ConfigMap", "{name: a}", `data: {v: "${source.data.v}"}`)), bulkhead.Options{})
	w.until("Waiting", "node after has not rendered")
	w.eventually(func() error { w.pass(); return w.absent("ServiceAccount", "account") }) // no waiting node makes those
	w.createSource()
	w.converge()
	w.check(w.has("ConfigMap", "a", "metadata.uid", uid), w.has("ConfigMap", "a", "data.v", "s"))
}

func TestDependentsGoFirst(t *testing.T) {
	for _, how := range []string{"prune", "teardown"} {
		t.Run(how, func(t *testing.T) {
			w := newWorld(t)
			w.setParent(`{both: true}`)
			w.control(w.Config(), resources(cm("db", "x", when("both")), cm("app", "${db.data.v}", when("both")), cm("other", "x")), bulkhead.Options{})
			w.eventually(func() error { return w.says("status:True") })
			w.Patch("ConfigMap", w.in("app"), hold)
			if how == "prune" {
				w.setParent(`{both: false}`)
				w.eventually(func() error { return w.says("observedGeneration:2") })
			} else {
				w.Delete("Stack", w.in("p"))
				w.eventually(func() error { return w.says("reason:Deleting", "engine.test/hold") })
			}
			w.check(w.alive("ConfigMap", w.in("db")), expect(w.alive("ConfigMap", w.in("app")) != nil, "app was not deleted"))
			w.Patch("ConfigMap", w.in("app"), letGo)
			w.eventually(func() error { return w.absent("ConfigMap", "db") })
		})
	}
}

func TestAWaitingTeardownIsSilent(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "x")), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	w.Patch("ConfigMap", w.in("a"), hold)
	w.Delete("Stack", w.in("p"))
	w.until("it is terminating")
	w.silent()
}

func TestAReplacementSurvivesTheDeleteMeantForItsPredecessor(t *testing.T) {
	w := newWorld(t)
	var replace sync.Once
	w.newEngine(intercept(w.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if r.Method == http.MethodDelete {
			replace.Do(func() {
				labels := w.Get("ConfigMap", w.in("b")).GetLabels()
				w.Delete("ConfigMap", w.in("b"))
				w.createConfigMap(metav1.ObjectMeta{Name: "b", Labels: labels}, "someone")
			})
		}
		return next.RoundTrip(r)
	}), resources(cm("a", "x"), cm("b", "x", when("b"))), bulkhead.Options{})
	w.setParent(`{b: true}`)
	w.converge()
	w.setParent(`{b: false}`)
	w.converge()
	w.check(w.has("ConfigMap", "b", "data", "<nil>"))
}

func TestAnOutdatedParentPrunesNothing(t *testing.T) {
	w := newWorld(t)
	text := resources(cm("a", "x"), cm("b", "x", when("b")))
	w.start(text, bulkhead.Options{})
	w.setParent(`{b: false}`)
	w.converge()
	outdated := w.parent()
	w.setParent(`{b: true}`)
	w.converge()

	w.start(text, bulkhead.Options{})
	result, err := w.engine.Reconcile(t.Context(), outdated)
	w.check(err, w.present("ConfigMap", "b"), contains(result.String(), "the parent has changed"))
}

func TestChildrenOfAPartlyFailedPassAreNoOrphans(t *testing.T) {
	w := newWorld(t)
	bad := object("bad", "engine.test/v1", "Strict", "{name: bad}", "spec: {}")
	w.start(resources(cm("a", "x"), bad), bulkhead.Options{})
	w.setParent(`{}`)
	w.until("Required value", "created ConfigMap")
	w.start(resources(bad), bulkhead.Options{})
	w.eventually(func() error { w.pass(); return w.absent("ConfigMap", "a") })
}

func TestTheRecordKeepsAKindUntilItsLastObjectIsGone(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "x"), object("b", "engine.test/v1", "Widget", "{name: b}", "spec: {}", when("b"))), bulkhead.Options{})
	w.setParent(`{b: true}`)
	w.converge()
	w.Patch("Widget", w.in("b"), hold)
	lift := w.Forbid("Widget", "delete")
	w.setParent(`{b: false}`)
	w.until("Ready=False", "pruning Widget", "forbidden")
	w.check(contains(w.kinds(), "Widget"))
	lift()
	w.until("Ready=True", "it is terminating")
	w.check(contains(w.kinds(), "Widget"))
	w.Patch("Widget", w.in("b"), letGo)
	w.eventually(func() error { w.pass(); return expect(w.kinds() == "ConfigMap", "the record has %s", w.kinds()) })
	w.silent()
}

func TestTeardownAfterAMembersKindWasRemoved(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			w := newWorld(t)
			w.apply(crd("NS.test", "Gadget", "Namespaced", anything, anything))
			text := resources(cm("a", "x"), object("b", "NS.test/v1", "Gadget", "{name: b}", "spec: {}"))
			w.start(text, bulkhead.Options{})
			w.setParent(`{}`)
			w.converge()
			name := "gadgets." + w.ns + ".test"
			w.Delete("CustomResourceDefinition", name)
			w.eventually(func() error { return expect(!w.Exists("CustomResourceDefinition", name), "the CRD is still there") })
			if restart {
				w.start(text, bulkhead.Options{})
			}
			w.tearDown()
			w.check(w.absent("ConfigMap", "a"))
		})
	}
}

func TestTeardownWaitsWhileDiscoveryFails(t *testing.T) {
	w := newWorld(t)
	w.apply(crd("NS.test", "Gadget", "Namespaced", anything, anything))
	text := resources(object("b", "NS.test/v1", "Gadget", "{name: b}", "spec: {}"))
	w.start(text, bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()

	w.newEngine(intercept(w.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		if strings.HasPrefix(r.URL.Path, "/apis/"+w.ns+".test") {
			return answer(r, http.StatusServiceUnavailable, "the aggregated API is down"), nil
		}
		return next.RoundTrip(r)
	}), text, bulkhead.Options{})
	w.Delete("Stack", w.in("p"))
	result := w.until("Deleting", "the aggregated API is down", bulkhead.AbandonAnnotation)
	w.check(w.present("Stack", "p"), expect(result.RetryAfter > 0, "no retry"))
}
