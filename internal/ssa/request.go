// Package ssa replays a forced server-side apply with structured-merge-diff, the
// library that the server merges with. It stops where that library does: it adds
// no default, and a map or list that the apply empties is left as null.
//
// Objects are plain JSON data. No argument is changed, and no error quotes a value.
package ssa

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/schemas"
)

// A Request is an apply that has not been merged yet.
type Request struct {
	// Desired is what the server would take from the body, and Unheeded what it checks and then ignores.
	Desired, Unheeded map[string]any
	Live              map[string]any
	Root              Shape

	manager     fieldset.Manager
	entries     fieldset.Set
	apiVersion  string
	statusApart bool
}

// NewRequest reads live, which may be nil. Built-in kinds are known without kind.
func NewRequest(desired, live map[string]any, manager fieldset.Manager, gvk schema.GroupVersionKind, kind *schemas.Kind) (*Request, error) {
	entries, err := fieldset.Read(live)
	if err != nil {
		return nil, err
	}
	r := &Request{Live: live, Root: Shape{isRoot: true}, manager: manager, entries: entries, apiVersion: gvk.GroupVersion().String()}
	for _, entry := range entries {
		if entry.Manager == manager {
			r.Root.Ours = append(r.Root.Ours, entry)
		} else {
			r.Root.Theirs = append(r.Root.Theirs, entry)
		}
	}
	r.statusApart = slices.ContainsFunc(entries, func(entry fieldset.Share) bool { return entry.Subresource == "status" })
	if builtin := builtinKind(gvk); builtin != nil && (kind == nil || kind.Schema == nil) {
		kind = builtin
	}
	if kind != nil {
		r.Root.Schema = kind.Schema
		r.statusApart = kind.StatusSubresource || kind.Resource == "" && r.statusApart
	}
	r.narrow(desired)
	return r, nil
}

func builtinKind(gvk schema.GroupVersionKind) *schemas.Kind {
	kind, _ := schemas.Builtin().Kind(context.Background(), gvk) // the only error is "not found"
	return kind
}

// ignores reports whether the apply cannot affect a top-level field.
func (r *Request) ignores(name string, _ any) bool {
	switch {
	case r.manager.Subresource != "":
		return name != r.manager.Subresource
	case name == "apiVersion", name == "kind":
		return r.Live != nil
	}
	return name == "status" && r.statusApart
}

func (r *Request) narrow(desired map[string]any) {
	r.Desired, r.Unheeded = maps.Clone(desired), map[string]any{}
	maps.DeleteFunc(r.Desired, r.ignores)
	if status := desired["status"]; status != nil && r.ignores("status", status) {
		r.Unheeded["status"] = status
	}
	metadata, ok := r.Desired["metadata"].(map[string]any)
	if !ok {
		return
	}
	metadata = maps.Clone(metadata)
	unheeded := map[string]any{}
	delete(metadata, "managedFields")
	names := []string{"uid", "resourceVersion", "generation", "selfLink", "creationTimestamp"}
	liveMetadata, _ := r.Live["metadata"].(map[string]any)
	if namespace := metadata["namespace"]; namespace == nil || namespace == "" || r.Live != nil && liveMetadata["namespace"] == nil {
		names = append(names, "namespace")
	}
	for _, name := range names {
		if value := metadata[name]; value != nil {
			unheeded[name] = value
		}
		delete(metadata, name)
	}
	r.Desired["metadata"], r.Unheeded["metadata"] = metadata, unheeded
}
