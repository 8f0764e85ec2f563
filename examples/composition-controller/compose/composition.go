package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/graph"
)

// These types are all that is supported: decodeSpec refuses any other field.
type (
	composition struct {
		CompositeTypeRef metav1.TypeMeta `json:"compositeTypeRef"`
		Mode             string          `json:"mode"`
		Resources        []resource      `json:"resources"`
	}
	resource struct {
		Name    string         `json:"name"`
		Base    map[string]any `json:"base"`
		Patches []patch        `json:"patches"`
	}
	patch struct {
		Type          string `json:"type"`
		FromFieldPath string `json:"fromFieldPath"`
		ToFieldPath   string `json:"toFieldPath"`
		Policy        struct {
			FromFieldPath string `json:"fromFieldPath"`
		} `json:"policy"`

		from, to path
	}
)

const (
	fromComposite = "FromCompositeFieldPath"
	toComposite   = "ToCompositeFieldPath"

	// depthAnnotation counts the composites above an object, to stop a Composition that nests itself.
	depthAnnotation = "composition.bulkhead/depth"
	maxDepth        = 8
)

var notInID = regexp.MustCompile(`\W`)

// compile makes a node of each resource, and an output of each patch to the composite.
// All are Go functions, so nothing that a user wrote is ever read as an expression.
func compile(ctx context.Context, object *unstructured.Unstructured) (*graph.Graph, error) {
	var c composition
	problems := []error{decodeSpec(object, &c)}
	refuse := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if c.Mode != "" && c.Mode != "Resources" {
		refuse("spec.mode: %q is not supported", c.Mode)
	}
	if c.CompositeTypeRef.GroupVersionKind().Version == "" || c.CompositeTypeRef.Kind == "" {
		refuse("spec.compositeTypeRef: it needs an apiVersion and a kind")
	}
	if len(c.Resources) == 0 {
		refuse("spec.resources: there is none")
	}
	var parts []graph.Spec
	for i, r := range c.Resources {
		id, base := "resource_"+notInID.ReplaceAllString(r.Name, "_"), unstructured.Unstructured{Object: r.Base}
		if r.Name == "" || base.GetAPIVersion() == "" || base.GetKind() == "" {
			refuse("spec.resources[%d]: it needs a name, and a base with an apiVersion and a kind", i)
		}
		if base.GetGenerateName() != "" {
			refuse("spec.resources[%d].base.metadata.generateName is not supported", i)
		}
		for j := range r.Patches {
			output, err := r.Patches[j].compile(id)
			if err != nil {
				refuse("spec.resources[%d].patches[%d].%w", i, j, err)
			}
			parts = append(parts, output)
		}
		parts = append(parts, graph.Func(id, r.render, graph.Kinds(base.GroupVersionKind()), graph.ReadyIf(isReady)))
	}
	if err := errors.Join(problems...); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return graph.Compile(ctx, graph.Build(parts...), graph.Options{Parent: c.CompositeTypeRef.GroupVersionKind()})
}

func (r resource) render(_ context.Context, composite *unstructured.Unstructured, _ graph.Deps) (*unstructured.Unstructured, error) {
	depth, _ := strconv.Atoi(composite.GetAnnotations()[depthAnnotation])
	if depth >= maxDepth {
		return nil, fmt.Errorf("composites are nested more than %d deep", maxDepth)
	}
	child := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(r.Base)}
	for _, p := range r.Patches {
		if p.Type == toComposite {
			continue
		}
		if value := p.from.get(composite.Object); value != nil {
			if err := p.to.set(child.Object, runtime.DeepCopyJSONValue(value)); err != nil {
				return nil, fmt.Errorf("toFieldPath %s: %w", p.ToFieldPath, err)
			}
		} else if p.isRequired() {
			return nil, graph.Wait(fmt.Errorf("the composite has no %s, which a patch requires", p.FromFieldPath))
		}
	}
	if metadataName := (path{"metadata", "name"}); metadataName.get(child.Object) == nil {
		child.SetName(childName(composite, r.Name))
	}
	return child, path{"metadata", "annotations", depthAnnotation}.set(child.Object, strconv.Itoa(depth+1))
}

func (p *patch) isRequired() bool { return p.Policy.FromFieldPath == "Required" }

// compile checks a patch and parses its paths. A patch to the composite becomes an output.
func (p *patch) compile(node string) (output graph.Spec, err error) {
	p.Type, p.ToFieldPath = cmp.Or(p.Type, fromComposite), cmp.Or(p.ToFieldPath, p.FromFieldPath)
	if p.Type != fromComposite && p.Type != toComposite {
		return output, fmt.Errorf("type: %q is not supported", p.Type)
	}
	if !slices.Contains([]string{"", "Optional", "Required"}, p.Policy.FromFieldPath) {
		return output, fmt.Errorf("policy.fromFieldPath: %q is not supported", p.Policy.FromFieldPath)
	}
	if p.from, err = parsePath(p.FromFieldPath); err != nil {
		return output, fmt.Errorf("fromFieldPath: %w", err)
	}
	if p.to, err = parsePath(p.ToFieldPath); err != nil {
		return output, fmt.Errorf("toFieldPath: %w", err)
	}
	if p.Type == fromComposite {
		return output, nil
	}
	keys := p.to.keys()
	switch {
	case len(keys) == 3 && keys[0] == "metadata" && keys[1] == "labels":
		return graph.LabelFunc(keys[2], copyBack[string](p, node)), nil
	case len(keys) == 3 && keys[0] == "metadata" && keys[1] == "annotations":
		return graph.AnnotationFunc(keys[2], copyBack[string](p, node)), nil
	case len(keys) > 1 && keys[0] == "status" && keys[1] != "conditions" && !strings.Contains(strings.Join(keys, ""), "."):
		return graph.StatusFunc(strings.Join(keys[1:], "."), copyBack[any](p, node)), nil
	}
	return output, fmt.Errorf("toFieldPath: %q is not supported: a patch to the composite writes a label, an annotation or a plain field of status", p.ToFieldPath)
}

// copyBack reads a patch's value from a child. While an optional one is missing, the composite keeps what it has.
func copyBack[T any](p *patch, node string) func(*unstructured.Unstructured, graph.Deps) (T, error) {
	return func(_ *unstructured.Unstructured, deps graph.Deps) (value T, err error) {
		child, err := graph.Get[unstructured.Unstructured](deps, node)
		if err != nil {
			return value, err
		}
		found := p.from.get(child.Object)
		value, fits := found.(T)
		switch {
		case fits:
			return value, nil
		case found != nil:
			return value, fmt.Errorf("%s of %s is not a string", p.FromFieldPath, node)
		case p.isRequired():
			return value, fmt.Errorf("%s has no %s, which a patch requires", node, p.FromFieldPath)
		}
		return value, graph.Wait(nil)
	}
}
