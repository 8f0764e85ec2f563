package diff

import (
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/internal/defaults"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/memo"
	"github.com/bulkhead/bulkhead/schemas"
)

// Options configure Compare.
//
// Paths are spelled like spec.replicas, metadata.annotations["a.b/c"],
// spec.ports[0], spec.ports[port=80,protocol=TCP] or spec.containers[*].image.
// They cover everything beneath them, and their indexes count in desired.
type Options struct {
	// Manager is the field manager that would apply. Without it, or without
	// managedFields in live, a field that desired leaves out is never a change.
	Manager string
	// Kind describes the objects. Built-in kinds are found without it.
	Kind *schemas.Kind
	// IgnorePaths are left out of the result.
	IgnorePaths []string
	// IgnoreManagers names field managers whose fields are left out of the result.
	IgnoreManagers []string
	// SecretPaths hold secret values, in desired and at the matching place in live.
	// The data of a Secret is masked without them.
	SecretPaths []string
	// Subresource is "" or "status", which compares only status, as applied
	// through that subresource.
	Subresource string
}

// Compare reports what a forced server-side apply of desired would change in
// live. Both may be typed or unstructured, and must be of one kind and version.
// If live is nil, all of desired is added.
//
// An error means that the arguments cannot be compared at all. A field that the
// server would refuse for its name or type is an unsure Change.
func Compare(desired, live runtime.Object, opts Options) (Result, error) {
	if opts.Subresource != "" && opts.Subresource != "status" {
		return Result{}, fmt.Errorf(`subresource %q: want "status" or none`, opts.Subresource)
	}
	ignores, ignoreErr := parsePaths("IgnorePaths", opts.IgnorePaths)
	masks, maskErr := parsePaths("SecretPaths", opts.SecretPaths)
	if err := errors.Join(ignoreErr, maskErr); err != nil {
		return Result{}, err
	}
	request, kind, err := readInput(desired, live, opts)
	if err != nil {
		return Result{}, err
	}
	c := &comparison{Request: request, kind: kind, ignoreManagers: opts.IgnoreManagers}
	root := &place{Shape: c.Root, want: c.Desired, ignores: ignores, masks: c.secretPaths(masks)}
	switch {
	case c.Live == nil:
		for _, name := range namesOf(c.Desired, nil) {
			if value := c.Desired[name]; !isEmpty(value) {
				c.report(root.field(name), Change{Op: Add, New: value})
			}
		}
	case c.isSettled():
		c.vet(root, c.Unheeded)
	default:
		err = c.replay(root, opts.Manager != "")
	}
	return c.result, err
}

func (c *comparison) replay(root *place, withOwnership bool) error {
	outcome, err := c.Merge()
	if err != nil {
		return err
	}
	c.applied = defaults.Convert(c.kind, outcome.Object)
	c.compareFields(root, c.applied, c.Live)
	c.vet(root, c.Unheeded)
	if version := c.otherVersion(); version != "" {
		c.doubtRenamedFields(root, c.Live, version)
	}
	if withOwnership {
		c.compareOwnership(root, outcome.Ours)
	}
	return nil
}

func parsePaths(option string, texts []string) ([]fieldpath.Path, error) {
	paths := make([]fieldpath.Path, len(texts))
	for i, text := range texts {
		parsed := parsePath(text)
		if parsed.err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", option, i, parsed.err)
		}
		paths[i] = parsed.path
	}
	return paths, nil
}

type parsedPath struct {
	path fieldpath.Path
	err  error
}

// parsePath has a memory, since a caller compares many objects with the same options.
var parsePath = memo.Func(256, func(text string) parsedPath {
	path, err := fieldpath.Parse(text)
	return parsedPath{path, err}
})

// Equal reports whether two values have the same JSON, taking null, absent, an
// empty list and an empty map to be the same. Label selectors and well-known
// marker structs, such as emptyDir: {}, differ from absence even when empty.
// It is symmetric and uses no schema. Values that have no JSON form are
// compared with reflect.DeepEqual.
func Equal(a, b any) bool {
	left, leftErr := toJSON(a)
	right, rightErr := toJSON(b)
	if leftErr != nil || rightErr != nil {
		return reflect.DeepEqual(a, b)
	}
	var c comparison
	c.compare(&place{}, left, right)
	return len(c.result.Changes) == 0
}
