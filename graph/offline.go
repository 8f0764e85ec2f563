package graph

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/bulkhead/bulkhead/graph/internal/template"
)

// An offliner is an executor with no cluster, for which every node is a plain one.
type offliner interface {
	// observed returns what a cluster would add to a node's objects, or an external node's result.
	observed(node string) (map[string]any, error)
}

func (echo) observed(string) (map[string]any, error) { return map[string]any{}, nil }

func (o Offline) observed(node string) (map[string]any, error) {
	data, err := template.Normalize(o.Observed[node])
	if err != nil {
		return nil, fmt.Errorf("in Offline.Observed: %w", err)
	}
	return data.(map[string]any), nil
}

// echo is the executor of a walk that has none.
type echo struct{}

func (echo) Apply(_ context.Context, _ string, children []Child) ([]*unstructured.Unstructured, error) {
	live := make([]*unstructured.Unstructured, len(children))
	for i, child := range children {
		live[i] = child.Object
	}
	return live, nil
}

func (echo) Read(context.Context, string, Query) ([]*unstructured.Unstructured, error) {
	return nil, nil
}

// Offline is an [Executor] for unit tests. It returns each object as it was
// rendered, plus what the test says that a cluster would add, and a Secret's
// stringData as data too. It keeps nothing from one walk to the next.
type Offline struct {
	// Observed has, by node id, fields to merge into each of the node's objects:
	// {"db": {"status": {"readyReplicas": 1}}}. For an external node, which is not called, they are its result.
	Observed map[string]map[string]any
	// Existing are the objects that references can find. A reference without a namespace looks in all.
	Existing []*unstructured.Unstructured
}

// Apply implements [Executor].
func (o Offline) Apply(_ context.Context, node string, children []Child) ([]*unstructured.Unstructured, error) {
	live := make([]*unstructured.Unstructured, len(children))
	for i, child := range children {
		observed, err := o.observed(node)
		if err != nil {
			return nil, err
		}
		live[i] = child.Object
		if plain, ok := live[i].Object["stringData"].(map[string]any); ok && isSecretKind(live[i].GroupVersionKind()) {
			data := map[string]any{}
			for key, value := range plain {
				data[key] = base64.StdEncoding.EncodeToString(fmt.Append(nil, value))
			}
			overlay(live[i].Object, map[string]any{"data": data})
		}
		overlay(live[i].Object, observed)
	}
	return live, nil
}

// onTargets does for a patch what only a cluster would: it shows the whole objects.
func (s *step) onTargets(live []*unstructured.Unstructured) []*unstructured.Unstructured {
	if s.walk.isReal || s.node.typ != PatchNode {
		return live
	}
	for i, patch := range live {
		if patch != nil {
			live[i] = s.targets[i].DeepCopy()
			overlay(live[i].Object, patch.Object)
		}
	}
	return live
}

func overlay(object, fields map[string]any) {
	for key, value := range fields {
		under, isMap := object[key].(map[string]any)
		if over, alsoMap := value.(map[string]any); isMap && alsoMap {
			overlay(under, over)
		} else {
			object[key] = value
		}
	}
}

// Read implements [Executor].
func (o Offline) Read(_ context.Context, _ string, q Query) ([]*unstructured.Unstructured, error) {
	var found []*unstructured.Unstructured
	for _, object := range o.Existing {
		if object == nil || object.GroupVersionKind().GroupKind() != q.Kind.GroupKind() || q.Namespace != "" && object.GetNamespace() != q.Namespace {
			continue
		}
		if q.Selector == nil && object.GetName() == q.Name || q.Selector != nil && q.Selector.Matches(labels.Set(object.GetLabels())) {
			data, err := template.Normalize(object.Object)
			if err != nil {
				return nil, fmt.Errorf("in Offline.Existing: %w", err)
			}
			found = append(found, &unstructured.Unstructured{Object: data.(map[string]any)})
		}
	}
	slices.SortFunc(found, func(a, b *unstructured.Unstructured) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return found, nil
}
