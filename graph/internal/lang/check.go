package lang

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/interpreter"

	"github.com/bulkhead/bulkhead/graph/internal/suggest"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/schemas"
)

// Scope is the variables that an expression may read.
type Scope interface {
	// Type returns nil for an unknown name.
	Type(name string) *types.Type
	Names() iter.Seq[string]
}

// Expr is a compiled expression.
type Expr struct {
	Source string
	Type   *types.Type
	// Schema describes the result once it is converted to JSON.
	Schema *schemas.Schema

	free    []string
	tree    ast.Expr
	program cel.Program
}

// Secrets is [taint.Of] for x.
func (x *Expr) Secrets(vars taint.Variables) (result *taint.Set, handles bool) {
	if !slices.ContainsFunc(x.free, func(name string) bool { return vars(name) != nil }) {
		return nil, false
	}
	return taint.Of(x.tree, vars)
}

// Check checks the types of p and plans it. It evaluates nothing.
func (e *Env) Check(p *Parsed, scope Scope) (*Expr, []Issue) {
	var signature strings.Builder
	var typed, loose []cel.EnvOption
	for _, name := range p.Free {
		if t := scope.Type(name); t != nil {
			signature.WriteString(name + ":" + t.String() + ";")
			typed, loose = append(typed, cel.Variable(name, t)), append(loose, cel.Variable(name, cel.DynType))
		}
	}
	if x := p.checked[signature.String()]; x != nil {
		return x, nil
	}
	env, tree, errs := e.check(p, typed)
	if len(errs) > 0 && !slices.ContainsFunc(errs, func(err *cel.Error) bool { return !usesObjectAsMap(err.Message) }) {
		env, tree, errs = e.check(p, loose)
	}
	var issues []Issue
	for _, err := range errs {
		issues = append(issues, e.explain(err, p, scope, typed))
	}
	if len(issues) > 0 {
		return nil, issues
	}
	metered, probes := instrument(tree.NativeRep())
	program, err := env.PlanProgram(metered, cel.CustomDecoratorV2(probes.decorate), cel.OptimizeRegex(interpreter.MatchesRegexOptimization))
	if err != nil {
		return nil, []Issue{{Message: err.Error()}}
	}
	x := &Expr{Source: p.Source, Type: tree.OutputType(), Schema: e.types.schemaOf(tree.OutputType()),
		free: p.Free, tree: tree.NativeRep().Expr(), program: program}
	p.checked[signature.String()] = x
	return x, nil
}

func (e *Env) check(p *Parsed, variables []cel.EnvOption) (*cel.Env, *cel.Ast, []*cel.Error) {
	tree := p.tree
	if p.tree = nil; tree == nil {
		tree, _ = e.cel.Parse(p.Source) // it parsed before
	}
	env, err := e.cel.Extend(variables...)
	if err != nil {
		return nil, nil, cel.ErrorAsIssues(err).Errors()
	}
	checked, issues := env.Check(tree)
	return env, checked, issues.Errors()
}

var (
	mapOperation = regexp.MustCompile(`cannot be range|overload for '(_\?_:_|_\[\??_\]|_[=!]=_|@in|size|merge|or|orValue)'|'_\+_' applied to '\(list.*, list`)
	undeclared   = regexp.MustCompile(`^undeclared reference to '(.*?)'`)
	undefined    = regexp.MustCompile(`^undefined field '(.*)'`)
)

// usesObjectAsMap recognises `cond ? a.spec : {}` and the like. CEL's checker
// keeps objects and maps apart, but at run time they are the same.
func usesObjectAsMap(message string) bool {
	return strings.Contains(message, objectPrefix) && mapOperation.MatchString(message)
}

func (e *Env) explain(err *cel.Error, p *Parsed, scope Scope, variables []cel.EnvOption) Issue {
	issue := Issue{Offset: offsetOf(p.Source, err), Message: err.Message}
	if match := undeclared.FindStringSubmatch(err.Message); match != nil {
		name := match[1]
		if slices.Contains(p.Free, name) {
			issue.Message = fmt.Sprintf("unknown name %q%s", name, escapeHint(p.Source))
			issue.Suggestion = suggest.Nearest(name, scope.Names())
		} else {
			issue.Message = fmt.Sprintf("unknown function %q", name)
			issue.Suggestion = suggest.Nearest(name, e.functionNames)
		}
	} else if match := undefined.FindStringSubmatch(err.Message); match != nil {
		issue.Message = fmt.Sprintf("unknown field %q", match[1])
		// The checker's error does not say whose field it is, so watch it check again.
		e.types.onMiss = func(s *schemas.Schema, field string) {
			if field == match[1] && issue.Suggestion == "" {
				issue.Suggestion = suggest.Nearest(field, maps.Keys(s.Fields))
			}
		}
		e.check(p, variables)
		e.types.onMiss = nil
	}
	return issue
}

func (e *Env) functionNames(yield func(string) bool) {
	for name := range e.cel.Functions() {
		if !yield(name[strings.LastIndex(name, ".")+1:]) {
			return
		}
	}
}

// StringsOfBase64 returns an issue for each string(x.data.key) where isSecret(x).
// It does nothing, yet reads as if it decoded.
func (x *Expr) StringsOfBase64(isSecret func(name string) bool) []Issue {
	if !slices.ContainsFunc(x.free, isSecret) {
		return nil
	}
	var issues []Issue
	visit(x.tree, func(e ast.Expr) {
		if e.Kind() != ast.CallKind || e.AsCall().FunctionName() != "string" || len(e.AsCall().Args()) != 1 {
			return
		}
		if c, ok := chainOf(e.AsCall().Args()[0]); ok && isSecret(c.root) && len(c.steps) == 2 && c.steps[0] == "data" {
			issues = append(issues, Issue{
				Message:    fmt.Sprintf("%s is already a string, in base64", c),
				Suggestion: fmt.Sprintf("string(base64.decode(%s))", c),
			})
		}
	})
	return issues
}
