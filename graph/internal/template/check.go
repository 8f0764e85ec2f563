package template

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/google/cel-go/common/types"

	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/schemas"
)

// Scope is what a template may read.
type Scope interface {
	lang.Scope
	Secrets(name string) *taint.Set
}

// Check compiles t's expressions, and checks that its result fits want. A nil want takes anything.
func (c Compiler) Check(t *Template, scope Scope, want *schemas.Schema) {
	switch t.form {
	case textForm:
		c.checkText(t, scope)
		c.checkFit(t, t.Schema(), want)
	case scalarForm:
		// Some JSON decoders make every number a float.
		if number, ok := t.scalar.(float64); ok && number == math.Trunc(number) && want != nil && accepts(want, schemas.Integer) {
			return
		}
		c.checkFit(t, t.Schema(), want)
	case listForm:
		var item *schemas.Schema
		if c.checkFit(t, &schemas.Schema{Type: schemas.List}, want) && want != nil {
			item = want.Elem
		}
		for _, each := range t.items {
			c.Check(each, scope, item)
		}
	case mapForm:
		if !c.checkFit(t, &schemas.Schema{Type: schemas.Map}, want) {
			want = nil
		}
		for _, e := range t.entries {
			c.checkEntry(e, scope, want)
		}
	}
}

func (c Compiler) checkEntry(e entry, scope Scope, in *schemas.Schema) {
	key, isLiteral := e.key.Literal()
	want, known := fieldOf(in, key)
	if !isLiteral {
		c.checkText(e.key, scope)
		if x := e.key.Expr(); x != nil && !isScalar(x.Schema) {
			c.Report(Problem{Path: e.key.Path, Message: "a key cannot be " + describe(x.Schema)})
		}
		if secret := e.key.Secrets(scope.Secrets); secret != nil {
			c.Report(Problem{Path: e.key.Path, Message: secretKey(secret)})
		}
	} else if !known {
		c.Report(Problem{Path: e.key.Path, Message: fmt.Sprintf("unknown field %q", key),
			Suggestion: c.Env.Nearest(key, maps.Keys(in.Fields))})
	}
	c.Check(e.value, scope, want)
}

func fieldOf(s *schemas.Schema, key string) (field *schemas.Schema, known bool) {
	if s == nil {
		return nil, true
	}
	if s.Type != schemas.Object {
		return s.Elem, true
	}
	field, known = s.Fields[key]
	return field, known || s.Open
}

func (c Compiler) checkText(t *Template, scope Scope) {
	for i := range t.parts {
		p := &t.parts[i]
		if p.parsed == nil {
			continue
		}
		var issues []lang.Issue
		p.expr, issues = c.Env.Check(p.parsed, scope)
		if p.expr != nil {
			if !t.IsLone() && !isScalar(p.expr.Schema) {
				issues = append(issues, lang.Issue{Message: notText(describe(p.expr.Schema))})
			} else if !t.IsLone() && p.expr.Type.Kind() == types.NullTypeKind {
				issues = append(issues, lang.Issue{Message: nullInText})
			}
		}
		c.reportIssues(t, p, issues)
	}
}

func secretKey(secret *taint.Set) string {
	return "a key cannot come from a Secret's data: " + secret.Origin().String()
}

const nullInText = "null cannot be part of a string"

func notText(what string) string {
	return what + " cannot be part of a string; use json.marshal() or join(), or remove the text around it"
}

func isScalar(s *schemas.Schema) bool {
	return s.Type != schemas.List && s.Type != schemas.Map && s.Type != schemas.Object
}

func (c Compiler) checkFit(t *Template, got, want *schemas.Schema) bool {
	if c.Env.Stopped() != nil {
		return false
	}
	compared := map[[2]*schemas.Schema]bool{}
	problem := misfit(got, want, compared)
	if c.Env.Spend(len(compared)*valueCost) != nil || problem == "" {
		return true
	}
	if want.Type == schemas.String && isScalar(got) {
		if t.form == scalarForm {
			problem += "; put it in quotes"
		} else {
			problem += "; use string()"
		}
	}
	c.Report(Problem{Path: t.Path, Message: problem})
	return false
}

// misfit says why a value of schema got cannot stand where want is expected, or returns "".
func misfit(got, want *schemas.Schema, seen map[[2]*schemas.Schema]bool) string {
	if got == nil || want == nil || got == want || got.Type == schemas.Any || want.Type == schemas.Any {
		return ""
	}
	if !accepts(want, got.Type) {
		return fmt.Sprintf("expected %s, got %s", describe(want), describe(got))
	}
	if isScalar(got) || seen[[2]*schemas.Schema{got, want}] {
		return ""
	}
	seen[[2]*schemas.Schema{got, want}] = true
	if problem := misfit(got.Elem, want.Elem, seen); problem != "" {
		return "in each entry: " + problem
	}
	for _, name := range slices.Sorted(maps.Keys(got.Fields)) {
		field, known := fieldOf(want, name)
		if !known {
			return fmt.Sprintf("the value has the unknown field %q", name)
		}
		if problem := misfit(got.Fields[name], field, seen); problem != "" {
			return fmt.Sprintf("in field %q: %s", name, problem)
		}
	}
	return ""
}

func accepts(want *schemas.Schema, got schemas.Type) bool {
	if want.Format == "quantity" && (got == schemas.Number || got == schemas.Integer) {
		return true
	}
	switch want.Type {
	case schemas.Object, schemas.Map:
		return got == schemas.Object || got == schemas.Map
	case schemas.Number:
		return got == schemas.Number || got == schemas.Integer || got == schemas.IntOrString
	case schemas.IntOrString:
		return got == schemas.IntOrString || got == schemas.Integer || got == schemas.String
	case schemas.Integer, schemas.String:
		return got == want.Type || got == schemas.IntOrString
	}
	return got == want.Type
}

func describe(s *schemas.Schema) string {
	switch s.Type {
	case schemas.Object:
		return "an object"
	case schemas.Map:
		return "a map"
	case schemas.List:
		return "a list"
	case schemas.String:
		return "a string"
	case schemas.Integer:
		return "an integer"
	case schemas.Number:
		return "a number"
	case schemas.Boolean:
		return "a boolean"
	case schemas.IntOrString:
		return "an integer or a string"
	}
	return "any value"
}

// Schema describes the result of a checked template.
func (t *Template) Schema() *schemas.Schema {
	switch t.form {
	case textForm:
		if !t.IsLone() {
			return &schemas.Schema{Type: schemas.String}
		} else if x := t.Expr(); x != nil {
			return x.Schema
		}
	case mapForm:
		s := &schemas.Schema{Type: schemas.Object, Fields: map[string]*schemas.Schema{}, Open: len(t.entries) == 0}
		for _, e := range t.entries {
			if key, ok := e.key.Literal(); ok {
				s.Fields[key] = e.value.Schema()
			} else {
				s.Open = true
			}
		}
		return s
	case listForm:
		return &schemas.Schema{Type: schemas.List, Elem: t.itemSchema()}
	case scalarForm:
		return &schemas.Schema{Type: scalarType(t.scalar)}
	}
	return &schemas.Schema{Type: schemas.Any}
}

func (t *Template) itemSchema() *schemas.Schema {
	common := &schemas.Schema{Type: schemas.Any}
	for i, item := range t.items {
		s := item.Schema()
		if i > 0 && !reflect.DeepEqual(s, common) {
			return &schemas.Schema{Type: schemas.Any}
		}
		common = s
	}
	return common
}

func scalarType(value any) schemas.Type {
	switch value.(type) {
	case string:
		return schemas.String
	case bool:
		return schemas.Boolean
	case int64:
		return schemas.Integer
	case float64:
		return schemas.Number
	}
	return schemas.Any
}
