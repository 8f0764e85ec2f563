package bulkhead_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

var server = flag.String("kubeconfig", "", "kubeconfig of a throwaway control plane, on which to run the stories in place of the cluster in memory")

// A world is one story's cluster, namespace and controller. In its texts, NS stands
// for the namespace, which is unique and so also names the engine and an API group.
type world struct {
	*clustertest.Cluster
	t     *testing.T
	ns    string
	admin dynamic.Interface

	// config is what the next engine gets.
	config *rest.Config
	engine *bulkhead.Engine
	stop   func()

	mu      sync.Mutex
	results []*bulkhead.Result
	log     []string
}

var stories atomic.Int64

// story runs on fake time and the cluster in memory or, with -kubeconfig, on a real one.
func story(t *testing.T, tell func(*world)) {
	t.Helper()
	if *server == "" {
		inMemory(t, tell)
		return
	}
	t.Parallel()
	config, err := clientcmd.BuildConfigFromFlags("", *server)
	must(t, err)
	config.QPS = -1
	tell(newWorld(t, clustertest.Wrap(t, config)))
}

// inMemory is for a story that takes hours, or rests on no behaviour of the server.
func inMemory(t *testing.T, tell func(*world)) {
	t.Helper()
	if *server != "" {
		t.Skip("runs in memory only")
	}
	synctest.Test(t, func(t *testing.T) { tell(newWorld(t, clustertest.New(t))) })
}

func newWorld(t *testing.T, cluster *clustertest.Cluster) *world {
	w := &world{Cluster: cluster, t: t, ns: fmt.Sprintf("story-%d-%d", os.Getpid(), stories.Add(1)), config: cluster.Config(), stop: func() {}}
	w.admin = dynamic.NewForConfigOrDie(cluster.AdminConfig())
	w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS}}`)
	w.apply(definition("App", anything))
	t.Cleanup(func() { w.stop() })
	return w
}

const anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`

// definition is a CRD in the story's group.
func definition(kind, spec string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.NS.test},
  spec: {group: NS.test, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: %[3]s, status: %[4]s}}}}]}}`,
		strings.ToLower(kind), kind, spec, anything)
}

func (w *world) expand(text string) string { return placeholder.ReplaceAllString(text, w.ns) }

// Only the whole word: hashes and base64 can have those letters too.
var placeholder = regexp.MustCompile(`\bNS\b`)

func (w *world) apply(text string) *unstructured.Unstructured {
	w.t.Helper()
	return w.Apply(w.expand(text))[0]
}

// at splits "Kind name" or "Kind namespace/name" for the cluster's helpers.
func (w *world) at(object string) (kind, name string) {
	kind, name, _ = strings.Cut(w.expand(object), " ")
	if slices.Contains([]string{"App", "Gadget"}, kind) {
		kind += "." + w.ns + ".test"
	}
	if !strings.Contains(name, "/") && !slices.Contains([]string{"Namespace", "CustomResourceDefinition", "StorageClass"}, kind) {
		name = w.ns + "/" + name
	}
	return kind, name
}

func (w *world) get(object string) *unstructured.Unstructured { return w.Get(w.at(object)) }
func (w *world) delete(object string)                         { w.Delete(w.at(object)) }

func (w *world) patch(object, patch string) {
	w.t.Helper()
	kind, name := w.at(object)
	w.Patch(kind, name, w.expand(patch))
}

func (w *world) setStatus(object, status string) {
	w.t.Helper()
	kind, name := w.at(object)
	w.SetStatus(kind, name, status)
}

// setApp creates or replaces the spec of a parent.
func (w *world) setApp(name, spec string) *unstructured.Unstructured {
	w.t.Helper()
	return w.apply(`{apiVersion: NS.test/v1, kind: App, metadata: {name: ` + name + `, namespace: NS}, spec: ` + spec + `}`)
}

// client reaches an object's resource as a person would, for what the helpers do not do.
func (w *world) client(like *unstructured.Unstructured) dynamic.ResourceInterface {
	resource := like.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(like.GetKind()) + "s")
	return w.admin.Resource(resource).Namespace(like.GetNamespace())
}

// create writes an object with a plain create, as a tool that is no applier does.
func (w *world) create(manager string, object *unstructured.Unstructured) {
	w.t.Helper()
	object = object.DeepCopy()
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	_, err := w.client(object).Create(w.t.Context(), object, metav1.CreateOptions{FieldManager: manager})
	must(w.t, err)
}

func (w *world) parse(text string) graph.Spec {
	w.t.Helper()
	spec, err := graph.Parse("story.yaml", []byte(w.expand(text)))
	must(w.t, err)
	return spec
}

func (w *world) compile(parts ...graph.Spec) *graph.Graph {
	w.t.Helper()
	g, err := graph.Compile(w.t.Context(), graph.Build(parts...), graph.Options{})
	must(w.t, err)
	return g
}

// newEngine stops the controller, and makes an engine that does not run.
func (w *world) newEngine(g *graph.Graph, opts bulkhead.Options) *bulkhead.Engine {
	w.t.Helper()
	w.stop()
	onPass := opts.Observer.OnPass
	opts.Name, opts.SaveOutputs = w.ns, true
	opts.Observer.OnPass = func(ctx context.Context, parent *unstructured.Unstructured, result *bulkhead.Result) {
		w.mu.Lock()
		w.results = append(w.results, result)
		w.mu.Unlock()
		if onPass != nil {
			onPass(ctx, parent, result)
		}
	}
	var err error
	w.engine, err = bulkhead.New(w.config, g, opts)
	must(w.t, err)
	return w.engine
}

// run replaces the controller by a new one for a graph in YAML.
func (w *world) run(text string) {
	w.t.Helper()
	w.runWith(w.compile(w.parse(text)), bulkhead.Options{}, 0)
}

func (w *world) runWith(g *graph.Graph, opts bulkhead.Options, workers int) {
	w.t.Helper()
	kind := schema.GroupVersionKind{Group: w.ns + ".test", Version: "v1", Kind: "App"}
	controller, err := bulkhead.NewController(w.newEngine(g, opts), kind, bulkhead.ControllerOptions{Workers: workers})
	must(w.t, err)
	ctx, cancel := context.WithCancel(logr.NewContext(context.Background(), funcr.New(func(_, line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log = append(w.log, line)
	}, funcr.Options{})))
	done := make(chan error, 1)
	go func() { done <- controller.Start(ctx) }()
	w.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			w.t.Error(err)
		}
	})
}

// intercept lets a function answer some requests of the next engine. Nil passes one on.
func (w *world) intercept(answer func(*http.Request) *http.Response) {
	w.config = w.Config()
	w.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if response := answer(r); response != nil {
				return response, nil
			}
			return next.RoundTrip(r)
		})
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func reply(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func refusal(code int, reason, message string) *http.Response {
	return reply(code, fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":%d,"reason":%q,"message":%q}`, code, reason, message))
}

// bodyOf reads a request's body without using it up.
func bodyOf(r *http.Request) string {
	if r.GetBody == nil {
		return ""
	}
	body, _ := r.GetBody()
	data, _ := io.ReadAll(body)
	return string(data)
}

// passes returns the results so far, and lines the log.
func (w *world) passes() []*bulkhead.Result {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.results)
}

func (w *world) lines() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.log)
}

// A check says what is not so yet.
type check func() error

// within fails the story unless the checks all hold at some moment before the limit.
func (w *world) within(limit time.Duration, checks ...check) {
	w.t.Helper()
	began := time.Now()
	for deadline := began.Add(limit); ; time.Sleep(min(20*time.Millisecond+time.Since(began)/20, time.Until(deadline))) {
		var errs []error
		for _, c := range checks {
			errs = append(errs, c())
		}
		err := errors.Join(errs...)
		if err == nil {
			return
		}
		if !time.Now().Before(deadline) {
			passes := w.passes()
			w.t.Fatalf("after %v: %v\nthe last passes: %.2000v", limit, err, passes[max(0, len(passes)-2):])
		}
	}
}

func (w *world) until(checks ...check) { w.t.Helper(); w.within(time.Minute, checks...) }
func (w *world) now(checks ...check)   { w.t.Helper(); w.within(0, checks...) }

// still gives the controller time to do wrong, and then checks.
func (w *world) still(checks ...check) {
	w.t.Helper()
	if *server == "" {
		time.Sleep(time.Minute)
	}
	time.Sleep(time.Second)
	w.now(checks...)
}

func holds(ok bool, format string, args ...any) check {
	return func() error {
		if ok {
			return nil
		}
		return fmt.Errorf(format, args...)
	}
}

func mentions(text string, fragments ...string) check {
	missing := slices.DeleteFunc(slices.Clone(fragments), func(f string) bool { return strings.Contains(text, f) })
	return holds(len(missing) == 0, "%q is not in: %s", missing, text)
}

// field makes one request, as the object may go at any moment.
func (w *world) field(object, path string) string {
	kind, key := w.at(object)
	namespace, name, _ := cache.SplitMetaNamespaceKey(key)
	gk := schema.ParseGroupKind(kind)
	gk.Group = cmp.Or(gk.Group, groups[gk.Kind])
	resource, _ := meta.UnsafeGuessKindToResource(gk.WithVersion("v1"))
	live, err := w.admin.Resource(resource).Namespace(namespace).Get(w.t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "<no object>"
	}
	must(w.t, err)
	value, _, _ := unstructured.NestedFieldNoCopy(live.Object, strings.Split(path, ".")...)
	return fmt.Sprint(value)
}

var groups = map[string]string{"Deployment": "apps", "StatefulSet": "apps", "Job": "batch", "CustomResourceDefinition": "apiextensions.k8s.io"}

func (w *world) has(object, path, want string) check {
	return func() error {
		got := w.field(object, path)
		return holds(got == w.expand(want), "%s: %s is %s, want %s", object, path, got, want)()
	}
}

func (w *world) gone(object string) check { return w.has(object, "kind", "<no object>") }
func (w *world) alive(object string) check {
	return w.has(object, "metadata.deletionTimestamp", "<nil>")
}

// same holds while an object is the one that is there now.
func (w *world) same(object string) check {
	uid := w.has(object, "metadata.uid", string(w.get(object).GetUID()))
	return func() error { return errors.Join(uid(), w.alive(object)()) }
}

func (w *world) released(object string) check {
	return func() error {
		return errors.Join(w.alive(object)(), w.has(object, "metadata.labels.bulkhead/manager", "<nil>")())
	}
}

// says checks the Ready condition of a parent, for its present generation.
func (w *world) says(app string, fragments ...string) check {
	return func() error {
		all := []string{"observedGeneration:" + w.field("App "+app, "metadata.generation") + " "}
		for _, fragment := range fragments {
			all = append(all, w.expand(fragment))
		}
		return mentions(w.field("App "+app, "status.conditions"), all...)()
	}
}

func (w *world) ready(app string) check { return w.says(app, "status:True") }

// reported checks all the results so far, with their diffs and warnings.
func (w *world) reported(fragments ...string) check {
	return func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		var text strings.Builder
		for _, result := range w.results {
			fmt.Fprintln(&text, result, result.Warnings)
			for _, child := range result.Objects {
				text.WriteString(child.Diff.String())
			}
		}
		return mentions(text.String(), fragments...)()
	}
}

// logged holds once one line of the default log has all the fragments.
func (w *world) logged(fragments ...string) check {
	return func() error {
		w.mu.Lock()
		defer w.mu.Unlock()
		found := slices.ContainsFunc(w.log, func(line string) bool { return mentions(line, fragments...)() == nil })
		return holds(found, "no line has %q in:\n%s", fragments, strings.Join(w.log, "\n"))()
	}
}

// silent checks that a while passes with no request but for watches.
func (w *world) silent() {
	w.t.Helper()
	w.still()
	w.ResetRequests()
	w.still()
	w.now(holds(w.sent() == w.sent("watch "), "it is not silent:\n%s", w.Requests()))
}

// restart replaces the controller, and checks that the new one writes nothing.
func (w *world) restart(g *graph.Graph) {
	w.t.Helper()
	w.still()
	w.stop()
	w.ResetRequests()
	passes := len(w.passes())
	w.runWith(g, bulkhead.Options{}, 0)
	w.until(func() error {
		return holds(slices.ContainsFunc(w.passes()[passes:], func(r *bulkhead.Result) bool { return !r.Syncing }), "no pass has run")()
	})
	w.still()
	w.now(holds(len(w.Requests().Writes()) == 0, "the restart wrote:\n%s", w.Requests().Writes()))
}

func (w *world) start(parts ...graph.Spec) *graph.Graph {
	w.t.Helper()
	g := w.compile(parts...)
	w.runWith(g, bulkhead.Options{}, 0)
	return g
}

func (w *world) ledger() string {
	return w.field("App p", "metadata.annotations.bulkhead/ledger")
}

// plans checks the plan for a parent with another spec, or with its own if that is "".
func (w *world) plans(app, spec string, fragments ...string) {
	w.t.Helper()
	parent := w.get("App " + app)
	if spec != "" {
		parent.Object["spec"] = w.object(`{apiVersion: v1, kind: App, metadata: {name: p}, spec: ` + spec + `}`).Object["spec"]
	}
	plan, err := w.engine.Plan(w.t.Context(), parent)
	must(w.t, err)
	for _, fragment := range fragments {
		w.now(mentions(plan.String(), w.expand(fragment)))
	}
}

// sent counts the requests since the last reset whose line has all the fragments.
func (w *world) sent(fragments ...string) (n int) {
	for _, request := range w.Requests() {
		if mentions(request.String(), fragments...)() == nil {
			n++
		}
	}
	return n
}
