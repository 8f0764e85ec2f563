package bulkhead_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
)

func TestVariablesReachTheGraph(t *testing.T) {
	inMemory(t, func(w *world) {
		g, err := graph.Compile(w.t.Context(), graph.Status("region", "${region}"), graph.Options{CEL: []cel.EnvOption{cel.Variable("region", cel.StringType)}})
		must(w.t, err)
		w.setApp("p", `{}`)
		w.runWith(g, bulkhead.Options{Variables: map[string]any{"region": "north"}}, 0)
		w.until(w.ready("p"), w.has("App p", "status.region", "north"))
	})
}

func TestAFunctionThatWaitsForADurationIsLeftAloneUntilThenOrUntilWoken(t *testing.T) {
	inMemory(t, func(w *world) {
		var calls atomic.Int64
		w.setApp("p", `{}`)
		w.runWith(w.compile(function(func(context.Context) error {
			calls.Add(1)
			return graph.WaitFor(time.Hour, errors.New("the backup runs"))
		})), bulkhead.Options{}, 0)
		w.still(w.says("p", "reason:Waiting", "the backup runs"))
		before := calls.Load()
		time.Sleep(58 * time.Minute)
		w.now(holds(calls.Load() == before, "called early"))
		time.Sleep(2 * time.Minute)
		w.now(holds(calls.Load() > before, "not called"))

		w.engine.Wake(types.NamespacedName{Namespace: w.ns, Name: "p"})
		w.still()
		wokenBy := w.passes()[len(w.passes())-1].WokenBy
		w.now(holds(slices.Equal(wokenBy, []string{"Engine.Wake"}), "woken by %q", wokenBy))
	})
}

func TestOnlyAPlanIsPlanning(t *testing.T) {
	inMemory(t, func(w *world) {
		var effects atomic.Int64
		engine := w.newEngine(w.compile(graph.StatusFunc("v", func(_ *parent, deps graph.Deps) (bool, error) {
			if !deps.Planning() {
				effects.Add(1)
			}
			return true, nil
		})), bulkhead.Options{})
		_, err := engine.Plan(w.t.Context(), w.setApp("p", `{}`))
		w.now(holds(err == nil && effects.Load() == 0, "%v, %d effects", err, effects.Load()))
		_, err = engine.Reconcile(w.t.Context(), w.get("App p"))
		w.now(holds(err == nil && effects.Load() == 1, "%v, %d effects", err, effects.Load()))
	})
}

func TestEveryCallbackIsRetried(t *testing.T) {
	var broken atomic.Bool
	trouble := func() error {
		if broken.Load() {
			return errors.New("down")
		}
		return nil
	}
	for name, options := range map[string]func(*graph.Graph) bulkhead.Options{
		"SelectGraph": func(g *graph.Graph) bulkhead.Options {
			return bulkhead.Options{SelectGraph: func(context.Context, *parent) (*graph.Graph, error) { return g, trouble() }}
		},
		"Confine": func(*graph.Graph) bulkhead.Options {
			return bulkhead.Options{Confine: func(_, _ applyset.Ref) error { return trouble() }}
		},
		"EditStatus": func(*graph.Graph) bulkhead.Options {
			return bulkhead.Options{EditStatus: func(_ *parent, _ *bulkhead.Result, status map[string]any) {
				if err := trouble(); err != nil {
					panic(err)
				}
				status["edited"] = true
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(w *world) {
				broken.Store(true)
				g := w.compile(w.parse(oneChild))
				w.setApp("p", `{v: x}`)
				w.runWith(g, options(g), 0)
				w.still(w.says("p")) // a Ready condition is saved in any case
				before := w.field("App p", "status")
				broken.Store(false)
				w.until(w.ready("p"), func() error { return holds(w.field("App p", "status") != before, "nothing new")() })
			})
		})
	}
}
