package engine_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
)

func (w *world) createConfigMap(meta metav1.ObjectMeta, manager string, keys ...string) {
	w.t.Helper()
	object := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{}}
	for _, key := range keys {
		object.Data[key] = "theirs"
	}
	_, err := w.plane.Client().CoreV1().ConfigMaps(w.ns).Create(w.t.Context(), object, metav1.CreateOptions{FieldManager: manager})
	w.must(err)
}

func answer(r *http.Request, code int, message string) *http.Response {
	body := fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"message":%q}`, code, message)
	return &http.Response{StatusCode: code, Request: r, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func TestAnObjectThatIsNotOursIsRefusedAndOutlivesUs(t *testing.T) {
	w := newWorld(t)
	w.createConfigMap(metav1.ObjectMeta{Name: "a"}, "helm", "v")
	version := w.field("ConfigMap", "a", "metadata.resourceVersion")
	w.start(resources(cm("a", "ours")), bulkhead.Options{})
	w.setParent(`{}`)
	w.until("already exists and is managed by helm")
	w.tearDown()
	w.check(w.has("ConfigMap", "a", "metadata.resourceVersion", version))
}

func TestAnotherParentsChildIsRefusedEvenForAdoption(t *testing.T) {
	w := newWorld(t)
	w.start(resources(cm("a", "${schema.metadata.name}", "policy: {adopt: true}")), bulkhead.Options{})
	rival := w.apply(`{apiVersion: engine.test/v1, kind: Stack, metadata: {name: rival, namespace: NS}}`)[0]
	_, err := w.engine.Reconcile(t.Context(), rival)
	w.must(err)
	w.setParent(`{}`)
	w.until(w.expand("it belongs to Stack.engine.test NS/rival"))
	w.check(w.has("ConfigMap", "a", "data.v", "rival"))

	w.Delete("Stack", w.in("rival"))
	_, err = w.engine.Reconcile(t.Context(), w.Get("Stack", w.in("rival")))
	w.must(err)
	w.converge()
	w.check(w.has("ConfigMap", "a", "data.v", "p"))
}

func TestTwoNodesCannotMakeOneObject(t *testing.T) {
	w := newWorld(t)
	text := resources(
		object("left", "v1", "ConfigMap", "{name: shared}", "data: {v: left}", when("left")),
		object("right", "v1", "ConfigMap", "{name: shared}", "data: {v: right}", when("right")),
	)
	w.start(text, bulkhead.Options{})
	w.setParent(`{left: false, right: true}`)
	w.converge()
	uid := w.field("ConfigMap", "shared", "metadata.uid")

	w.setParent(`{left: true, right: true}`)
	w.until("left: ", "node right makes it too")
	w.silent()
	w.restartsWithoutWrites(text)

	w.setParent(`{left: true, right: false}`)
	w.check(contains(w.pass().String(), "Ready=True", "updated"), w.has("ConfigMap", "shared", "data.v", "left"), w.has("ConfigMap", "shared", "metadata.uid", uid))
}

func TestAdoptionTakesOverClientSideFields(t *testing.T) {
	for manager, want := range map[string]string{
		"kubectl-client-side-apply": "map[v:ours]", "named": "map[v:ours]", "bystander": "map[old:theirs v:ours]",
	} {
		t.Run(manager, func(t *testing.T) {
			w := newWorld(t)
			w.createConfigMap(metav1.ObjectMeta{Name: "a"}, manager, "v", "old")
			w.start(resources(cm("a", "ours", "policy: {adopt: true, takeOver: [named]}")), bulkhead.Options{})
			w.setParent(`{}`)
			w.until("Ready=True", "adopted ConfigMap")
			w.check(w.has("ConfigMap", "a", "data", want))
			w.silent()
			w.tearDown()
			w.check(w.absent("ConfigMap", "a"))
		})
	}
}

func TestCreateOnlyNeverChangesContent(t *testing.T) {
	w := newWorld(t)
	node := func(policy string) string {
		return resources(object("login", "v1", "Secret", "{name: login}", `stringData: {key: "${schema.spec.v}"}`, "policy: {createOnly: true, "+policy+"}"))
	}
	const first = "Zmlyc3Q="
	w.start(node("keep: false"), bulkhead.Options{})
	w.setParent(`{v: first}`)
	w.converge()

	w.start(node("keep: true"), bulkhead.Options{}) // a new policy must still reach the object
	w.setParent(`{v: second}`)
	w.converge()
	w.silent()
	w.tearDown()
	w.check(w.has("Secret", "login", "data.key", first))

	w.start(node("adopt: true"), bulkhead.Options{})
	w.setParent(`{v: third}`)
	w.until("Ready=True", "adopted")
	w.check(w.has("Secret", "login", "data.key", first))
	w.restartsWithoutWrites(node("adopt: true"))
	w.tearDown()
	w.check(w.absent("Secret", "login"))
}

func TestRecreateNeedsThePolicyAnImmutableFieldAndAValidReplacement(t *testing.T) {
	job := func(policy string) string {
		return resources(object("job", "batch/v1", "Job", "{name: job}", `spec: {parallelism: "${schema.spec.parallel}",
  template: {spec: {restartPolicy: "${schema.spec.restart}", containers: [{name: main, image: "${schema.spec.image}"}]}}}`, "policy: {"+policy+"}"))
	}
	for name, c := range map[string]struct {
		policy, spec, want string
		replaced           bool
	}{
		"immutable":           {"recreate: true", `{image: two, parallel: 1, restart: Never}`, "recreated Job", true},
		"no policy":           {"recreate: false", `{image: two, parallel: 1, restart: Never}`, "field is immutable", false},
		"merely invalid":      {"recreate: true", `{image: one, parallel: -1, restart: Never}`, "must be greater than or equal to 0", false},
		"invalid replacement": {"recreate: true", `{image: two, parallel: 1, restart: Always}`, "restartPolicy", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.start(job(c.policy), bulkhead.Options{})
			w.setParent(`{image: one, parallel: 1, restart: Never}`)
			w.converge()
			uid := w.field("Job", "job", "metadata.uid")
			w.setParent(c.spec)
			w.until(c.want)
			w.check(w.present("Job", "job"), expect((w.field("Job", "job", "metadata.uid") != uid) == c.replaced, "replaced is not %v", c.replaced))
			w.silent()
		})
	}
}

func TestCreatingOnAServerThatRefusesTheVersionGuard(t *testing.T) {
	for _, code := range []int{http.StatusBadRequest, http.StatusConflict, http.StatusInternalServerError} {
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			w := newWorld(t)
			w.createConfigMap(metav1.ObjectMeta{Name: "taken"}, "someone", "v")
			w.newEngine(intercept(w.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
				if r.Method == http.MethodPatch {
					body, _ := io.ReadAll(r.Body)
					if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"resourceVersion":"1"`)) {
						return answer(r, code, "resourceVersion should not be set on objects to be created"), nil
					}
				}
				return next.RoundTrip(r)
			}), resources(object("a", "v1", "ConfigMap", "{name: a}", `data: "${schema.spec.data}"`), cm("taken", "ours")), bulkhead.Options{})
			w.setParent(`{data: {first: x}}`)
			w.until("created ConfigMap", "managed by someone")
			w.setParent(`{data: {second: x}}`)
			w.until("updated ConfigMap")
			w.check(w.has("ConfigMap", "a", "data", "map[second:x]"), w.has("ConfigMap", "taken", "data.v", "theirs"))
			w.tearDown()
			w.check(w.absent("ConfigMap", "a"))
		})
	}
}

func TestAConfinedEngineStaysInTheParentsNamespace(t *testing.T) {
	w := newWorld(t)
	w.start(resources(
		cm("near", "x"), object("far", "v1", "ConfigMap", "{name: NS, namespace: default}", "data: {}"),
		object("global", "engine.test/v1", "Global", "{name: NS, namespace: NS}", "spec: {}"),
		"- {id: peek, externalRef: {apiVersion: v1, kind: Service, metadata: {name: kubernetes, namespace: default}}}\n",
		"- {id: everywhere, externalRef: {apiVersion: v1, kind: Service, metadata: {selector: {matchLabels: {component: apiserver}}}}}\n",
	), bulkhead.Options{Confine: bulkhead.ToParentNamespace})
	w.setParent(`{}`)
	result := w.until("created ConfigMap")
	for _, id := range []string{"far", "global", "peek", "everywhere"} {
		w.check(contains(fmt.Sprint(result.Node(id).Err), "outside the parent's namespace"))
	}
	w.check(expect(!w.Exists("ConfigMap", w.ns) && !strings.Contains(fmt.Sprint(w.engine.Health()), "Service"), "it reached outside"))
}

func TestNamesFromUsersStayData(t *testing.T) {
	w := newWorld(t)
	w.start(resources(
		object("a", "v1", "ConfigMap", `{name: "${schema.spec.name}"}`, "data: {}"),
		`- {id: ref, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.spec.name}"}}}`+"\n",
	), bulkhead.Options{})
	w.setParent(`{name: ../secrets/x}`)
	result := w.pass()
	w.check(contains(fmt.Sprint(result.Node("a").Err), "metadata.name"), contains(fmt.Sprint(result.Node("ref").Err), "metadata.name"),
		expect(len(w.Requests()) == len(w.Requests().Writes())+strings.Count(w.Requests().String(), "/apis/engine.test"), "%s", w.Requests()))

	w.createSource()
	w.setParent(`{name: "source,metadata.name=source"}`)
	w.eventually(func() error { return contains(fmt.Sprint(w.pass().Node("ref")), "Waiting", "not") })
}

func TestAPlainListWithAnyParentAndNoCache(t *testing.T) {
	w := newWorld(t)
	applier, err := applyset.New(w.Config(), applyset.Options{Name: "plain"})
	w.must(err)
	w.createConfigMap(metav1.ObjectMeta{Name: "anchor"}, "someone")
	parent := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "anchor", Namespace: w.ns}}
	apply := func(opts applyset.PassOptions, children ...applyset.Child) *applyset.Result {
		w.ResetRequests()
		result, err := applier.Apply(t.Context(), parent, children, opts)
		w.must(err)
		return result
	}
	typed := applyset.Child{Object: &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "typed"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}}
	// As read from the server, with its uid, version and managedFields.
	copied := w.Get("ConfigMap", w.in("anchor"))
	copied.SetName("copied")
	given := copied.DeepCopy()
	generated := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"generateName": "x-"}}}

	w.check(contains(fmt.Sprint(apply(applyset.PassOptions{DryRun: true}, typed).Objects), "created Service"), w.absent("Service", "typed"))
	result := apply(applyset.PassOptions{}, typed, applyset.Child{Object: copied}, applyset.Child{Object: generated})
	w.check(contains(fmt.Sprint(result.Err()), "metadata.name is required"), w.present("Service", "typed"), w.present("ConfigMap", "copied"),
		expect(fmt.Sprint(copied) == fmt.Sprint(given), "the argument was changed"))

	applier, err = applyset.New(w.Config(), applyset.Options{Name: "plain"})
	w.check(err, apply(applyset.PassOptions{}, typed).Err(), w.absent("ConfigMap", "copied"))
	w.check(apply(applyset.PassOptions{}, typed).Err(), expect(len(w.Requests().Writes()) == 0, "%s", w.Requests()))
	w.check(expect(errors.Is(apply(applyset.PassOptions{}).Err(), applyset.ErrEmpty), "an empty list was taken at its word"), w.present("Service", "typed"))

	other, err := applyset.New(w.Config(), applyset.Options{Name: "other"})
	w.must(err)
	_, err = other.Apply(t.Context(), parent, nil, applyset.PassOptions{AllowEmpty: true})
	w.check(contains(fmt.Sprint(err), "a set that bulkhead.plain/v1 manages"))

	result, err = applier.Teardown(t.Context(), parent, applyset.PassOptions{})
	w.check(err, expect(result.TornDown, "%v", result), w.absent("Service", "typed"),
		w.has("ConfigMap", "anchor", "metadata.labels", "<nil>"), w.has("ConfigMap", "anchor", "metadata.annotations", "<nil>"))
}
