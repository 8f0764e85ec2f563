package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/internal/redact"
)

const parentSecret = "the parent Secret"

type leakError struct {
	into   string
	origin redact.Origin
}

func (e leakError) Error() string {
	return fmt.Sprintf("%s cannot come from a Secret's data: %s", e.into, e.origin)
}

// secretIdentity finds a secret that would name an object.
func secretIdentity(object *taint.Set) (path []any, err error) {
	for _, field := range []string{"name", "namespace", "selector"} {
		if secret := object.Get("metadata").Get(field); secret != nil {
			return []any{"metadata", field}, leakError{"a name, namespace or selector", secret.Origin()}
		}
	}
	return nil, nil
}

// secretData is the set of one Secret of the node. Its name is empty if it is not known.
func (n *node) secretData(name string) *taint.Set {
	if name == "" {
		return taint.Secret("the Secret of node "+n.id, n.publicKeys)
	}
	return taint.Secret("Secret "+name, n.publicKeys)
}

// remember notes the secret parts of data that passes through code we cannot
// see into, a Go function or an executor.
func (s *step) remember(secrets *taint.Set, data any) {
	secrets.Visit(data, nil, func(_ []any, value any, origin redact.Origin) { s.handled.AddFrom(origin, value) })
}

// rememberNode is [step.remember] for a node's objects. It can name each Secret of a list.
func (s *step) rememberNode(n *node) {
	r := &s.walk.runs[n.index]
	items, isList := r.data.([]any)
	if !isList || !isSecretKind(n.soleKind()) {
		s.remember(r.secrets, r.data)
		return
	}
	for i, item := range items {
		s.remember(taint.Union(r.rendered, n.secretData(r.objects[i].GetName())), item)
	}
}

// findSecret reports whether a string that a Go function made holds a remembered secret.
func (s *step) findSecret(text string) (redact.Origin, bool) { return s.handled.Find(text, s.wasGiven) }

// wasGiven reports whether a Go function could have had text from data that is not secret.
func (s *step) wasGiven(text string) bool {
	parent := s.walk.parent
	// The status is no witness, since it is what such functions wrote.
	return taint.Union(parent.secrets, taint.Field("status", taint.Whole(redact.Origin{}))).Shows(parent.data, text) ||
		slices.ContainsFunc(s.given, func(given observation) bool { return given.secrets.Shows(given.data, text) })
}

// A number below this is taken for a count.
const smallestPIN = 1000

// leakIn looks for a remembered secret in a Go function's output.
func (s *step) leakIn(value any) error {
	var parts []any
	switch value := value.(type) {
	case string:
		if origin, found := s.findSecret(value); found {
			return leakError{"an output", origin}
		}
	case int64:
		if value >= smallestPIN {
			return s.leakInName(strconv.FormatInt(value, 10))
		}
	case []any:
		parts = value
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if err := s.leakInName(key); err != nil {
				return err
			}
			parts = append(parts, value[key])
		}
	}
	for _, part := range parts {
		if err := s.leakIn(part); err != nil {
			return err
		}
	}
	return nil
}

// leakInName judges a key or a number, where an ordinary word is more likely a field's name or a count.
func (s *step) leakInName(text string) error {
	if origin, found := s.handled.Find(text, func(string) bool { return true }); found {
		return leakError{"an output", origin}
	}
	return nil
}

// markSecrets fills in the paths of secrets in a Go function's child, adds their values to marked, and returns their set.
func (s *step) markSecrets(child *Child, marked *redact.Values) *taint.Set {
	if s.handled.IsEmpty() {
		return nil
	}
	// A name that equals a value in a Secret, as a user name often does, is not taken from it.
	data := maps.Clone(child.Object.Object)
	metadata, _ := data["metadata"].(map[string]any)
	data["metadata"] = map[string]any{"labels": metadata["labels"], "annotations": metadata["annotations"]}
	data["apiVersion"], data["kind"] = nil, nil

	found := taint.Find(data, s.findSecret)
	found.Visit(data, nil, func(path []any, value any, _ redact.Origin) {
		text, _ := value.(string)
		if origin, isSecret := s.findSecret(text); isSecret { // the set does not tell the items of a list apart
			child.SecretPaths = append(child.SecretPaths, lang.FormatPath(path))
			marked.AddFrom(origin, text)
		}
	})
	return found
}

// redacted puts err under a name, with no remembered secret in its text.
func (s *step) redacted(name string, err error) error {
	if _, isOurs := errors.AsType[leakError](err); isOurs { // it names a Secret, which may be called like one of its values
		return fmt.Errorf("%s: %w", name, err)
	}
	return &namedError{name + ": " + s.handled.Text(err.Error()), err}
}

type namedError struct {
	text  string
	cause error
}

func (e *namedError) Error() string { return e.text }
func (e *namedError) Unwrap() error { return e.cause }
