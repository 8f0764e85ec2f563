package graph_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/bulkhead/bulkhead/graph"
)

func failingWith(err error, options ...graph.NodeOption) graph.Spec {
	return graph.Func("f", func(context.Context, *object, graph.Deps) (*corev1.ConfigMap, error) { return nil, err }, options...)
}

func TestAWalkSaysWhenToCallAFunctionAgain(t *testing.T) {
	readsLate := graph.StatusFunc("v", func(_ *object, deps graph.Deps) (*object, error) { return graph.Get[object](deps, "late") })
	for name, c := range map[string]struct {
		spec  graph.Spec
		retry bool
		after time.Duration
	}{
		"no object":    {failingWith(nil), false, 0},
		"a failure":    {failingWith(errRefused), true, 0},
		"a wait":       {failingWith(graph.Wait(nil)), true, 0},
		"a timed wait": {failingWith(graph.WaitFor(time.Hour, nil)), false, time.Hour},
		"a guard":      {failingWith(nil, graph.IncludeIf(func(*object, graph.Deps) (bool, error) { panic("oops") })), true, 0},
		"an output":    {graph.StatusFunc("v", func(*object, graph.Deps) (int, error) { return 0, errRefused }), true, 0},
		"another node": {graph.Build(readsLate, graph.Reference("late", "{apiVersion: v1, kind: Secret, metadata: {name: late}}")), false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			result := walk(t, "{}", nil, c.spec)
			wantEqual(t, []any{result.Retry, result.RetryAfter}, []any{c.retry, c.after})
		})
	}
}

func TestEveryFunctionHasADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf := make(chan struct{})
		defer close(deaf)
		g := compile(t, graph.Options{},
			graph.Func("polite", func(ctx context.Context, _ *object, _ graph.Deps) (*corev1.ConfigMap, error) {
				<-ctx.Done()
				return nil, errors.New("a text that may vary")
			}),
			widget("guarded", "v", graph.IncludeIf(func(*object, graph.Deps) (bool, error) { <-deaf; return true, nil })),
			widget("checked", "v", graph.ReadyIf(func(*object) bool { <-deaf; return true })),
			widget("sibling", "v"),
			graph.StatusFunc("v", func(*object, graph.Deps) (int, error) { <-deaf; return 1, nil }))
		result := g.Walk(t.Context(), parentWith(t, "{}"), nil, graph.WalkOptions{Timeout: time.Second})
		wantStates(t, result, states{"polite": graph.Failed, "guarded": graph.Failed, "checked": graph.Failed, "sibling": graph.Ready})
		for _, err := range []error{result.Node("polite").Err, result.Node("guarded").Err, result.Node("checked").Err, result.Outputs[0].Err} {
			wantError(t, err, "did not return within 1s")
		}
	})
}

func TestAFunctionCanTellAPlan(t *testing.T) {
	g := compile(t, graph.Options{}, graph.StatusFunc("v", func(_ *object, deps graph.Deps) (bool, error) { return deps.Planning(), nil }))
	for _, plan := range []bool{false, true} {
		wantEqual(t, g.Walk(t.Context(), parentWith(t, "{}"), nil, graph.WalkOptions{Plan: plan}).Outputs[0].Value, plan)
	}
}

// Run with -race: nothing orders what the function does after the walk.
func TestAFunctionThatIsLeftBehindReachesNoLiveObjectAndNoResult(t *testing.T) {
	late := make(chan error)
	slow := func(ctx context.Context, _ *object, deps graph.Deps) (*corev1.ConfigMap, error) {
		<-ctx.Done()
		time.Sleep(50 * time.Millisecond)
		deps.After(time.Now().Add(time.Hour))
		_, err := graph.Live[corev1.ConfigMap](deps, "a")
		late <- err
		return nil, err
	}
	g := compile(t, graph.Options{}, graph.Func("slow", slow))
	g.Walk(t.Context(), parentWith(t, "{}"), nil, graph.WalkOptions{Timeout: time.Millisecond})
	if err := <-late; err == nil || !strings.Contains(err.Error(), "did not return within") {
		t.Errorf("Live gave the error %v", err)
	}
}
