package graph

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/graph/internal/template"
	"github.com/bulkhead/bulkhead/graph/internal/typed"
	"github.com/bulkhead/bulkhead/internal/redact"
)

func (s *step) renderTemplate() ([]Child, template.Rank, error) {
	n := s.node
	s.bindIterators()
	defer func() { s.locals = nil }()
	secrets := n.secrets
	if s.walk.graph.hasFuncs || s.walk.parent.secrets != nil { // which Compile may not have known of
		secrets = n.template.Secrets(s.Secrets)
	}
	if _, err := secretIdentity(secrets); err != nil {
		return nil, template.Failed, err // by way of a Go function, or Compile would have seen it
	}
	s.own().rendered = secrets

	var children []Child
	s.eachItem(func() { children = append(children, s.renderChild(secrets != nil)) })
	rank, err := s.Take()
	if rank == template.OK {
		s.rememberSources()
	}
	return children, rank, err
}

func (s *step) renderChild(hasSecrets bool) Child {
	var paths []string
	if hasSecrets {
		s.OnSecret = func(path []any, value any, origin redact.Origin) {
			paths = append(paths, lang.FormatPath(path))
			s.handled.AddFrom(origin, value)
		}
	}
	data, _ := s.Render(s.node.template)
	s.OnSecret = nil
	object, _ := data.(map[string]any)
	return Child{Object: &unstructured.Unstructured{Object: object}, SecretPaths: paths}
}

// rememberSources notes the secrets that went into the children, since a server may quote just a part of a field.
func (s *step) rememberSources() {
	if s.handled.IsEmpty() {
		return
	}
	for _, dep := range s.node.deps {
		s.rememberNode(dep)
	}
}

func (s *step) bindIterators() {
	s.locals = make([]local, len(s.node.iterators))
	for i, list := range s.node.iterators {
		s.locals[i] = local{s.node.forEach[i].name, observation{secrets: list.Secrets(s.Secrets).Item()}}
	}
}

// eachItem calls render for each object of a template, up to the limit.
func (s *step) eachItem(render func()) {
	items := 0
	s.expand(0, func() {
		items++
		if items > s.walk.graph.limits.Items {
			s.stopAtItemLimit(s.node.template)
		} else {
			render()
		}
	})
}

// expand calls render for each combination of the iterators from depth on.
func (s *step) expand(depth int, render func()) {
	if depth == len(s.node.iterators) {
		render()
		return
	}
	t := s.node.iterators[depth]
	value := s.evaluate(t)
	if value == nil || celconv.IsAbsent(value) {
		return
	}
	list, ok := template.Unwrap(value).(traits.Lister)
	if !ok {
		s.Fail(t, fmt.Errorf("expected a list, got %s", value.Type().TypeName()))
		return
	}
	if size, _ := list.Size().(types.Int); int(size) > s.walk.graph.limits.Items {
		s.stopAtItemLimit(t)
	}
	for it := list.Iterator(); it.HasNext() == types.True && s.Stopped() == nil; {
		s.locals[depth].value = it.Next()
		s.expand(depth+1, render)
	}
}

func (s *step) stopAtItemLimit(t *template.Template) {
	err := fmt.Errorf("forEach has more items than the limit of %d", s.walk.graph.limits.Items)
	s.Fail(t, err)
	s.Stop(err)
}

func (s *step) callFunc() ([]Child, template.Rank, error) {
	objects, err := call(s, s.node.render)
	if err != nil {
		return nil, rankOf(err), err
	} else if len(objects) == 0 && !s.node.isList {
		return nil, template.Excluded, nil
	}
	children := make([]Child, len(objects))
	var marked redact.Values
	for i, object := range objects {
		if children[i].Object, err = s.manifestOf(object); err != nil {
			return nil, template.Failed, err
		}
		s.own().rendered = taint.Union(s.own().rendered, s.markSecrets(&children[i], &marked))
	}
	s.handled.AddAll(&marked) // only now, so that all children are judged alike
	return children, template.OK, nil
}

func (s *step) manifestOf(object runtime.Object) (*unstructured.Unstructured, error) {
	manifest, err := typed.Manifest(object, s.walk.graph.schemes, s.node.soleKind())
	if err != nil {
		return nil, err
	}
	made := manifest.GroupVersionKind().GroupKind()
	if kinds := s.node.kinds; len(kinds) > 0 && !slices.ContainsFunc(kinds, func(k schema.GroupVersionKind) bool { return k.GroupKind() == made }) {
		return nil, fmt.Errorf("the function made a %s, which is not among its declared kinds", made)
	}
	return manifest, nil
}

func identityOf(object *unstructured.Unstructured) identity {
	return identity{object.GroupVersionKind().GroupKind(), object.GetNamespace(), object.GetName()}
}

func (id identity) String() string {
	if id.namespace == "" {
		return id.kind.Kind + " " + id.name
	}
	return id.kind.Kind + " " + id.namespace + "/" + id.name
}

func checkChildren(children []Child) error {
	seen := make(map[identity]bool, len(children))
	for _, child := range children {
		if err := checkNames(child.Object, true); err != nil {
			return err
		}
		id := identityOf(child.Object)
		if seen[id] {
			return fmt.Errorf("%s is rendered twice", id)
		}
		seen[id] = true
	}
	return nil
}

// checkNames makes sure that no name of a wrong type is taken for an empty one.
func checkNames(object *unstructured.Unstructured, needsName bool) error {
	metadata, _ := object.Object["metadata"].(map[string]any)
	if name, _ := metadata["name"].(string); name == "" && needsName {
		return errors.New("metadata.name must be a string that is not empty")
	}
	if _, ok := metadata["namespace"].(string); !ok && metadata["namespace"] != nil {
		return errors.New("metadata.namespace must be a string")
	}
	return nil
}

func (s *step) renderQuery() (Query, template.Rank, error) {
	if _, err := secretIdentity(s.node.template.Secrets(s.Secrets)); err != nil {
		return Query{}, template.Failed, err
	}
	data, _ := s.Render(s.node.template)
	if rank, err := s.Take(); rank != template.OK {
		return Query{}, rank, err
	}
	object := &unstructured.Unstructured{Object: data.(map[string]any)}
	query := Query{Kind: s.node.soleKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	err := checkNames(object, !s.node.isList)
	if err == nil && s.node.isList {
		query.Selector, err = selectorOf(object)
	}
	return query, rankOf(err), err
}

func selectorOf(object *unstructured.Unstructured) (labels.Selector, error) {
	data, _, _ := unstructured.NestedFieldNoCopy(object.Object, "metadata", "selector")
	fields, ok := data.(map[string]any)
	if !ok {
		return nil, errors.New("metadata.selector must be a map; {} selects everything")
	}
	// Strictly, since a selector that lost a misspelt key would select everything.
	var written metav1.LabelSelector
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(fields, &written, true); err != nil {
		return nil, fmt.Errorf("metadata.selector: %w", err)
	}
	selector, err := metav1.LabelSelectorAsSelector(&written)
	if err != nil {
		return nil, fmt.Errorf("metadata.selector: %w", err)
	}
	return selector, nil
}
