// Package rawjson reads JSON text that is already known to be valid, writes JSON data, and
// keeps like objects in less memory than their text. docs/performance.md has what that
// saves. The strings that it returns may share memory with the text.
package rawjson

import (
	"encoding/json"
	"iter"
	"strconv"
	"strings"
)

// Text is one valid JSON value. Only encoding/json should make one.
type Text string

// UnmarshalJSON keeps a copy of data.
func (t *Text) UnmarshalJSON(data []byte) error {
	*t = Text(data)
	return nil
}

// Value decodes the text as Kubernetes does: whole numbers become int64.
func (t Text) Value() any {
	if t == "" {
		return nil
	}
	r := reader{text: string(t)}
	return r.value()
}

// String returns a copy of the string that the text spells, or "" if it is no string.
func (t Text) String() string {
	r := reader{text: string(t)}
	if t == "" || r.peek() != '"' {
		return ""
	}
	return strings.Clone(r.string())
}

// Fields yields an object's members without decoding them. Other values have none.
func (t Text) Fields() iter.Seq2[string, Text] {
	return func(yield func(string, Text) bool) {
		r := reader{text: string(t)}
		if t == "" || r.peek() != '{' {
			return
		}
		for r.at++; r.more(); {
			name := r.string()
			if !yield(name, r.skip()) {
				return
			}
		}
	}
}

// Field returns one member of an object, or "".
func (t Text) Field(name string) Text {
	for key, value := range t.Fields() {
		if key == name {
			return value
		}
	}
	return ""
}

type reader struct {
	text string
	at   int
	// holes has the values, if the text is a shape.
	holes holes
	// fieldSet decodes a set of fields, if those are shared.
	fieldSet func(text string) any
	// clones says that no string value may keep the text alive.
	clones bool
}

// peek moves to the next token. In valid text, commas and colons carry no information.
func (r *reader) peek() byte {
	for {
		if c := r.text[r.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
		r.at++
	}
}

// more reports whether the open object or list goes on, and leaves it if not.
func (r *reader) more() bool {
	if c := r.peek(); c == '}' || c == ']' {
		r.at++
		return false
	}
	return true
}

func (r *reader) value() any {
	switch r.peek() {
	case stringHole:
		return r.fill()
	case wordHole:
		return valueOf(r.fill())
	case '"':
		if r.clones {
			return strings.Clone(r.string())
		}
		return r.string()
	case '{':
		object := map[string]any{}
		for r.at++; r.more(); {
			name := r.name()
			object[name] = r.member(name)
		}
		return object
	case '[':
		list := []any{}
		for r.at++; r.more(); {
			list = append(list, r.value())
		}
		return list
	}
	return valueOf(r.word())
}

func valueOf(word string) any {
	switch word {
	case "null":
		return nil
	case "true", "false":
		return word == "true"
	default:
		if n, err := strconv.ParseInt(word, 10, 64); err == nil {
			return n
		}
		f, _ := strconv.ParseFloat(word, 64) // the server stores no number out of range
		return f
	}
}

func (r *reader) skip() Text {
	first := r.peek()
	start := r.at
	switch first {
	case stringHole, wordHole:
		r.at++
		r.holes.next()
	case '"':
		r.quoted()
	case '{', '[':
		for r.at++; r.more(); {
			r.skip()
		}
	default:
		r.word()
	}
	return Text(r.text[start:r.at])
}

func (r *reader) word() string {
	start := r.at
	for ; r.at < len(r.text); r.at++ {
		if c := r.text[r.at]; c <= ' ' || c == ',' || c == '}' || c == ']' {
			break
		}
	}
	return r.text[start:r.at]
}

// quoted returns the next string with its quotes.
func (r *reader) quoted() (literal string, escaped bool) {
	text, end := r.text, r.at+1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			escaped = true
			end++
		}
	}
	literal, r.at = text[r.at:end+1], end+1
	return literal, escaped
}

func (r *reader) string() string {
	literal, escaped := r.quoted()
	if !escaped {
		return literal[1 : len(literal)-1]
	}
	if inner := literal[1 : len(literal)-1]; strings.Count(inner, `\`) == strings.Count(inner, `\"`) { // as in JSON that an annotation holds
		return strings.ReplaceAll(inner, `\`, "")
	}
	// Go's escapes are JSON's, but for \/ and surrogate pairs, which Unquote refuses.
	if s, err := strconv.Unquote(literal); err == nil {
		return s
	}
	var s string
	_ = json.Unmarshal([]byte(literal), &s) // valid by contract
	return s
}
