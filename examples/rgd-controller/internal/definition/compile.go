package definition

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/conditions"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/functions"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/simpleschema"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/schemas"
)

// Compiled is a valid definition. It must not be changed.
type Compiled struct {
	Spec       Spec
	Graph      *graph.Graph
	CRD        *apiext.CustomResourceDefinition
	Conditions conditions.Custom
	Warnings   []string
}

// Compile checks a spec against the schemas of a source. The error has a line for each mistake.
//
// A kind that the source lacks or fails on is left unchecked, with a warning.
// Lookups says so, and is returned with an error too: other schemas may mend it.
func Compile(ctx context.Context, spec Spec, source schemas.Source) (*Compiled, Lookups, error) {
	fields, fieldsErr := simpleschema.Convert(spec.Schema.Spec, spec.Schema.Types)
	custom, conditionsErr := conditions.Parse(spec.Schema.Status)
	schemaErr := errors.Join(spec.Schema.checkNames(), fieldsErr)
	c := &Compiled{Spec: spec, Conditions: custom, CRD: newCRD(spec.Schema, fields)}
	asked := &lenientSource{source: source, own: schemas.Kind{
		GroupVersionKind: spec.Schema.kind(), Resource: c.CRD.Spec.Names.Plural, Scope: schemas.Scope(c.CRD.Spec.Scope), StatusSubresource: true,
	}}
	opts := graph.Options{Schemas: asked, Parent: spec.Schema.kind(), DecodeSecretData: true,
		CEL: slices.Concat(functions.Options(), conditions.Options())}
	if schemaErr == nil { // else the graph is still checked, with an untyped parent
		opts.ParentSchema, schemaErr = schemaOf(ctx, c.CRD, spec.Schema)
	}

	status := map[string]any{}
	maps.Copy(status, spec.Schema.Status)
	custom.AddOutputs(status)
	if _, found := status["state"]; found {
		c.Warnings = append(c.Warnings, "status.state is the controller's, so the definition's is ignored")
		delete(status, "state")
	}
	parsed, err := graph.FromData(map[string]any{"resources": spec.Resources, "status": status})
	if err == nil {
		c.Graph, err = graph.Compile(ctx, parsed, opts)
	}
	if problems, ok := errors.AsType[graph.Problems](err); ok {
		err = conditions.AsWritten(problems)
	} else if err == nil && slices.ContainsFunc(c.Graph.Nodes(), func(n graph.NodeInfo) bool { return n.ID == conditions.Namespace }) {
		err = fmt.Errorf("%s: id: the name is reserved", conditions.Namespace)
	}
	if err = errors.Join(prefixed("schema.", schemaErr), conditionsErr, err); err != nil {
		return nil, asked.Lookups, err
	}
	c.CRD.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"] = statusSchema(c.Graph.Outputs())
	for _, warning := range c.Graph.Warnings() {
		c.Warnings = append(c.Warnings, warning.String())
	}
	c.Warnings = append(c.Warnings, asked.Unchecked...)
	return c, asked.Lookups, nil
}

// schemaOf returns the type of the variable `schema`, from a CRD that has no status yet.
func schemaOf(ctx context.Context, crd *apiext.CustomResourceDefinition, s Schema) (*schemas.Schema, error) {
	data, err := runtime.DefaultUnstructuredConverter.ToUnstructured(crd)
	if err != nil {
		return nil, err
	}
	source, err := schemas.FromCRD(data)
	if err != nil {
		return nil, err
	}
	kind, err := source.Kind(ctx, s.kind())
	if err != nil {
		return nil, err
	}
	return kind.Schema, nil
}
