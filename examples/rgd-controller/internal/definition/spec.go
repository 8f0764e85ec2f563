// Package definition compiles a ResourceGraphDefinition into a graph and a CRD. It writes nothing.
package definition

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/gobuffalo/flect"
	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	strict "sigs.k8s.io/json"
)

const defaultGroup = "kro.run"

// Kind is that of ResourceGraphDefinitions.
func Kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: defaultGroup, Version: "v1alpha1", Kind: "ResourceGraphDefinition"}
}

// Spec is the spec of a ResourceGraphDefinition.
type Spec struct {
	Schema    Schema `json:"schema"`
	Resources []any  `json:"resources,omitempty"`
}

// Schema describes the kind that a definition adds.
type Schema struct {
	Kind       string               `json:"kind"`
	APIVersion string               `json:"apiVersion"`
	Group      string               `json:"group,omitempty"`
	Scope      apiext.ResourceScope `json:"scope,omitempty"`

	Spec   map[string]any `json:"spec,omitempty"`
	Types  map[string]any `json:"types,omitempty"`
	Status map[string]any `json:"status,omitempty"`

	Columns    []apiext.CustomResourceColumnDefinition `json:"additionalPrinterColumns,omitempty"`
	ShortNames []string                                `json:"shortNames,omitempty"`
	Categories []string                                `json:"categories,omitempty"`
	Metadata   Metadata                                `json:"metadata,omitzero"`
}

// Metadata is copied onto the generated CRD.
type Metadata struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// SpecOf reads a definition's spec. An unknown field is an error.
func SpecOf(definition *unstructured.Unstructured) (Spec, error) {
	var spec Spec
	data, err := json.Marshal(definition.Object["spec"])
	if err != nil {
		return spec, fmt.Errorf("spec: %w", err)
	}
	unknown, err := strict.UnmarshalStrict(data, &spec)
	if err = errors.Join(append(unknown, err)...); err != nil {
		return spec, prefixed("spec: ", err)
	}
	return spec, nil
}

// CRDName returns the name of the CRD that a definition asks for, however invalid it is.
func CRDName(definition *unstructured.Unstructured) string {
	var s Schema
	s.Kind, _, _ = unstructured.NestedString(definition.Object, "spec", "schema", "kind")
	s.Group, _, _ = unstructured.NestedString(definition.Object, "spec", "schema", "group")
	return s.crdName()
}

func (s Schema) crdName() string { return s.plural() + "." + s.kind().Group }
func (s Schema) plural() string  { return flect.Pluralize(strings.ToLower(s.Kind)) }

func (s Schema) kind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: cmp.Or(s.Group, defaultGroup), Version: s.APIVersion, Kind: s.Kind}
}

var (
	kindName    = regexp.MustCompile(`^[A-Z][a-zA-Z0-9]{0,62}$`)
	versionName = regexp.MustCompile(`^v[0-9]+(alpha[0-9]+|beta[0-9]+)?$`)
)

func (s Schema) checkNames() error {
	var problems []error
	require := func(holds bool, field, expected string) {
		if !holds {
			problems = append(problems, fmt.Errorf("%s: expected %s", field, expected))
		}
	}
	group := s.kind().Group
	require(kindName.MatchString(s.Kind), "kind", "up to 63 letters and digits, with a capital first")
	require(versionName.MatchString(s.APIVersion), "apiVersion", "a version without its group, such as v1alpha1")
	require(len(validation.IsDNS1123Subdomain(group)) == 0 && strings.Contains(group, "."), "group", "a domain with a dot, such as example.com")
	require(s.Scope == "" || s.Scope == apiext.NamespaceScoped || s.Scope == apiext.ClusterScoped, "scope", "Namespaced or Cluster")
	checkLabels := func(field string, names []string) {
		require(len(names) <= 32, field, "at most 32")
		for i, name := range names {
			require(len(validation.IsDNS1035Label(name)) == 0, fmt.Sprintf("%s[%d]", field, i), "a lower-case DNS label with a letter first")
		}
	}
	checkLabels("shortNames", s.ShortNames)
	checkLabels("categories", s.Categories)
	for i, column := range s.Columns {
		require(column.Name != "" && column.Type != "" && column.JSONPath != "", fmt.Sprintf("additionalPrinterColumns[%d]", i), "a name, a type and a jsonPath")
	}
	return errors.Join(problems...)
}

// prefixed opens each line of an error, which may be nil, with a path.
func prefixed(prefix string, err error) error {
	if err == nil {
		return nil
	}
	return errors.New(prefix + strings.ReplaceAll(err.Error(), "\n", "\n"+prefix))
}
