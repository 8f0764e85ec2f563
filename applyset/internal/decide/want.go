package decide

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/rawjson"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// A Child is an object as a node renders it.
type Child struct {
	Ref     contract.Ref
	Content map[string]any
	// Typed says that it came from a Go struct.
	Typed       bool
	Policy      contract.Policy
	SecretPaths []string

	Node      string
	Depth     int
	DependsOn []string
	Run       Run
	// Place is as in the member annotation.
	Place int
	// Patched has the places where a patch has put a Secret's value, and HadSecret says that one ever has.
	Patched   []string
	HadSecret bool
	// Carried are the ignored fields of the object that it replaces, as far as the ledger has them.
	Carried map[string]any
	// Derived says that it was rendered from the live object, or from its absence.
	Derived bool
	// HoldsRestart is as in the contract, and IsHooked says that a hook or a condition has a say in its changes.
	HoldsRestart, IsHooked bool

	keepsTemplate bool // since a restart is held
}

// want is a child with the marks that it is to get.
type want struct {
	Child
	fingerprint string
	annotation  string
}

// isIrrevocable reports whether a write for an outdated parent could not be made good by the next pass.
func (w *want) isIrrevocable() bool {
	return w.Run.Key != "" || w.Derived || w.Place > 0 || w.IsHooked
}

// prepare works out what to send for a child.
func (t *Write) prepare(set *Set, child Child) error {
	t.isRun = child.Run.Key != ""
	t.createOnly = child.Policy.CreateOnly || t.isRun
	child, envErr := withLastVariables(child)
	child.SecretPaths = t.withLastingSecrets(set, child)
	t.want = &want{Child: child}
	t.content = content{body: child.Content, secretPaths: slices.Concat(child.SecretPaths, child.Patched)}
	t.hadSecret = child.HadSecret
	if envErr != nil { // only now can its text be masked
		return envErr
	}
	if err := object.CheckPropagation(child.Policy.Propagation); err != nil {
		return fmt.Errorf("propagation: %w", err)
	}
	body, err := clean(child)
	if err != nil {
		return err
	}
	t.content.body = body
	addLabels(set, body)
	t.setOwner(set, body)
	if t.ignored, err = parsePaths(child.Policy.Ignore, body); err != nil {
		return fmt.Errorf("ignore: %w", err)
	}
	secret, err := parsePaths(child.SecretPaths, body)
	if err != nil {
		return fmt.Errorf("secret paths: %w", err)
	}
	if redact.IsSecret(body) {
		secret = append(secret, fieldpath.Path{{Name: "data"}, {Kind: fieldpath.WildcardKind}})
	}
	whole, public, err := fingerprints(body, t.ignored, secret)
	if err != nil {
		return err
	}
	t.want.fingerprint = public
	if t.createOnly {
		whole = ""
		public = ""
	}
	annotation := annotationOf(child, public)
	annotation.TTL = t.withholdTTL(set, body)
	t.want.annotation = set.Annotate(annotation, child.Ref)
	t.content.digest = sumOf(t.want.annotation + whole)
	object.Map(body, "metadata", "annotations")[marks.Member] = t.want.annotation
	t.steady = body
	if len(t.ignored) > 0 {
		t.steady = t.carrying(set, nil, nil)
	}
	return nil
}

// withLastingSecrets adds to a child's secret paths those of its live object that no write will replace.
func (t *Write) withLastingSecrets(set *Set, child Child) []string {
	paths := child.SecretPaths
	if t.Live != nil && redact.IsSecret(t.Live.Object) { // whose data is secret anyway, so no path into it is worth a write
		if written := set.MembershipOf(t.Live).SecretPaths; slices.Equal(outsideData(written), outsideData(paths)) {
			return written
		}
	}
	if isReplacedWhole := !t.createOnly && len(child.Policy.Ignore) == 0; t.Live == nil || isReplacedWhole {
		return paths
	}
	written := set.MembershipOf(t.Live).Annotation
	if written.Run != child.Run.Key {
		return paths
	}
	for _, path := range written.SecretPaths {
		isIgnored := slices.ContainsFunc(child.Policy.Ignore, func(ignored string) bool { return isWithin(withoutSelectors(path), withoutSelectors(ignored)) })
		if lasts := t.createOnly || isIgnored; lasts && !slices.Contains(paths, path) {
			paths = append(slices.Clip(paths), path)
		}
	}
	return paths
}

func outsideData(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return isWithin(path, "data") || isWithin(path, "stringData") })
}

func annotationOf(child Child, fingerprint string) stored.Annotation {
	return stored.Annotation{
		Node:           child.Node,
		Depth:          child.Depth,
		DependsOn:      child.DependsOn,
		Keep:           child.Policy.Keep,
		DeleteContents: child.Policy.DeleteContents,
		Propagation:    child.Policy.Propagation,
		SecretPaths:    child.SecretPaths,
		Fingerprint:    fingerprint,
		Run:            child.Run.Key,
		Place:          child.Place,
	}
}

// carrying returns the body with the live values at some of the ignored paths, and without the others.
func (t *Write) carrying(set *Set, carried []bool, live *unstructured.Unstructured) map[string]any {
	body, _ := object.Copy(t.content.body) // it was marshalled for its fingerprint
	for i, path := range t.ignored {
		if i < len(carried) && carried[i] {
			path.CopyFrom(body, live.Object)
		} else {
			path.Remove(body)
		}
	}
	// No ignore rule may remove our marks.
	for key, value := range set.Labels {
		if value != nil {
			_ = unstructured.SetNestedField(body, value, "metadata", "labels", key) // both are maps or absent
		}
	}
	_ = unstructured.SetNestedField(body, t.want.annotation, "metadata", "annotations", marks.Member)
	return body
}

func addLabels(set *Set, body map[string]any) {
	labels := object.Map(body, "metadata", "labels")
	maps.Copy(labels, set.Labels)
	maps.DeleteFunc(labels, func(key string, value any) bool {
		_, ours := set.Labels[key]
		return ours && value == nil
	})
}

func parsePaths(texts []string, body map[string]any) ([]fieldpath.Path, error) {
	paths := make([]fieldpath.Path, len(texts))
	for i, text := range texts {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return nil, err
		}
		if path[0].Name == "stringData" && redact.IsSecret(body) {
			path[0].Name = "data"
		}
		paths[i] = path
	}
	return paths, nil
}

// fingerprints digests body without the ignored paths, and also without the secret ones.
func fingerprints(body map[string]any, ignored, secret []fieldpath.Path) (whole, public string, err error) {
	if len(ignored)+len(secret) > 0 {
		if body, err = object.Copy(body); err != nil {
			return "", "", err
		}
	}
	without := func(paths []fieldpath.Path) (string, error) {
		for _, path := range paths {
			path.Blank(body)
		}
		data, err := rawjson.Marshal(body)
		return object.Digest(data), err
	}
	whole, err = without(ignored)
	if err != nil || len(secret) == 0 {
		return whole, whole, err
	}
	public, err = without(secret)
	return whole, public, err
}
