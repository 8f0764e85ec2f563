// Package scan splits a string into literal text and ${...} expressions.
package scan

import (
	"strings"
)

// Part is a run of text, or the source of one expression.
type Part struct {
	Text   string
	IsExpr bool
	// Offset is the byte in the input at which an expression's source starts.
	Offset int
}

// Error is a malformed expression.
type Error struct {
	// Offset is the byte of its "${".
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Split returns the parts of s. No part is empty, and no two runs of text are
// adjacent. "$${" is the text "${".
func Split(s string) ([]Part, *Error) {
	var parts []Part
	var text strings.Builder
	flush := func() {
		if text.Len() > 0 {
			parts = append(parts, Part{Text: text.String()})
			text.Reset()
		}
	}
	for done := 0; ; {
		i := strings.Index(s[done:], "${")
		if i < 0 {
			text.WriteString(s[done:])
			flush()
			return parts, nil
		}
		open := done + i
		text.WriteString(s[done:open])
		start := open + len("${")
		if i > 0 && s[open-1] == '$' {
			text.WriteByte('{')
			done = start
			continue
		}
		end := closingBrace(s, start)
		if end < 0 {
			return nil, &Error{open, "this ${ is never closed; write $${ for a literal ${"}
		}
		if strings.TrimSpace(s[start:end]) == "" {
			return nil, &Error{open, "the expression is empty; write $${ for a literal ${"}
		}
		flush()
		parts = append(parts, Part{Text: s[start:end], IsExpr: true, Offset: start})
		done = end + 1
	}
}

// closingBrace lexes just enough CEL to know which braces count. It returns -1 if there is none.
func closingBrace(s string, start int) int {
	depth := 0
	for i := start; i < len(s); i++ {
		switch c := s[i]; {
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return i
		case c == '}':
			depth--
		case c == '"' || c == '\'':
			i = endOfString(s, i)
		case strings.HasPrefix(s[i:], "//"):
			for i < len(s) && s[i] != '\n' {
				i++
			}
		}
	}
	return -1
}

// endOfString returns the last byte of the literal whose first quote is at open.
func endOfString(s string, open int) int {
	quote := s[open : open+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(s[open:], triple) {
		quote = triple
	}
	prefix := strings.ToLower(s[max(0, open-2):open])
	raw := strings.HasSuffix(prefix, "r") || prefix == "rb"
	for i := open + len(quote); i < len(s); i++ {
		if s[i] == '\\' && !raw {
			i++
		} else if strings.HasPrefix(s[i:], quote) {
			return i + len(quote) - 1
		}
	}
	return len(s)
}
