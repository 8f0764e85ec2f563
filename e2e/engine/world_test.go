// Package engine_test tries applyset and the engine on a real API server.
package engine_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

const patience = time.Minute

var stackKind = schema.GroupVersionKind{Group: "engine.test", Version: "v1", Kind: "Stack"}

const anything = `{type: object, x-kubernetes-preserve-unknown-fields: true}`

// crd defines a kind in a group, served as v1 and v2, with a status subresource.
func crd(group, kind, scope, spec, status string) string {
	version := fmt.Sprintf(`served: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {spec: %s, status: %s}}}`, spec, status)
	return fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[1]ss.%[2]s}
spec:
  group: %[2]s
  scope: %[4]s
  names: {kind: %[3]s, plural: %[1]ss}
  versions: [{name: v1, storage: true, %[5]s}, {name: v2, storage: false, %[5]s}]
`, strings.ToLower(kind), group, kind, scope, version)
}

var installKinds sync.Once

// A world is one test's namespace, with a parent named "p" and an engine for it.
type world struct {
	*clustertest.Cluster
	t     *testing.T
	plane *controlplane.Plane
	ns    string // also the engine's name

	engine *bulkhead.Engine
	stop   func()
	wakes  atomic.Int64
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	plane := controlplane.Shared(t)
	w := &world{Cluster: clustertest.Wrap(t, plane.Admin.Config), t: t, plane: plane, ns: plane.Namespace(t)}
	w.Timeout = patience
	installKinds.Do(func() {
		w.Apply(crd("engine.test", "Stack", "Namespaced", anything,
			`{type: object, x-kubernetes-preserve-unknown-fields: true, properties: {count: {type: integer, maximum: 10}}}`))
		w.Apply(crd("engine.test", "Widget", "Namespaced", anything, anything))
		w.Apply(crd("engine.test", "Global", "Cluster", anything, anything))
		w.Apply(crd("engine.test", "Strict", "Namespaced",
			`{type: object, required: [word], properties: {word: {type: string, pattern: "^[a-z-]+$"}}}`, anything))
	})
	return w
}

// expand puts the world's namespace, which is unique, in place of NS.
func (w *world) expand(text string) string { return placeholder.ReplaceAllString(text, w.ns) }

// Only the whole word: hashes and base64 can have those letters too.
var placeholder = regexp.MustCompile(`\bNS\b`)

func (w *world) compile(text string) *graph.Graph {
	w.t.Helper()
	spec, err := graph.Parse("test.yaml", []byte(w.expand(text)))
	w.must(err)
	g, err := graph.Compile(w.t.Context(), spec, graph.Options{})
	w.must(err)
	return g
}

func (w *world) newEngine(cfg *rest.Config, text string, opts bulkhead.Options) {
	w.t.Helper()
	if w.stop != nil {
		w.stop()
	}
	opts.Name, opts.SaveOutputs = w.ns, true
	engine, err := bulkhead.New(cfg, w.compile(text), opts)
	w.must(err)
	engine.OnWake(func(types.NamespacedName) { w.wakes.Add(1) })
	w.engine = engine
}

// start replaces the engine by one whose passes the test runs itself.
func (w *world) start(text string, opts bulkhead.Options) {
	w.t.Helper()
	w.newEngine(w.Config(), text, opts)
	w.stop = background(w.t, w.engine.Start)
	w.eventually(func() error {
		health := w.engine.Health()
		for _, h := range health {
			if h.State == informer.Syncing {
				return errors.New(h.String())
			}
		}
		return expect(len(health) > 0, "no watch yet")
	})
}

// control replaces the engine by one that a controller runs, for this namespace's parents.
func (w *world) control(cfg *rest.Config, text string, opts bulkhead.Options) {
	w.t.Helper()
	opts.Namespaces = []string{w.ns}
	w.newEngine(cfg, text, opts)
	controller, err := bulkhead.NewController(w.engine, stackKind, bulkhead.ControllerOptions{})
	w.must(err)
	w.stop = background(w.t, controller.Start)
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func (w *world) in(name string) string { return w.ns + "/" + name }

func (w *world) apply(text string) []*unstructured.Unstructured {
	w.t.Helper()
	return w.Apply(w.expand(text))
}

func (w *world) setParent(spec string) {
	w.t.Helper()
	w.apply(`{apiVersion: engine.test/v1, kind: Stack, metadata: {name: p, namespace: NS}, spec: ` + spec + `}`)
}

func (w *world) parent() *unstructured.Unstructured { return w.Get("Stack", w.in("p")) }

// pass runs one pass, and leaves only its requests on record.
func (w *world) pass() *bulkhead.Result {
	w.t.Helper()
	parent := w.parent()
	w.ResetRequests()
	result, err := w.engine.Reconcile(w.t.Context(), parent)
	w.must(err)
	return result
}

// until runs passes until one's result, as text, has every fragment.
func (w *world) until(fragments ...string) (result *bulkhead.Result) {
	w.t.Helper()
	w.eventually(func() error {
		result = w.pass()
		return errors.Join(expect(!result.Syncing, "syncing"), contains(result.String(), fragments...))
	})
	return result
}

func (w *world) converge() {
	w.t.Helper()
	w.until("Ready=True")
}

func (w *world) tearDown() {
	w.t.Helper()
	w.Delete("Stack", w.in("p"))
	w.until("every child is gone")
	w.check(w.absent("Stack", "p"))
}

// afterWake makes a change and returns once the engine has heard of it.
func (w *world) afterWake(change func()) {
	w.t.Helper()
	before := w.wakes.Load()
	change()
	w.eventually(func() error { return expect(w.wakes.Load() > before, "no wake-up") })
}

// silent runs passes, none of which may send a request.
func (w *world) silent() {
	w.t.Helper()
	for range 3 {
		if result := w.pass(); len(w.Requests()) > 0 {
			w.t.Fatalf("a settled pass sent:\n%s\n%s", w.Requests(), result)
		}
	}
}

// restartsWithoutWrites starts a new engine, which must find nothing to write.
func (w *world) restartsWithoutWrites(text string) {
	w.t.Helper()
	w.start(text, bulkhead.Options{})
	for syncing := true; syncing; {
		result := w.pass()
		if syncing = result.Syncing; len(w.Requests().Writes()) > 0 {
			w.t.Fatalf("a new engine wrote:\n%s\n%s", w.Requests().Writes(), result)
		}
	}
}

// field spells the value at a dotted path of an object in the world's namespace.
func (w *world) field(kind, name, path string) string {
	if !w.Exists(kind, w.in(name)) {
		return "<no object>"
	}
	value, _, _ := unstructured.NestedFieldNoCopy(w.Get(kind, w.in(name)).Object, strings.Split(path, ".")...)
	return fmt.Sprint(value)
}

func (w *world) has(kind, name, path, want string) error {
	got := w.field(kind, name, path)
	return expect(got == want, "%s %s: %s is %s, want %s", kind, name, path, got, want)
}

func (w *world) present(kind, name string) error {
	return expect(w.Exists(kind, w.in(name)), "%s %s is missing", kind, name)
}

func (w *world) absent(kind, name string) error {
	return expect(!w.Exists(kind, w.in(name)), "%s %s exists", kind, name)
}

// says checks the parent's saved conditions.
func (w *world) says(fragments ...string) error {
	return contains(w.field("Stack", "p", "status.conditions"), fragments...)
}

func (w *world) eventually(check func() error) {
	w.t.Helper()
	controlplane.Eventually(w.t, patience, check)
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) check(errs ...error) {
	w.t.Helper()
	w.must(errors.Join(errs...))
}

func expect(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func contains(text string, fragments ...string) error {
	for _, fragment := range fragments {
		if !strings.Contains(text, fragment) {
			return fmt.Errorf("%q is not in:\n%s", fragment, text)
		}
	}
	return nil
}

// cm is a node that makes a ConfigMap named after it.
func cm(id, value string, modifiers ...string) string {
	return object(id, "v1", "ConfigMap", fmt.Sprintf("{name: %s}", id), fmt.Sprintf("data: {v: %q}", value), modifiers...)
}

func object(id, apiVersion, kind, metadata, body string, modifiers ...string) string {
	template := fmt.Sprintf("template: {apiVersion: %s, kind: %s, metadata: %s, %s}", apiVersion, kind, metadata, body)
	return fmt.Sprintf("- {id: %s, %s}\n", id, strings.Join(append(modifiers, template), ", "))
}

func when(field string) string { return fmt.Sprintf(`includeWhen: ["${schema.spec.%s}"]`, field) }

func resources(nodes ...string) string { return "resources:\n" + strings.Join(nodes, "") }

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func intercept(cfg *rest.Config, handle func(*http.Request, http.RoundTripper) (*http.Response, error)) *rest.Config {
	cfg = rest.CopyConfig(cfg)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) { return handle(r, next) })
	})
	return cfg
}
