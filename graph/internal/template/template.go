// Package template compiles and renders JSON data with ${...} in its strings.
//
// A template is parsed, which tells what it reads; then checked, once the types
// of those are known; and from then on it is immutable and can be rendered.
package template

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/scan"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
)

// Problem is a mistake in a template.
type Problem struct {
	Path []any
	// Position counts characters of the string at Path from 1. It is 0 if the whole value is meant.
	Position            int
	Message, Suggestion string
}

// Compiler parses and checks templates.
type Compiler struct {
	Env    *lang.Env
	Report func(Problem)
}

type form int

const (
	scalarForm form = iota
	textForm
	mapForm
	listForm
)

// Template is one value of a template.
type Template struct {
	// Path is where it is written.
	Path []any
	// Source is the data as it is written.
	Source any

	form    form
	scalar  any
	parts   []part
	entries []entry
	items   []*Template
}

type entry struct{ key, value *Template }

// part is literal text if it has no position.
type part struct {
	text     string
	position int
	parsed   *lang.Parsed // nil if it does not parse
	expr     *lang.Expr   // nil until it passes the check
}

func (p *part) isExpr() bool { return p.position > 0 }

// Parse reads JSON-native data that is written at path.
func (c Compiler) Parse(data any, path ...any) *Template {
	t := &Template{Path: path, Source: data, scalar: data}
	below := func(step any) []any { return append(slices.Clip(path), step) }
	switch data := data.(type) {
	case string:
		c.parseString(t, data)
	case map[string]any:
		t.form = mapForm
		for _, key := range slices.Sorted(maps.Keys(data)) {
			at := below(key)
			t.entries = append(t.entries, entry{c.Parse(key, at...), c.Parse(data[key], at...)})
		}
	case []any:
		t.form = listForm
		for i, item := range data {
			t.items = append(t.items, c.Parse(item, below(i)...))
		}
	}
	return t
}

func (c Compiler) parseString(t *Template, s string) {
	if !strings.Contains(s, "${") {
		return
	}
	if c.Env.Spend(len(s)/bytesPerUnit) != nil {
		return
	}
	parts, err := scan.Split(s)
	if err != nil {
		position := utf8.RuneCountInString(s[:err.Offset]) + 1
		c.Report(Problem{Path: t.Path, Position: position, Message: err.Message})
		t.form, t.parts = textForm, []part{{position: position}}
		return
	}
	if len(parts) == 1 && !parts[0].IsExpr {
		t.scalar = parts[0].Text
		return
	}
	t.form = textForm
	position, counted := 1, 0
	for _, found := range parts {
		p := part{text: found.Text}
		if found.IsExpr {
			position, counted = position+utf8.RuneCountInString(s[counted:found.Offset]), found.Offset
			var issues []lang.Issue
			p.position = position
			p.parsed, issues = c.Env.Parse(found.Text)
			c.reportIssues(t, &p, issues)
		}
		t.parts = append(t.parts, p)
	}
}

func (c Compiler) reportIssues(t *Template, p *part, issues []lang.Issue) {
	for _, issue := range issues {
		c.Report(Problem{t.Path, p.position + issue.Offset, issue.Message, issue.Suggestion})
	}
}

// lone returns the only expression of a string that has nothing else but white space.
func (t *Template) lone() *part {
	var only *part
	for i := range t.parts {
		if p := &t.parts[i]; p.isExpr() && only == nil {
			only = p
		} else if p.isExpr() || strings.TrimSpace(p.text) != "" {
			return nil
		}
	}
	return only
}

// IsLone reports whether t is one expression, with at most white space around it.
func (t *Template) IsLone() bool { return t.lone() != nil }

// Expr returns the expression of a lone template that passed its check, or nil.
func (t *Template) Expr() *lang.Expr {
	if p := t.lone(); p != nil {
		return p.expr
	}
	return nil
}

// Literal returns t's value if it is a string with no expression.
func (t *Template) Literal() (string, bool) {
	if t == nil || t.form != scalarForm {
		return "", false
	}
	s, ok := t.scalar.(string)
	return s, ok
}

// Items returns the entries of a template that is written as a list.
func (t *Template) Items() (items []*Template, isList bool) { return t.items, t.form == listForm }

// HasLiteralKeys reports whether t is written as a map with no expression in its keys.
func (t *Template) HasLiteralKeys() bool {
	return t.form == mapForm && !slices.ContainsFunc(t.entries, func(e entry) bool { return e.key.form != scalarForm })
}

// Get returns the template under literal keys, or nil.
func (t *Template) Get(keys ...string) *Template {
	if t == nil || len(keys) == 0 {
		return t
	}
	for _, e := range t.entries {
		if key, ok := e.key.Literal(); ok && key == keys[0] {
			return e.value.Get(keys[1:]...)
		}
	}
	return nil
}

// Reads calls found for each variable that an expression in t reads.
func (t *Template) Reads(found func(name string)) {
	t.eachPart(func(p *part) {
		for i := 0; p.parsed != nil && i < len(p.parsed.Free); i++ {
			found(p.parsed.Free[i])
		}
	})
}

// Exprs calls found for each expression in t that passed its check.
func (t *Template) Exprs(found func(*lang.Expr)) {
	t.eachPart(func(p *part) {
		if p.expr != nil {
			found(p.expr)
		}
	})
}

func (t *Template) eachPart(visit func(*part)) {
	if t == nil {
		return
	}
	for i := range t.parts {
		visit(&t.parts[i])
	}
	for _, e := range t.entries {
		e.key.eachPart(visit)
		e.value.eachPart(visit)
	}
	for _, item := range t.items {
		item.eachPart(visit)
	}
}

// Secrets returns the parts of t's result that come from a Secret's data.
func (t *Template) Secrets(vars taint.Variables) *taint.Set {
	var set *taint.Set
	for _, p := range t.parts {
		if p.expr == nil {
			continue
		}
		result, _ := p.expr.Secrets(vars)
		if t.IsLone() {
			return result
		}
		set = taint.Union(set, taint.Mixed(result))
	}
	for _, e := range t.entries {
		value := e.value.Secrets(vars)
		if key, ok := e.key.Literal(); ok {
			set = taint.Union(set, taint.Field(key, value))
		} else {
			set = taint.Union(set, taint.Values(value))
		}
	}
	for _, item := range t.items {
		set = taint.Union(set, taint.List(item.Secrets(vars)))
	}
	return set
}

// Normalize returns a JSON-native copy of Go data that may hold an int, a []string and the like.
func Normalize(data any) (any, error) { return celconv.ToNative(celconv.FromNative(data)) }
