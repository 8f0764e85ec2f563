// Package fieldpath is the one path syntax of ignore rules, masks and changes:
//
//	spec.replicas
//	metadata.annotations["a.b/c"]
//	spec.ports[0]
//	spec.ports[port=80,protocol=TCP]
//	metadata.finalizers[=example.com/cleanup]
//	spec.containers[*].resources
package fieldpath

import (
	"slices"
	"strconv"
	"strings"
)

// Path leads from the root of an object to some of its values.
type Path []Element

// Kind says how an Element selects.
type Kind int

// The kinds of Element.
const (
	FieldKind    Kind = iota // the field or map key Name
	IndexKind                // the list item at Index
	KeysKind                 // the list items that have all of Keys
	WildcardKind             // every list item or map value
)

// Element is one step of a Path.
type Element struct {
	Kind  Kind
	Name  string
	Index int
	Keys  []Key
}

// Key is a field of a list item and its value as Text spells it.
// An empty Name stands for the item itself.
type Key struct{ Name, Value string }

// Field returns a copy of p that goes on to a field or map key.
func (p Path) Field(name string) Path { return p.with(Element{Name: name}) }

// Index returns a copy of p that goes on to a list item.
func (p Path) Index(i int) Path { return p.with(Element{Kind: IndexKind, Index: i}) }

func (p Path) with(e Element) Path { return append(slices.Clip(p), e) }

// String spells p so that Parse reads it back.
func (p Path) String() string {
	var out strings.Builder
	for i, e := range p {
		switch {
		case e.Kind == IndexKind:
			out.WriteString("[" + strconv.Itoa(e.Index) + "]")
		case e.Kind == WildcardKind:
			out.WriteString("[*]")
		case e.Kind == KeysKind:
			out.WriteString("[" + keysText(e.Keys) + "]")
		case !isPlain(e.Name, nameMarks):
			out.WriteString("[" + strconv.Quote(e.Name) + "]")
		case i > 0:
			out.WriteString("." + e.Name)
		default:
			out.WriteString(e.Name)
		}
	}
	return out.String()
}

func keysText(keys []Key) string {
	pairs := make([]string, len(keys))
	for i, key := range keys {
		if key.Name != "" {
			pairs[i] = quoteUnlessPlain(key.Name, nameMarks)
		}
		pairs[i] += "=" + quoteUnlessPlain(key.Value, valueMarks)
	}
	return strings.Join(pairs, ",")
}

// What needs no quotes, besides letters and digits.
const (
	nameMarks  = "_-$"
	valueMarks = "_-$./:+@"
)

func quoteUnlessPlain(text, marks string) string {
	if isPlain(text, marks) {
		return text
	}
	return strconv.Quote(text)
}

func isPlain(text, marks string) bool { return text != "" && plainPrefix(text, marks) == len(text) }

func plainPrefix(text, marks string) int {
	for i, c := range []byte(text) {
		alphanumeric := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9'
		if !alphanumeric && strings.IndexByte(marks, c) < 0 {
			return i
		}
	}
	return len(text)
}
