package simpleschema

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

type marker struct{ key, value string }

// scan splits "a=1 b="x y"" into its markers.
func scan(text string) ([]marker, error) {
	var markers []marker
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		end, err := endOfMarker(text)
		if err != nil {
			return nil, err
		}
		key, value, found := strings.Cut(text[:end], "=")
		if !found {
			return nil, fmt.Errorf("the marker %q has no value: write %s=VALUE", key, key)
		}
		markers, text = append(markers, marker{key, unquote(value)}), text[end:]
	}
	if len(markers) == 0 {
		return nil, errors.New("no marker follows the |")
	}
	return markers, nil
}

// endOfMarker finds the first white space outside quotes and brackets.
func endOfMarker(text string) (int, error) {
	depth, quoted, escaped := 0, false, false
	for i, r := range text {
		switch {
		case escaped:
			escaped = false
		case r == '\\':
			escaped = true
		case r == '"':
			quoted = !quoted
		case quoted:
		case r == '[' || r == '{':
			depth++
		case r == ']' || r == '}':
			depth--
			if depth < 0 {
				return 0, fmt.Errorf("a %c closes nothing", r)
			}
		case depth > 0:
		case r == '|':
			return 0, errors.New("a second | is not allowed: separate markers with spaces, and quote a value that has one")
		case unicode.IsSpace(r):
			return i, nil
		}
	}
	if quoted || depth > 0 {
		return 0, errors.New("a quote or a bracket is not closed")
	}
	return len(text), nil
}

// unquote keeps other backslashes, so that a pattern needs no doubled ones.
func unquote(value string) string {
	if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
		return value
	}
	return strings.NewReplacer(`\"`, `"`, `\\`, `\`).Replace(value[1 : len(value)-1])
}
