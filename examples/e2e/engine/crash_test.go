package engine_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
)

// The parent's spec lists ConfigMaps, and may ask for a ServiceAccount in
// another namespace. A rival parent and a stranger each own a name that it wants too.
var crashGraph = resources(
	object("items", "v1", "ConfigMap", `{name: "${n}"}`, `data: {v: "${schema.spec.v}"}`, `forEach: [{"n": "${schema.spec.items}"}]`),
	object("account", "v1", "ServiceAccount", "{name: account, namespace: NS-far, annotations: {count: '${string(size(items))}'}}", "", when("account")),
	object("taken", "v1", "ConfigMap", `{name: "${n}"}`, "data: {}", `forEach: [{"n": "${schema.spec.taken}"}]`),
) + `status: {count: "${size(items)}"}`

type crashSpec struct {
	items, v string
	account  bool
}

func (s crashSpec) children() []string {
	names := strings.Split(s.items, ",")
	if s.account {
		names = append(names, "account")
	}
	slices.Sort(names)
	return names
}

// A crashStep takes the parent from one spec to another. Nil is no parent.
type crashStep struct {
	name     string
	from, to *crashSpec
}

var (
	crashSteps = []crashStep{
		{"create", nil, &crashSpec{"a", "one", true}},
		{"change", &crashSpec{"a", "one", false}, &crashSpec{"a,b", "two", true}},
		{"shrink", &crashSpec{"a,b", "one", true}, &crashSpec{"a", "one", false}},
		{"teardown", &crashSpec{"a", "one", true}, nil},
	}
	changedSpec = &crashSpec{"b", "three", false}
)

// A crash is one way to lose the nth request.
type crash struct {
	tookEffect bool // the server got it, and only the answer is lost
	fatal      bool // so is every later request
	newSpec    bool // the spec changes before the next engine starts
	lagging    bool // the next engine's caches, and its parent, are from before the crash
}

func TestCrashAtEveryRequest(t *testing.T) {
	for _, step := range crashSteps {
		t.Run(step.name, func(t *testing.T) {
			lab := newCrashLab(newWorld(t))
			runs := 0
			for _, c := range []crash{
				{fatal: true}, {fatal: true, tookEffect: true, newSpec: true}, {tookEffect: true}, {newSpec: true},
				{fatal: true, tookEffect: true, lagging: true}, {fatal: true, lagging: true, newSpec: true},
			} {
				n := 1
				for ; lab.run(step, c, n); n++ {
					runs++
				}
				lab.check(expect(n > 3, "%+v: only %d requests to lose", c, n-1))
			}
			t.Logf("%d crashes", runs)
		})
	}
}

type crashLab struct {
	*world
	graph    *graph.Graph
	registry *informer.Registry
	foreign  string // the versions of the objects that are not ours

	mu     sync.Mutex
	wanted []string // by the spec on the server
	wrong  []string
}

func newCrashLab(w *world) *crashLab {
	lab := &crashLab{world: w, graph: w.compile(crashGraph)}
	w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS-far}}`)
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: strangers, namespace: NS}}`)
	var err error
	lab.registry, err = informer.New(w.Config(), informer.Options{})
	w.must(err)
	background(w.t, lab.registry.Start)

	// The rival's engine stays, which keeps the shared caches warm.
	w.engine, _ = lab.newEngine(func(*http.Request) (before, after error) { return nil, nil })
	rival := w.apply(`{apiVersion: engine.test/v1, kind: Stack, metadata: {name: rival, namespace: NS}, spec: {items: [rivals], v: x, account: false, taken: []}}`)[0]
	w.eventually(func() error {
		result, err := w.engine.Reconcile(w.t.Context(), rival)
		return errors.Join(err, expect(result.IsReady(), "%s", result))
	})
	lab.foreign = lab.foreignVersions()
	return lab
}

func (lab *crashLab) foreignVersions() string {
	return lab.Get("ConfigMap", lab.in("strangers")).GetResourceVersion() + " " + lab.Get("ConfigMap", lab.in("rivals")).GetResourceVersion()
}

// newEngine starts an engine whose requests lose decides about, and whose deletes are checked.
func (lab *crashLab) newEngine(lose func(*http.Request) (before, after error)) (*bulkhead.Engine, func()) {
	cfg := intercept(lab.Config(), func(r *http.Request, next http.RoundTripper) (*http.Response, error) {
		before, after := lose(r)
		if before != nil {
			return nil, before
		}
		response, err := next.RoundTrip(r)
		if err == nil && r.Method == http.MethodDelete && response.StatusCode < 300 {
			lab.mu.Lock()
			defer lab.mu.Unlock()
			if name := path.Base(r.URL.Path); slices.Contains(lab.wanted, name) {
				lab.wrong = append(lab.wrong, name)
			}
		}
		if err == nil && after != nil {
			_, _ = io.Copy(io.Discard, response.Body)
			return nil, errors.Join(after, response.Body.Close())
		}
		return response, err
	})
	engine, err := bulkhead.New(cfg, lab.graph, bulkhead.Options{Name: lab.ns, SaveOutputs: true, Registry: lab.registry})
	lab.must(err)
	stop := background(lab.t, engine.Start)
	lab.eventually(func() error {
		return expect(strings.Count(fmt.Sprint(engine.Health()), "Healthy") == 2, "%v", engine.Health())
	})
	return engine, stop
}

func (lab *crashLab) want(spec *crashSpec, taken string) {
	var names []string
	if spec == nil {
		lab.Delete("Stack", lab.in("p"))
	} else {
		names = spec.children()
		lab.setParent(fmt.Sprintf(`{items: [%s], v: %s, account: %v, taken: [%s]}`, spec.items, spec.v, spec.account, taken))
	}
	lab.mu.Lock()
	defer lab.mu.Unlock()
	lab.wanted = names
}

// settle reconciles until the cluster has exactly what the spec wants.
func (lab *crashLab) settle(engine *bulkhead.Engine, spec *crashSpec, story string) {
	lab.t.Helper()
	lab.eventually(func() error {
		var result *bulkhead.Result
		if parent := lab.parentIfAny(); parent != nil {
			var err error
			if result, err = engine.Reconcile(lab.t.Context(), parent); err != nil {
				return err
			}
		}
		got, err := lab.children(spec)
		if spec == nil {
			return errors.Join(err, expect(len(got) == 0 && lab.parentIfAny() == nil, "%s: left %v after %v", story, got, result))
		}
		return errors.Join(err, expect(slices.Equal(got, spec.children()), "%s: has %v after %v", story, got, result))
	})
}

func (lab *crashLab) parentIfAny() *unstructured.Unstructured {
	if !lab.Exists("Stack", lab.in("p")) {
		return nil
	}
	return lab.parent()
}

func (lab *crashLab) children(spec *crashSpec) (names []string, err error) {
	for _, name := range []string{"a", "b"} {
		if value := lab.field("ConfigMap", name, "data.v"); value != "<no object>" {
			names = append(names, name)
			err = errors.Join(err, expect(spec == nil || value == spec.v, "%s has %s", name, value))
		}
	}
	if lab.Exists("ServiceAccount", lab.ns+"-far/account") {
		names = append(names, "account")
	}
	slices.Sort(names)
	return names, err
}

// run loses the nth request of a step, recovers with a new engine and tears
// down. It reports whether the step had that many requests.
func (lab *crashLab) run(step crashStep, c crash, n int) (crashed bool) {
	story := fmt.Sprintf("request %d, %+v", n, c)
	var mu sync.Mutex
	armed, count := false, 0
	engine, stop := lab.newEngine(func(*http.Request) (before, after error) {
		mu.Lock()
		defer mu.Unlock()
		if !armed {
			return nil, nil
		}
		switch count++; {
		case count == n && c.tookEffect:
			return nil, errors.New("the answer was lost")
		case count == n, count > n && c.fatal:
			return errors.New("the request was lost"), nil
		}
		return nil, nil
	})
	if step.from != nil {
		lab.want(step.from, "")
		lab.settle(engine, step.from, story)
	}
	var lifts []func()
	if c.lagging {
		lifts = []func(){lab.Lag("ConfigMap"), lab.Lag("ServiceAccount")}
	}
	stale := []*unstructured.Unstructured{lab.parentIfAny()}
	lab.want(step.to, "rivals, strangers")
	stale = append(stale, lab.parent())
	mu.Lock()
	armed = true
	mu.Unlock()
	for range 2 { // the second pass is the retry of an engine that survived, and narrows the record
		_, _ = engine.Reconcile(lab.t.Context(), stale[1]) // a lost request may stop the pass from starting
	}
	stop()

	final := step.to
	if c.newSpec && final != nil {
		final = changedSpec
		lab.want(final, "rivals")
	}
	engine, stop = lab.newEngine(func(*http.Request) (before, after error) { return nil, nil })
	defer stop()
	for _, parent := range append(stale, lab.parentIfAny()) {
		if c.lagging && parent != nil {
			_, err := engine.Reconcile(lab.t.Context(), parent)
			lab.must(err)
		}
	}
	for _, lift := range lifts {
		lift()
	}
	if lab.settle(engine, final, story); final != nil {
		lab.want(nil, "")
		lab.settle(engine, nil, story)
	}
	lab.check(expect(len(lab.wrong) == 0, "%s: deleted %v, which was wanted", story, lab.wrong),
		expect(lab.foreignVersions() == lab.foreign, "%s: touched what is not ours", story))
	return count >= n
}
