// The race detector empties pools and turns optimizations off, so it changes what is allocated.
//go:build !race

package lang

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/bulkhead/bulkhead/celconv"
)

const (
	testBudget = 300_000
	// Four bytes a unit are what a call keeps. It may make several times as much garbage on the way.
	maxBytesPerUnit = 64
	slackBytes      = 64 << 10
	// The most combinations of arguments that are tried for one overload.
	combinations = 40
)

type values map[string]ref.Val

func (v values) Value(name string) ref.Val { return v[name] }

// hostileValues are large, extreme, or far larger than their memory.
func hostileValues(t *testing.T) []ref.Val {
	var all []ref.Val
	for _, text := range []string{
		"", "a", "1e30000000", "1e-30000000", "1e999", strings.Repeat("9", 50_000), "No/Where", "a*b|a", "(a{1,30}){1,30}b",
		strings.Repeat("a", 100_000), strings.Repeat("\x00", 50_000), strings.Repeat("a{1000}", 1000), strings.Repeat(`\pL`, 1000), `\pL{900}`,
		"%.999999999f", "%s", strings.Repeat("%.100f", 2000), "1.0.0-" + strings.Repeat("a.", 20_000) + "a",
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000), "[" + strings.Repeat(`{"":0},`, 5000) + "0]",
	} {
		all = append(all, types.String(text))
	}
	var shared, sharedMap, deep any = 1e308, "a", slices.Repeat([]any{"a"}, 2000)
	for range 50 {
		shared, sharedMap = []any{shared, shared}, map[string]any{"a": sharedMap, "b": sharedMap}
	}
	for range 1000 {
		deep = []any{deep}
	}
	wide := map[string]any{"kind": "Deployment", "apiVersion": "apps/v1"}
	for i := range 5000 {
		wide[fmt.Sprint(i)] = int64(i)
	}
	for _, native := range []any{
		shared, []any{shared}, sharedMap, deep, wide, []any{}, map[string]any{}, slices.Repeat([]any{1e308}, 2000), slices.Repeat([]any{wide}, 5000),
		slices.Repeat([]any{strings.Repeat("a", 10_000)}, 10_000), slices.Repeat([]any{types.OptionalNone}, 10_000),
		make([]byte, 100_000), true, nil, int64(0), int64(-1), int64(1_000_000), int64(1<<63 - 1), int64(-1 << 63), uint64(1<<64 - 1), 1e308, 5e-324,
	} {
		all = append(all, celconv.FromNative(native))
	}
	language, _ := base()
	for _, source := range []string{
		"lists.range(20000)", "optional.of(lists.range(20000))", "optional.none()", "timestamp(253402300799)", "duration('2562047h')",
		"quantity('1e999')", "quantity('1n')", "ip('::1')", "cidr('::/0')", "semver('1.0.0-" + strings.Repeat("a.", 20_000) + "a')",
		"url('/" + strings.Repeat(" ", 40_000) + "?" + strings.Repeat("a&", 9000) + "')",
	} {
		tree, issues := language.Compile(source)
		if issues.Err() != nil {
			t.Fatal(issues.Err())
		}
		program, err := language.Program(tree)
		if err != nil {
			t.Fatal(err)
		}
		value, _, err := program.Eval(cel.NoVars())
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, value)
	}
	return all
}

// planCall builds a call on the variables a0, a1 and so on as a tree, since no source can spell those that macros make.
func planCall(t *testing.T, function string, overload *decls.OverloadDecl) *Expr {
	factory := ast.NewExprFactory()
	var args []ast.Expr
	var variables []cel.EnvOption
	for i := range overload.ArgTypes() {
		name := fmt.Sprint("a", i)
		args, variables = append(args, factory.NewIdent(int64(i+2), name)), append(variables, cel.Variable(name, cel.DynType))
	}
	if function == operators.OptSelect {
		args[1] = factory.NewLiteral(3, types.String("a"))
	}
	call := factory.NewCall(1, function, args...)
	if overload.IsMemberFunction() {
		call = factory.NewMemberCall(1, function, args[0], args[1:]...)
	}
	language, _ := base()
	env, err := language.Extend(variables...)
	if err != nil {
		t.Fatal(err)
	}
	tree, _ := env.Parse("0")
	tree.NativeRep().Expr().SetKindCase(call)
	checked, issues := env.Check(tree)
	if issues.Err() != nil {
		if slices.Contains([]string{"in", "_in_", "__not_strictly_false__"}, function) {
			return nil // old spellings, which the checker does not offer
		}
		t.Fatal(issues.Err())
	}
	program, err := plan(env, checked)
	if err != nil {
		t.Fatal(err)
	}
	return &Expr{cost: 1, tree: checked.NativeRep().Expr(), program: program}
}

// argumentsFor draws combinations of the values that an overload takes.
func argumentsFor(t *testing.T, overload *decls.OverloadDecl, all []ref.Val, random *rand.Rand) (drawn []values) {
	count := 1
	fitting := make([][]ref.Val, len(overload.ArgTypes()))
	for i, want := range overload.ArgTypes() {
		fitting[i] = slices.DeleteFunc(slices.Clone(all), func(value ref.Val) bool {
			return want.Kind() != types.DynKind && want.Kind() != types.TypeParamKind && want.TypeName() != value.Type().TypeName()
		})
		if count *= len(fitting[i]); count == 0 {
			t.Fatalf("there is no hostile value of type %s", want)
		}
	}
	for _, choice := range random.Perm(count)[:min(count, combinations)] {
		args := values{}
		for i, options := range fitting {
			args[fmt.Sprint("a", i)], choice = options[choice%len(options)], choice/len(options)
		}
		drawn = append(drawn, args)
	}
	return drawn
}

func TestEveryFunctionCostsWhatItAllocates(t *testing.T) {
	language, err := base()
	if err != nil {
		t.Fatal(err)
	}
	all, functions := hostileValues(t), language.Functions()
	for _, name := range slices.Sorted(maps.Keys(functions)) {
		for _, overload := range functions[name].OverloadDecls() {
			t.Run(name+" "+overload.ID(), func(t *testing.T) {
				x := planCall(t, name, overload)
				if x == nil {
					return
				}
				for i, args := range argumentsFor(t, overload, all, rand.New(rand.NewPCG(1, 1))) {
					if name == mapInsert { // a macro gives it the map that it is building
						args["a0"] = types.NewMutableMap(celconv.Adapter{}, map[ref.Val]ref.Val{})
					}
					r := &Run{Budget: Budget{Context: t.Context(), MaxCost: testBudget}, Variables: args}
					var before, after runtime.MemStats
					runtime.ReadMemStats(&before)
					_, err := r.Eval(x)
					runtime.ReadMemStats(&after)
					paid := r.cost
					if r.Stopped() != nil {
						paid = testBudget
					}
					if allocated := int(after.TotalAlloc - before.TotalAlloc); r.cost > testBudget || allocated > slackBytes+paid*maxBytesPerUnit {
						t.Errorf("draw %d allocated %d bytes at a cost of %d: %.80q", i, allocated, r.cost, fmt.Sprint(err))
					}
					if r.Stopped() != nil && !strings.Contains(err.Error(), "limit") {
						t.Errorf("draw %d names no limit: %v", i, err)
					}
				}
			})
		}
	}
}
