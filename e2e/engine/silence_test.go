package engine_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
)

func deployment(replicas string, modifiers ...string) string {
	return object("web", "apps/v1", "Deployment", "{name: web, annotations: {}}", `spec: {replicas: `+replicas+`, selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {tolerations: [], containers: [{name: main, image: "${schema.spec.image}", env: [],
  ports: [{containerPort: 80}], resources: {requests: {cpu: "0.25", memory: 1024Mi}}}]}}}`, modifiers...)
}

func TestSettledIsSilent(t *testing.T) {
	w := newWorld(t)
	text := resources(
		deployment("1"),
		object("login", "v1", "Secret", "{name: login}", `stringData: {password: "${schema.spec.image}"}`),
		object("svc", "v1", "Service", "{name: svc, labels: '${schema.metadata.?labels.orValue({})}'}", `spec: {ports: [{port: 80}]}`),
		object("widget", "engine.test/v1", "Widget", "{name: widget, labels: {}, finalizers: []}", `spec: {list: [], map: {}}, status: {ignored: true}`),
		object("db", "apps/v1", "StatefulSet", "{name: db}", `spec: {selector: {matchLabels: {a: b}}, volumeClaimTemplates: [{metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}], template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: x}]}}}`),
	) + `status: {ip: "${svc.spec.clusterIP}"}`
	w.start(text, bulkhead.Options{})
	w.setParent(`{image: one}`)
	w.converge()
	w.check(expect(len(w.Requests().Writes()) == 7, "want the record, five children and the status:\n%s", w.Requests()))
	w.silent()

	for kind, name := range map[string]string{"Deployment": "web", "Secret": "login", "Widget": "widget"} {
		w.afterWake(func() { w.Patch(kind, w.in(name), `{metadata: {labels: {note: theirs}}}`) })
		w.silent()
	}
	w.Patch("Stack", w.in("p"), `{metadata: {annotations: {note: theirs}}}`)
	w.silent()
	w.restartsWithoutWrites(text)
	w.silent()
}

func TestDriftIsRepaired(t *testing.T) {
	for name, edit := range map[string]string{
		"changed value":      `{data: {v: edited}}`,
		"removed field":      `{data: null}`,
		"removed set label":  `{metadata: {labels: {` + applyset.PartOfLabel + `: null}}}`,
		"removed every mark": `{metadata: {labels: null, annotations: null}}`,
		"wiped managers":     `{metadata: {managedFields: [{}]}}`,
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start(resources(cm("a", "x")), bulkhead.Options{})
			w.setParent(`{}`)
			w.converge()
			labels := w.field("ConfigMap", "a", "metadata.labels")
			w.Patch("ConfigMap", w.in("a"), edit)
			w.until("Ready=True", "updated ConfigMap")
			w.check(w.has("ConfigMap", "a", "data.v", "x"), w.has("ConfigMap", "a", "metadata.labels", labels))
			w.silent()
			w.tearDown()
			w.check(w.absent("ConfigMap", "a"))
		})
	}
}

func TestReorderedItemsAreRepairedUnlessAWebhookInsists(t *testing.T) {
	w := newWorld(t)
	const swapped = `[{"name": "b", "port": 2, "targetPort": 2}, {"name": "a", "port": 1, "targetPort": 1}]`
	order := func(want string) error { return contains(w.field("Service", "svc", "spec.ports"), "[map[name:"+want) }
	w.start(resources(object("svc", "v1", "Service", "{name: svc}", `spec: {ports: [{name: a, port: 1}, {name: b, port: 2}]}`)), bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	w.Patch("Service", w.in("svc"), `{spec: {ports: `+swapped+`}}`)
	w.until("updated Service")
	w.check(order("a"))

	w.mutate("", "services", `[{"op": "replace", "path": "/spec/ports", "value": `+swapped+`}]`)
	w.Patch("Service", w.in("svc"), `{metadata: {annotations: {note: one}}}`)
	w.until("updated Service")
	w.afterWake(func() { w.Patch("Service", w.in("svc"), `{metadata: {labels: {note: two}}}`) })
	w.silent()
	w.check(order("b"))
}

func TestWhatWeStopWantingIsRemovedAlsoAcrossARestart(t *testing.T) {
	w := newWorld(t)
	text := resources(
		object("plain", "v1", "ConfigMap", "{name: plain}", `data: "${schema.spec.data}"`),
		object("login", "v1", "Secret", "{name: login}", `stringData: "${schema.spec.data}"`),
	)
	w.start(text, bulkhead.Options{})
	w.setParent(`{data: {a: one, b: two}}`)
	w.converge()
	for _, step := range []struct{ data, plain, secret string }{
		{`{a: one}`, "map[a:one]", "map[a:b25l]"},
		{`{a: new}`, "map[a:new]", "map[a:bmV3]"}, // the fingerprint cannot see this one
	} {
		w.start(text, bulkhead.Options{})
		w.setParent(`{data: ` + step.data + `}`)
		w.converge()
		w.check(w.has("ConfigMap", "plain", "data", step.plain), w.has("Secret", "login", "data", step.secret))
	}
}

func TestAnEquivalentChangeLandsOnce(t *testing.T) {
	w := newWorld(t)
	w.start(resources(object("a", "engine.test/v1", "Widget", "{name: a}", `spec: "${schema.spec}"`)), bulkhead.Options{})
	w.setParent(`{v: x}`)
	w.converge()
	w.setParent(`{v: x, list: []}`)
	w.converge()
	w.check(w.has("Widget", "a", "spec.list", "[]"))
	w.silent()
}

// mutate installs a real admission webhook that patches a resource in the world's namespace.
func (w *world) mutate(group, resource, patch string) {
	var called atomic.Bool
	server := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.Name == "probe" {
			called.Store(true)
		} else {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(out).Encode(review)
	}))
	w.t.Cleanup(server.Close)
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	w.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: mutate.engine.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {url: "%[2]s", caBundle: "%[3]s"}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules:
  - {apiGroups: ["%[4]s"], apiVersions: ["*"], resources: [%[5]s], operations: [CREATE, UPDATE]}
  - {apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE, UPDATE]}
`, w.ns, server.URL, base64.StdEncoding.EncodeToString(ca), group, resource))
	w.eventually(func() error {
		w.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: probe, namespace: NS}}`)
		return expect(called.Load(), "the webhook is not called yet")
	})
}

func TestAMutatingWebhookCausesNoLoop(t *testing.T) {
	w := newWorld(t)
	w.mutate("apps", "deployments", `[{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/image"},
		{"op": "replace", "path": "/spec/template/spec/containers/0/ports/0/containerPort", "value": 8080}]`)
	text := resources(deployment("1"))
	w.start(text, bulkhead.Options{})
	w.setParent(`{image: one}`)
	w.converge()
	w.check(contains(w.field("Deployment", "web", "spec.template"), "mirror/image"))
	w.silent()
	w.afterWake(func() { w.Patch("Deployment", w.in("web"), `{metadata: {labels: {note: theirs}}}`) })
	w.silent()
	w.restartsWithoutWrites(text)
}

func TestAWebhookOnSecretDataCostsOneWriteAfterARestart(t *testing.T) {
	w := newWorld(t)
	w.mutate("", "secrets", `[{"op": "replace", "path": "/data/key", "value": "c2VhbGVk"}]`)
	text := resources(object("login", "v1", "Secret", "{name: login}", `stringData: {key: plain}`))
	w.setParent(`{}`)
	for _, writes := range []int{3, 1} {
		w.start(text, bulkhead.Options{})
		w.converge()
		w.check(expect(len(w.Requests().Writes()) == writes, "want %d writes:\n%s", writes, w.Requests()))
		w.silent()
	}
}

func TestAnIgnoredFieldIsLeftToItsAutoscaler(t *testing.T) {
	w := newWorld(t)
	text := resources(deployment("3", "policy: {ignore: [spec.replicas]}"))
	w.start(text, bulkhead.Options{})
	w.setParent(`{image: one}`)
	w.converge()
	w.setParent(`{image: two}`)
	w.converge()
	w.check(w.has("Deployment", "web", "spec.replicas", "3")) // not reset while it is still ours

	w.afterWake(func() {
		_, err := w.plane.Client().AppsV1().Deployments(w.ns).Patch(t.Context(), "web", types.MergePatchType,
			[]byte(`{"spec":{"replicas":7}}`), metav1.PatchOptions{FieldManager: "autoscaler"}, "scale")
		w.must(err)
	})
	w.silent()
	w.setParent(`{image: three}`)
	w.converge()
	w.check(w.has("Deployment", "web", "spec.replicas", "7"), contains(w.field("Deployment", "web", "spec.template"), "three"),
		expect(strings.Count(w.field("Deployment", "web", "metadata.managedFields"), "f:replicas") == 1, "we own the replicas again"))
	w.restartsWithoutWrites(text)
}

func TestAggregatedRulesAreLeftToTheirController(t *testing.T) {
	w := newWorld(t)
	w.start(resources(object("role", "rbac.authorization.k8s.io/v1", "ClusterRole", `{name: NS, labels: {v: "${schema.spec.v}"}}`,
		`rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}`, "policy: {ignore: [rules]}")), bulkhead.Options{})
	w.setParent(`{v: one}`)
	w.converge()
	w.afterWake(func() { w.Patch("ClusterRole", w.ns, `{rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`) })
	w.silent()
	w.setParent(`{v: two}`)
	w.converge()
	w.check(contains(fmt.Sprint(w.Get("ClusterRole", w.ns).Object), "pods", "v:two"))
}

// dropAsTypedController removes fields of a Widget's spec whenever they appear,
// as omitempty does in a controller that updates the whole object.
func (w *world) dropAsTypedController(name string, fields ...string) (drops *atomic.Int64) {
	drops = &atomic.Int64{}
	widgets := dynamic.NewForConfigOrDie(w.AdminConfig()).Resource(stackKind.GroupVersion().WithResource("widgets")).Namespace(w.ns)
	background(w.t, func(ctx context.Context) error {
		changes, err := widgets.Watch(ctx, metav1.ListOptions{ResourceVersion: "0"})
		if err != nil {
			return err
		}
		for event := range changes.ResultChan() {
			widget, ok := event.Object.(*unstructured.Unstructured)
			if !ok || widget.GetName() != name {
				continue
			}
			spec, _ := widget.Object["spec"].(map[string]any)
			before := len(spec)
			for _, field := range fields {
				delete(spec, field)
			}
			widget.SetFinalizers([]string{"engine.test/typed"})
			if len(spec) < before {
				if _, err := widgets.Update(ctx, widget, metav1.UpdateOptions{FieldManager: "typed-controller"}); err == nil {
					drops.Add(1)
				}
			}
		}
		return nil
	})
	return drops
}

func TestDroppedEmptyValuesAreNoDrift(t *testing.T) {
	w := newWorld(t)
	text := resources(object("a", "engine.test/v1", "Widget", "{name: a}", `spec: {v: x, list: [], matchLabels: {}}`))
	w.start(text, bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	w.dropAsTypedController("a", "list", "matchLabels")
	w.eventually(func() error { return w.has("Widget", "a", "spec", "map[v:x]") })
	w.restartsWithoutWrites(text)
	w.silent()
}

func TestAFightIsReportedAndSlowed(t *testing.T) {
	w := newWorld(t)
	drops := w.dropAsTypedController("a", "enabled")
	var held atomic.Int64
	w.setParent(`{}`)
	w.control(w.Config(), resources(object("a", "engine.test/v1", "Widget", "{name: a}", `spec: {v: x, enabled: false}`)), bulkhead.Options{
		Observer: bulkhead.Observer{OnPass: func(_ context.Context, _ *unstructured.Unstructured, result *bulkhead.Result) {
			if len(result.Objects) > 0 && result.Objects[0].Action == applyset.Held && result.RetryAfter > 0 {
				held.CompareAndSwap(0, drops.Load())
			}
		}},
	})
	w.eventually(func() error {
		return errors.Join(w.says("status:True", "typed-controller keeps reverting spec.enabled"), expect(held.Load() > 0, "no repair was held"))
	})
	w.check(expect(held.Load() <= 6, "%d rounds before the back-off", held.Load()))
	w.eventually(func() error { return expect(drops.Load() > held.Load()+1, "repairs have stopped for good") })
}

func TestALaggingCacheCausesNoSecondWrite(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "${schema.spec.v}"), cm("b", "x", when("b"))), bulkhead.Options{})
	lift := w.Lag("ConfigMap")
	for _, spec := range []string{`{v: one, b: true}`, `{v: two, b: true}`, `{v: two, b: false}`, `{v: two, b: true}`} {
		w.setParent(spec)
		stale := w.parent()
		w.check(expect(w.pass().IsReady(), "%s is not ready", spec))
		w.ResetRequests()
		_, err := w.engine.Reconcile(t.Context(), stale)
		w.check(err, expect(len(w.Requests()) == 0, "a pass on the parent as it was before our writes sent:\n%s", w.Requests()))
		w.silent()
	}
	w.afterWake(lift)
	w.silent()
	w.check(w.has("ConfigMap", "a", "data.v", "two"), w.present("ConfigMap", "b"))
}

func TestOneChangedItemOfAThousandIsOneWrite(t *testing.T) {
	w := newWorld(t)
	w.start(resources(object("many", "v1", "ConfigMap", `{name: "item-${i}"}`, `data: {v: "${i == 500 ? schema.spec.v : 'same'}"}`,
		`forEach: [{i: "${lists.range(1000)}"}]`)), bulkhead.Options{})
	w.setParent(`{v: one}`)
	w.converge()
	w.setParent(`{v: two}`)
	w.converge()
	w.check(w.has("ConfigMap", "item-500", "data.v", "two"), expect(len(w.Requests()) == 2, "want the item and the status:\n%s", w.Requests()))
}
