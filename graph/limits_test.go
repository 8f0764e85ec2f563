package graph_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/bulkhead/bulkhead/graph"
)

// doubled binds v to first, then to step over and over, and ends in last.
func doubled(first, step string, times int, last string) string {
	return "${cel.bind(v, " + first + ", " + strings.Repeat("cel.bind(v, "+step+", ", times) + last + strings.Repeat(")", times+1) + "}"
}

func runaways() map[string]string {
	return map[string]string{
		"doubled list":         doubled("[1]", "v + v", 26, "v"),
		"doubled string":       doubled("'a'", "v + v", 40, "size(v)"),
		"shared tree":          doubled("[1]", "[v, v]", 40, "v"),
		"shared map":           doubled("{}", "{'a': v, 'b': v}", 40, "v"),
		"compared tree":        doubled("[1]", "[v, v]", 40, "v == v || true"),
		"flattened tree":       doubled("[1]", "[v, v]", 40, "dyn(v).flatten(50)"),
		"formatted tree":       doubled("[1]", "[v, v]", 40, "'%s'.format([v])"),
		"replace":              doubled("'a'", "v + v", 17, "v.replace('a', v)"),
		"join":                 doubled("'a'", "v + v", 17, "v.split('').join(v)"),
		"nested loops":         "${cel.bind(l, lists.range(1000), l.map(a, l.map(b, l.map(c, 0))))}",
		"loops without result": "${cel.bind(l, lists.range(1000), l.all(a, l.all(b, l.all(c, true))))}",
		"many maps":            "${lists.range(1000).map(a, lists.range(1000).map(b, {'a': b}))}",
		"many ranges":          "${lists.range(1000).map(a, lists.range(1000000))}",
		"distinct":             "${lists.range(100000).distinct()}",
		"huge quantity":        "${quantity('1e30000000').isGreaterThan(quantity('1'))}",
		"tiny quantity":        "${isQuantity('1e-30000000')}",
		"nested repeats":       doubled("'a'", "v + v", 18, "v.matches('(a{1,30}){1,30}b')"),
		"computed pattern":     doubled("'a{1000}'", "v + v", 11, "'a'.matches(v)"),
		"rescanning findAll":   doubled("'a'", "v + v", 16, "v.findAll('a*b|a')"),
		"set of trees":         doubled("[1]", "[v, v]", 40, "sets.contains([v], [v])"),
		"distinct trees":       doubled("[1]", "[v, v]", 40, "[v, v].distinct()"),
		"tree in a message":    doubled("[1]", "[v, v]", 40, "google.protobuf.ListValue{values: dyn(v)}"),
		"formatted doubles":    doubled("[1e308]", "[v, v]", 19, "size('%s'.format([v]))"),
		"long URL":             doubled("'a'", "v + v", 20, "cel.bind(u, url('/ ' + v), lists.range(100000).all(i, u.getEscapedPath() != ''))"),
		"long key":             doubled("'a'", "v + v", 20, "lists.range(100000).all(i, size({v: i}) == 1)"),
		"long index":           doubled("'a'", "v + v", 20, "cel.bind(m, {v: true}, lists.range(100000).all(i, m[v]))"),
		"tree as a key":        doubled("[1]", "[v, v]", 40, "{1: 1}[dyn(v)]"),
		"tree as a key twice":  doubled("[1]", "[v, v]", 40, "[1, 2].transformMapEntry(i, x, {v: 1})"),
		"tree as an optional":  doubled("[1]", "[v, v]", 40, "[?dyn(v)]"),
		"large results":        "${size(lists.range(100000).map(i, page()))}",
		"time zones":           "${lists.range(100000).all(i, timestamp(i).getHours('No/Where') > 0 || true)}",
	}
}

// withPage adds a function that makes much from nothing.
func withPage() graph.Options {
	return graph.Options{CEL: []cel.EnvOption{cel.Function("page", cel.Overload("page", nil, cel.StringType,
		cel.FunctionBinding(func(...ref.Val) ref.Val { return types.String(strings.Repeat("a", 4096)) })))}}
}

func TestRunawayFailsItsNodeInLittleMemory(t *testing.T) {
	for name, source := range runaways() {
		t.Run(name, func(t *testing.T) {
			g := compile(t, withPage(), widget("bad", source), widget("good", "${1}"))
			var result *graph.Result
			wantAllocatedUnder(t, 100, func() { result = g.Walk(t.Context(), nil, nil, graph.WalkOptions{}) })
			wantStates(t, result, states{"bad": graph.Failed, "good": graph.Ready})
			wantError(t, result.Node("bad").Err, "bad: template.spec.v", "limit")
		})
	}
}

func TestRenderedSizeCountsLiterals(t *testing.T) {
	long := strings.Repeat("a", 200_000)
	for name, spec := range map[string]string{
		"value": "{v: " + long + "}", "key": "{? " + long + ": 1}", "item": "[" + long + "]",
		"text": "'" + long + "${i}'", "spelled numbers": "'" + strings.Repeat("${1e308}", 100) + "'",
	} {
		t.Run(name, func(t *testing.T) {
			result := walk(t, "{}", nil, graph.Template("c", `{apiVersion: a/v1, kind: W, metadata: {name: "w${i}"}, spec: `+spec+`}`,
				graph.ForEach("i", "${lists.range(10000)}")))
			wantError(t, result.Node("c").Err, "limit", "larger than 33554432 bytes")
		})
	}
}

func chain(length int) graph.Spec {
	parts := []graph.Spec{widget("n0", "end")}
	for i := 1; i < length; i++ {
		parts = append(parts, widget(fmt.Sprint("n", i), fmt.Sprintf("${n%d.spec.v}", i-1)))
	}
	return graph.Build(parts...)
}

func collection(items int) graph.Spec {
	return graph.Template("c", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}-${i}"}, data: {v: "${string(i * 2)}"}}`,
		graph.ForEach("i", fmt.Sprintf("${lists.range(%d)}", items)), graph.ReadyWhen("${has(each.data)}"))
}

func TestLargeGraphsWork(t *testing.T) {
	result := walk(t, "{}", nil, chain(1000), collection(1000),
		graph.Status("paired", "${cel.bind(names, c.map(x, x.metadata.name), c.all(x, x.metadata.name in names))}"))
	wantEqual(t, result.Object("n999").Object["spec"], fields{"v": "end"})
	wantEqual(t, len(result.Objects("c")), 1000)
	wantEqual(t, outputs(result)["paired"], "true")
}

func TestEachLimitIsAnOption(t *testing.T) {
	_, err := graph.Compile(t.Context(), chain(3), graph.Options{Limits: graph.Limits{Nodes: 2}})
	wantError(t, err, "3 nodes, and the limit is 2")

	grid := graph.Template("c", `{apiVersion: v1, kind: Pod, metadata: {name: "${i}-${j}"}, spec: "${dyn({'a': [[i]]})}"}`,
		graph.ForEach("i", "${[1, 2]}"), graph.ForEach("j", "${[1, 2]}"))
	for want, limits := range map[string]graph.Limits{
		"more items than the limit of 3": {Items: 3}, "costs more than the limit of 50": {Cost: 50},
		"larger than 600 bytes": {Bytes: 600}, "nested more than 2 deep": {Depth: 2},
	} {
		wantError(t, compile(t, graph.Options{Limits: limits}, grid).Walk(t.Context(), nil, nil, graph.WalkOptions{}).Node("c").Err, want)
	}
	wantStates(t, compile(t, graph.Options{Limits: graph.Limits{Items: 4}}, grid).Walk(t.Context(), nil, nil, graph.WalkOptions{}), states{"c": graph.Ready})
}

func TestAWalkAndACompileHaveLimitsOfTheirOwn(t *testing.T) {
	_, err := graph.Compile(t.Context(), chain(100), graph.Options{Limits: graph.Limits{CompileCost: 1000}})
	wantError(t, err, "compiling costs more than the limit of 1000")
	_, err = graph.Compile(t.Context(), parse(t, "labels: {a: '${1}'}"), graph.Options{Limits: graph.Limits{CompileCost: 10}})
	wantError(t, err, "graph.yaml:1: metadata.labels.a: compiling costs more")

	var parts []graph.Spec
	for i := range 10 {
		parts = append(parts, widget(fmt.Sprint("n", i), strings.Repeat("a", 100_000)))
	}
	g := compile(t, graph.Options{Limits: graph.Limits{WalkCost: 100_000}}, parts...)
	result := g.Walk(t.Context(), nil, nil, graph.WalkOptions{Concurrency: 1})
	wantEqual(t, result.Node("n0").State, graph.Ready)
	wantError(t, result.Node("n9").Err, "together cost more than the limit of 100000")
}

func TestOrdinaryWorkStaysWithinTheLimits(t *testing.T) {
	for _, source := range []string{
		`lists.range(10000).all(i, ("web-" + string(i)).matches("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"))`,
		`lists.range(10000).all(i, quantity(string(i) + "Mi").isLessThan(quantity("1e18")))`,
		`lists.range(10000).all(i, timestamp(i).getHours("America/New_York") >= 0)`,
		`size(lists.range(10000).map(i, "key%d=value".format([i])).sort().join("\n").findAll(r"(?m)^\w+")) == 10000`,
		`size(lists.range(10000).transformMapEntry(i, v, {string(i): v}).map(k, k)) == 10000`,
		`size(lists.range(2000).distinct()) == 2000`,
		`cel.bind(a, true, size(` + strings.Repeat("(a ? [1] : []) + ", 40) + `[]) == 40)`,
	} {
		result := walk(t, "{}", nil, widget("w", "${"+source+"}"))
		wantStates(t, result, states{"w": graph.Ready})
		wantEqual(t, result.Object("w").Object["spec"], fields{"v": true})
	}
}

func TestEndedContextInterruptsALoop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	stop := cel.Function("stop", cel.Overload("stop", nil, cel.BoolType, cel.FunctionBinding(func(...ref.Val) ref.Val { cancel(); return types.True })))
	g := compile(t, graph.Options{CEL: []cel.EnvOption{stop}}, widget("w", "${lists.range(100000).all(i, stop())}"))
	if err := g.Walk(ctx, nil, nil, graph.WalkOptions{}).Node("w").Err; !errors.Is(err, context.Canceled) {
		t.Errorf("error is %v", err)
	}
}
