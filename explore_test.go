package bulkhead_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

type step = func(*clustertest.Cluster)

// explore has no assertion: a disturbed run must only end where the undisturbed one does.
func explore(t *testing.T, text string, runs int, steps ...step) {
	exploreWith(t, parse(t, text), clustertest.Scenario{Steps: steps, Runs: runs, Parallel: true})
}

func parse(t *testing.T, text string) graph.Spec {
	spec, err := graph.Parse("graph.yaml", []byte(text))
	must(t, err)
	return spec
}

// exploreWith completes a scenario with the kind App and its controller.
func exploreWith(t *testing.T, spec graph.Spec, s clustertest.Scenario) {
	if *server != "" {
		t.Skip("runs in memory only")
	}
	g, err := graph.Compile(t.Context(), spec, graph.Options{})
	must(t, err)
	setup := s.Setup
	s.Setup = func(c *clustertest.Cluster) {
		c.Apply(strings.ReplaceAll(definition("App", anything), "NS", "apps"))
		c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {v: given}}`)
		if setup != nil {
			setup(c)
		}
	}
	s.Run = func(ctx context.Context, config *rest.Config) error {
		engine, err := bulkhead.New(config, g, bulkhead.Options{Name: "apps", SaveOutputs: true})
		if err != nil {
			return err
		}
		controller, err := bulkhead.NewController(engine, schema.GroupVersionKind{Group: "apps.test", Version: "v1", Kind: "App"}, bulkhead.ControllerOptions{})
		if err != nil {
			return err
		}
		return controller.Start(ctx)
	}
	s.Patience = 6 * time.Minute
	clustertest.Explore(t, s)
}

// playing follows a step by half a minute in which another controller does its work.
func playing(controller, s step) step {
	return func(c *clustertest.Cluster) {
		s(c)
		for pause := 500 * time.Millisecond; pause < 10*time.Second; pause += pause / 3 {
			time.Sleep(pause)
			controller(c)
		}
	}
}

func setSpec(spec string) step {
	return func(c *clustertest.Cluster) {
		c.Apply(`{apiVersion: apps.test/v1, kind: App, metadata: {name: p}, spec: ` + spec + `}`)
	}
}

func deleteApp(c *clustertest.Cluster) { c.Delete("App", "p") }

func TestExploreRandomGraphs(t *testing.T) {
	eachSeed(t, 4, func(t *testing.T, random *rand.Rand) {
		text, specs := randomGraph(random), []string{randomSpec(random), randomSpec(random), randomSpec(random)}
		t.Log(text, specs)
		explore(t, text, 30, setSpec(specs[0]), setSpec(specs[1]), setSpec(specs[2]), deleteApp)
	})
}

func TestExploreAnObjectThatMoves(t *testing.T) {
	explore(t, `resources:
- {id: input, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: input}}}
- {id: plain, includeWhen: ["${!schema.spec.tls}"], template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}}
- {id: secure, includeWhen: ["${schema.spec.tls}"], template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {issuer: "${input.data.issuer}"}}}}`,
		60, setSpec(`{tls: false}`), func(c *clustertest.Cluster) {
			c.Patch("ConfigMap", "input", `{data: {issuer: us}}`)
			setSpec(`{tls: true}`)(c)
		})
}

func TestExploreARecreate(t *testing.T) {
	explore(t, immutableConfig, 60, setSpec(`{v: red}`), setSpec(`{v: blue}`))
}

func TestExploreATeardown(t *testing.T) {
	explore(t, oneChild, 100, setSpec(`{v: red}`), deleteApp)
}
