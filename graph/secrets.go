package graph

import (
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/internal/redact"
)

var (
	errSecretIdentity = errors.New("a name, namespace or selector cannot come from a Secret's data")
	errSecretOutput   = errors.New("an output cannot come from a Secret's data")
)

// secretIdentity returns the path of a secret that would name an object, or nil.
func secretIdentity(object *taint.Set) []any {
	for _, field := range []string{"name", "namespace", "selector"} {
		if object.Get("metadata").Get(field) != nil {
			return []any{"metadata", field}
		}
	}
	return nil
}

// remember notes the secret parts of data that passes through code we cannot
// see into, a Go function or an executor.
func (s *step) remember(secrets *taint.Set, data any) {
	secrets.Visit(data, nil, func(_ []any, value any) { s.rememberValue(value) })
}

func (s *step) rememberValue(value any) {
	switch value := value.(type) {
	case map[string]any:
		for _, field := range value {
			s.rememberValue(field)
		}
	case []any:
		for _, item := range value {
			s.rememberValue(item)
		}
	default:
		s.handled = append(s.handled, value)
	}
}

// spellings returns each remembered secret as it is, decoded from base64 and encoded in it.
func (s *step) spellings() []string {
	var spellings []string
	for _, value := range s.handled {
		text, _ := value.(string)
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			decoded = nil
		}
		spellings = append(spellings, text, strings.TrimSpace(string(decoded)), base64.StdEncoding.EncodeToString([]byte(text)))
	}
	return slices.DeleteFunc(spellings, func(text string) bool { return text == "" })
}

// A secret shorter than this is recognised only as a whole string: "1" is in too many others.
const shortSecret = 6

// recogniser returns a test for whether a string that a Go function made holds a remembered secret.
func (s *step) recogniser() func(string) bool {
	if len(s.handled) == 0 {
		return func(string) bool { return false }
	}
	spellings := s.spellings()
	holds := func(text string) bool {
		return slices.ContainsFunc(spellings, func(secret string) bool {
			return text == secret || len(secret) >= shortSecret && strings.Contains(text, secret)
		})
	}
	return func(text string) bool {
		decoded, err := base64.StdEncoding.DecodeString(text)
		return holds(text) || err == nil && holds(string(decoded))
	}
}

// markSecrets fills in the paths of secrets in a Go function's child, and returns their set.
func (s *step) markSecrets(child *Child, isSecret func(string) bool) *taint.Set {
	// A name that equals a value in a Secret, as a user name often does, is not taken from it.
	data := maps.Clone(child.Object.Object)
	metadata, _ := data["metadata"].(map[string]any)
	data["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	data["apiVersion"], data["kind"] = nil, nil

	found := taint.Find(data, isSecret)
	found.Visit(data, nil, func(path []any, value any) {
		if text, _ := value.(string); isSecret(text) {
			child.SecretPaths = append(child.SecretPaths, lang.FormatPath(path))
			s.rememberValue(text)
		}
	})
	return found
}

// redacted puts err under a name, with no remembered secret in its text.
func (s *step) redacted(name string, err error) error {
	var values redact.Values
	values.Add(s.handled)
	for _, spelling := range s.spellings() {
		values.Add(spelling)
	}
	return &namedError{name + ": " + values.Text(err.Error()), err}
}

type namedError struct {
	text  string
	cause error
}

func (e *namedError) Error() string { return e.text }
func (e *namedError) Unwrap() error { return e.cause }
