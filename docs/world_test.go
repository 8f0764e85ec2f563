// Package docs_test runs the manual's examples on a cluster in memory. Graphs
// and printed results are read from the pages, and the pages quote the Go.
package docs_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/jsonpath"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

// App is the parent in every example, with the fields that Go functions read.
type App struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Rotation int  `json:"rotation"`
		Days     int  `json:"days"`
		Cache    bool `json:"cache"`
	} `json:"spec"`
}

var (
	appKind = schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: "App"}
	appCRD  = definition("example.com", "App")
)

const (
	onePodRuns = `{replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1, conditions: [{type: Available, status: "True"}]}`
	completed  = `{completionTime: "2030-01-01T00:00:00Z", conditions: [{type: Complete, status: "True"}]}`
	failed     = `{conditions: [{type: Failed, status: "True", reason: BackoffLimitExceeded}]}`
)

func definition(group, kind string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[3]s.%[1]s},
  spec: {group: %[1]s, scope: Namespaced, names: {kind: %[2]s, plural: %[3]s}, versions: [{name: v1, served: true, storage: true,
  subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		group, kind, strings.ToLower(kind)+"s")
}

func shop(spec string) string {
	return `{apiVersion: example.com/v1, kind: App, metadata: {name: shop}, spec: ` + spec + `}`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// snippet returns the first block of a language in a section, which is named "page#Heading".
func snippet(t *testing.T, section, language string) string {
	t.Helper()
	page, heading, _ := strings.Cut(section, "#")
	text, err := os.ReadFile(page + ".md")
	must(t, err)
	_, body, _ := strings.Cut(string(text), "# "+heading+"\n")
	body, _, _ = strings.Cut(body, "\n## ")
	_, body, found := strings.Cut(body, "```"+language+"\n")
	if !found {
		t.Fatalf("%s has no %s block", section, language)
	}
	body, _, _ = strings.Cut(body, "```")
	return body
}

func parse(t *testing.T, text string) graph.Spec {
	t.Helper()
	spec, err := graph.Parse("graph.yaml", []byte(text))
	must(t, err)
	return spec
}

func graphIn(t *testing.T, section string) graph.Spec {
	t.Helper()
	return parse(t, snippet(t, section, "yaml"))
}

func compile(t *testing.T, parts ...graph.Spec) *graph.Graph {
	t.Helper()
	g, err := graph.Compile(t.Context(), graph.Build(parts...), graph.Options{})
	must(t, err)
	for _, warning := range g.Warnings() {
		t.Error(warning)
	}
	return g
}

// prints checks that a section shows a text.
func prints(t *testing.T, section, text string) {
	t.Helper()
	if shown := snippet(t, section, "text"); shown != text {
		t.Errorf("%s shows:\n%s\nand the product prints:\n%s", section, shown, text)
	}
}

// A world is a cluster on fake time. Its checks name an object "Kind name", and first let the controller settle.
type world struct {
	*clustertest.Cluster
	t      *testing.T
	engine *bulkhead.Engine
	stop   func()
}

func story(t *testing.T, tell func(*world)) {
	synctest.Test(t, func(t *testing.T) { tell(newWorld(t)) })
}

func newWorld(t *testing.T) *world {
	w := &world{Cluster: clustertest.New(t), t: t}
	w.Apply(appCRD)
	return w
}

func (w *world) run(parts ...graph.Spec) {
	w.t.Helper()
	engine, err := bulkhead.New(w.Config(), compile(w.t, parts...), bulkhead.Options{Name: "apps", SaveOutputs: true})
	must(w.t, err)
	w.serve(engine)
}

func (w *world) serve(engine *bulkhead.Engine, beside ...func(context.Context) error) {
	w.t.Helper()
	controller, err := bulkhead.NewController(engine, appKind, bulkhead.ControllerOptions{})
	must(w.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, start := range append(beside, controller.Start) {
		running.Go(func() {
			if err := start(ctx); err != nil {
				w.t.Error(err)
			}
		})
	}
	w.engine, w.stop = engine, func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(w.stop)
}

func (w *world) settle() { time.Sleep(10 * time.Second) }

func (w *world) set(spec string) {
	w.t.Helper()
	w.Apply(shop(spec))
	w.settle()
}

func (w *world) get(object string) *unstructured.Unstructured {
	w.t.Helper()
	w.settle()
	kind, name, _ := strings.Cut(object, " ")
	return w.Get(kind, name)
}

// field reads an object as kubectl's -o jsonpath does.
func (w *world) field(object, path string) string {
	w.t.Helper()
	reader := jsonpath.New(object).AllowMissingKeys(true)
	must(w.t, reader.Parse("{"+path+"}"))
	var text strings.Builder
	must(w.t, reader.Execute(&text, w.get(object).Object))
	return text.String()
}

func (w *world) has(object, path, want string) {
	w.t.Helper()
	if have := w.field(object, path); have != want {
		w.t.Fatalf("%s has %q at %s, want %q", object, have, path, want)
	}
}

// only checks the names of all objects of a kind.
func (w *world) only(kind string, names ...string) {
	w.t.Helper()
	w.settle()
	var have []string
	for _, object := range w.List(kind) {
		have = append(have, object.GetName())
	}
	if fmt.Sprint(have) != fmt.Sprint(names) {
		w.t.Fatalf("have the %ss %v, want %v", kind, have, names)
	}
}

// says checks the reason of shop's Ready condition, and words of its message.
func (w *world) says(reason string, words ...string) {
	w.t.Helper()
	have := w.field("App shop", `.status.conditions[?(@.type=="Ready")]`)
	for _, word := range append(words, `"reason":"`+reason+`"`) {
		if !strings.Contains(have, word) {
			w.t.Fatalf("Ready lacks %s: %s", word, have)
		}
	}
}
