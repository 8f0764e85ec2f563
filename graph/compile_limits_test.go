package graph_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"

	"github.com/bulkhead/bulkhead/graph"
)

func wantAllocatedUnder(t *testing.T, mebibytes uint64, work func()) {
	t.Helper()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	if allocated := (after.TotalAlloc - before.TotalAlloc) >> 20; allocated > mebibytes {
		t.Errorf("allocated %d MiB in all", allocated)
	}
}

// nested is the value nodes v0 to v<count>, each made from the one before.
func nested(count int, from func(previous string) any) graph.Spec {
	parts := []graph.Spec{graph.Value("v0", "${'a'}")}
	for i := range count {
		parts = append(parts, graph.Value(fmt.Sprint("v", i+1), from(fmt.Sprint("v", i))))
	}
	return graph.Build(parts...)
}

func TestRunawayCompileIsRefused(t *testing.T) {
	for name, spec := range map[string]graph.Spec{
		"keyed by the one before": nested(30, func(v string) any { return "${{" + v + ": " + v + "}}" }),
		"listed over and over":    nested(120, func(v string) any { return "${[[[[" + v + "]]]]}" }),
		"many generic calls":      widget("w", "${["+strings.Repeat("[]==[],", 5000)+"]}"),
		"huge pattern":            widget("w", "${'a'.matches('"+strings.Repeat("(a{30}){30}", 2000)+"')}"),
		"many patterns":           nested(100, func(v string) any { return "${" + v + ".find('" + strings.Repeat("a{1000}", 40) + "')}" }),
		"folded pattern":          widget("w", "${'a'.matches(r'(?i)"+strings.Repeat(`[B-\x{1e900}]`, 5000)+"')}"),
	} {
		t.Run(name, func(t *testing.T) {
			wantAllocatedUnder(t, 400, func() {
				_, err := graph.Compile(t.Context(), spec, graph.Options{})
				wantError(t, err, "limit")
			})
		})
	}
}

func TestTypesDoNotGrowWithinAnExpression(t *testing.T) {
	for name, source := range map[string]string{
		"keys":      doubled("1", "{v: v}", 40, "1"),
		"inferred":  doubled("1", "cel.bind(m, {}, m[v] == v ? m : m)", 40, "1"),
		"deep":      "${size([1]" + strings.Repeat(".map(v, "+strings.Repeat("[", 20)+"v"+strings.Repeat("]", 20)+")", 40) + ")}",
		"optionals": "${optional.of(1)" + strings.Repeat(".optMap(v, [v])", 40) + ".hasValue()}",
	} {
		t.Run(name, func(t *testing.T) {
			wantAllocatedUnder(t, 400, func() {
				if _, err := graph.Compile(t.Context(), widget("w", source), graph.Options{}); err != nil {
					wantError(t, err, "limit")
				}
			})
		})
	}
}

func TestManyMistakesInOneExpressionAreExplainedTogether(t *testing.T) {
	wantAllocatedUnder(t, 100, func() {
		_, err := graph.Compile(t.Context(), widget("w", "${["+strings.Repeat("schema.metadata.nane,", 2000)+"]}"), graph.Options{})
		wantError(t, err, "did you mean name?")
	})
}

func TestEndedContextInterruptsCompile(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	parsed := 0
	stop := cel.Macros(cel.GlobalMacro("stop", 1, func(_ cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		parsed++
		cancel()
		return args[0], nil
	}))
	var items []any
	for i := range 1000 {
		items = append(items, fmt.Sprintf("${stop(%d)}", i))
	}
	if _, err := graph.Compile(ctx, graph.Status("v", items), graph.Options{CEL: []cel.EnvOption{stop}}); !errors.Is(err, context.Canceled) || parsed > 100 {
		t.Errorf("the error is %v, after %d expressions", err, parsed)
	}
}
