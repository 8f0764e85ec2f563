package celconv

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrLimit is wrapped by the error for a value that is too large or too deep.
var ErrLimit = errors.New("limit exceeded")

// Error says which part of a value has no JSON form, and why.
type Error struct {
	// Path is like `ports[0].name` or `labels["a.b/c"]`, and empty for the value itself.
	Path string
	Err  error
}

// Error returns the path and the cause.
func (e *Error) Error() string {
	if e.Path == "" {
		return e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

func errorf(format string, args ...any) *Error {
	return &Error{Err: fmt.Errorf(format, args...)}
}

// Paths are built as an error unwinds, so that success pays nothing for them.
func (e *Error) under(step string) *Error {
	if e.Path != "" && e.Path[0] != '[' {
		step += "."
	}
	e.Path = step + e.Path
	return e
}

func (e *Error) underIndex(i int) *Error { return e.under("[" + strconv.Itoa(i) + "]") }

func (e *Error) underKey(key string) *Error {
	if key == "" || strings.ContainsFunc(key, needsQuotes) {
		return e.under("[" + strconv.Quote(key) + "]")
	}
	return e.under(key)
}

func needsQuotes(r rune) bool {
	return r != '_' && r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
}
