package builtin

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Extension returns the shape of the two kinds whose Go types live in server
// modules, which an importer should not have to require. It is nil for others.
func Extension(gvk schema.GroupVersionKind) (reflect.Type, Resource) {
	switch gvk {
	case schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}:
		return reflect.TypeFor[crd](), Resource{Name: "customresourcedefinitions", Status: true}
	case schema.GroupVersionKind{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"}:
		return reflect.TypeFor[apiService](), Resource{Name: "apiservices", Status: true}
	}
	return nil, Resource{}
}

func extensionName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[crdSpec]():
		return "apiextensions/v1.CustomResourceDefinitionSpec"
	case reflect.TypeFor[crdNames]():
		return "apiextensions/v1.CustomResourceDefinitionNames"
	case reflect.TypeFor[crdStatus]():
		return "apiextensions/v1.CustomResourceDefinitionStatus"
	case reflect.TypeFor[Props]():
		return "apiextensions/v1.JSONSchemaProps"
	case reflect.TypeFor[serviceReference]():
		return "apiextensions/v1.ServiceReference"
	case reflect.TypeFor[apiServiceReference]():
		return "apiregistration/v1.ServiceReference"
	case reflect.TypeFor[apiServiceStatus]():
		return "apiregistration/v1.APIServiceStatus"
	}
	return ""
}

// MarkersOf returns the markers of a type, or of "type.field".
func MarkersOf(name string) Markers {
	switch name {
	case "apiextensions/v1.CustomResourceDefinitionStatus.conditions", "apiregistration/v1.APIServiceStatus.conditions":
		return Markers{Merge: "granular", Keys: []string{"type"}}
	case "apiextensions/v1.JSONSchemaProps.x-kubernetes-validations":
		return Markers{Merge: "granular", Keys: []string{"rule"}}
	}
	return generatedMarkers(name)
}

type crd struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Spec            crdSpec           `json:"spec"`
	Status          crdStatus         `json:"status"`
}

type crdSpec struct {
	Group                 string       `json:"group"`
	Names                 crdNames     `json:"names"`
	Scope                 string       `json:"scope"`
	Versions              []crdVersion `json:"versions"`
	PreserveUnknownFields bool         `json:"preserveUnknownFields"`
	Conversion            *struct {
		Strategy string `json:"strategy"`
		Webhook  *struct {
			ConversionReviewVersions []string `json:"conversionReviewVersions"`
			ClientConfig             *struct {
				URL      *string           `json:"url"`
				Service  *serviceReference `json:"service"`
				CABundle []byte            `json:"caBundle"`
			} `json:"clientConfig"`
		} `json:"webhook"`
	} `json:"conversion"`
}

type crdNames struct {
	Plural     string   `json:"plural"`
	Singular   string   `json:"singular"`
	Kind       string   `json:"kind"`
	ListKind   string   `json:"listKind"`
	ShortNames []string `json:"shortNames"`
	Categories []string `json:"categories"`
}

type crdVersion struct {
	Name               string  `json:"name"`
	Served             bool    `json:"served"`
	Storage            bool    `json:"storage"`
	Deprecated         bool    `json:"deprecated"`
	DeprecationWarning *string `json:"deprecationWarning"`
	Schema             *struct {
		OpenAPIV3Schema *Props `json:"openAPIV3Schema"`
	} `json:"schema"`
	Subresources *struct {
		Status *struct{} `json:"status"`
		Scale  *struct {
			SpecReplicasPath   string  `json:"specReplicasPath"`
			StatusReplicasPath string  `json:"statusReplicasPath"`
			LabelSelectorPath  *string `json:"labelSelectorPath"`
		} `json:"scale"`
	} `json:"subresources"`
	AdditionalPrinterColumns []struct {
		Name        string `json:"name"`
		Type        string `json:"type"`
		Format      string `json:"format"`
		Description string `json:"description"`
		Priority    int32  `json:"priority"`
		JSONPath    string `json:"jsonPath"`
	} `json:"additionalPrinterColumns"`
	SelectableFields []struct {
		JSONPath string `json:"jsonPath"`
	} `json:"selectableFields"`
}

type crdStatus struct {
	Conditions         []metav1.Condition `json:"conditions"`
	AcceptedNames      crdNames           `json:"acceptedNames"`
	StoredVersions     []string           `json:"storedVersions"`
	ObservedGeneration int64              `json:"observedGeneration"`
}

type serviceReference struct {
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Path      *string `json:"path"`
	Port      *int32  `json:"port"`
}

// PropsOrOther is Props, or in its place a boolean or a list.
type PropsOrOther struct{}

// Props is the schema inside a CRD.
type Props struct {
	ID                   string                  `json:"id"`
	Schema               string                  `json:"$schema"`
	Ref                  *string                 `json:"$ref"`
	Title                string                  `json:"title"`
	Description          string                  `json:"description"`
	Type                 string                  `json:"type"`
	Format               string                  `json:"format"`
	Pattern              string                  `json:"pattern"`
	Nullable             bool                    `json:"nullable"`
	Default              *any                    `json:"default"`
	Example              *any                    `json:"example"`
	Enum                 []any                   `json:"enum"`
	Minimum              *float64                `json:"minimum"`
	Maximum              *float64                `json:"maximum"`
	MultipleOf           *float64                `json:"multipleOf"`
	ExclusiveMinimum     bool                    `json:"exclusiveMinimum"`
	ExclusiveMaximum     bool                    `json:"exclusiveMaximum"`
	MinLength            *int64                  `json:"minLength"`
	MaxLength            *int64                  `json:"maxLength"`
	MinItems             *int64                  `json:"minItems"`
	MaxItems             *int64                  `json:"maxItems"`
	UniqueItems          bool                    `json:"uniqueItems"`
	MinProperties        *int64                  `json:"minProperties"`
	MaxProperties        *int64                  `json:"maxProperties"`
	Required             []string                `json:"required"`
	AllOf                []Props                 `json:"allOf"`
	AnyOf                []Props                 `json:"anyOf"`
	OneOf                []Props                 `json:"oneOf"`
	Not                  *Props                  `json:"not"`
	Properties           map[string]Props        `json:"properties"`
	PatternProperties    map[string]Props        `json:"patternProperties"`
	Definitions          map[string]Props        `json:"definitions"`
	Dependencies         map[string]PropsOrOther `json:"dependencies"`
	Items                *PropsOrOther           `json:"items"`
	AdditionalItems      *PropsOrOther           `json:"additionalItems"`
	AdditionalProperties *PropsOrOther           `json:"additionalProperties"`
	ExternalDocs         *struct {
		Description string `json:"description"`
		URL         string `json:"url"`
	} `json:"externalDocs"`
	PreserveUnknownFields *bool    `json:"x-kubernetes-preserve-unknown-fields"`
	EmbeddedResource      bool     `json:"x-kubernetes-embedded-resource"`
	IntOrString           bool     `json:"x-kubernetes-int-or-string"`
	ListMapKeys           []string `json:"x-kubernetes-list-map-keys"`
	ListType              *string  `json:"x-kubernetes-list-type"`
	MapType               *string  `json:"x-kubernetes-map-type"`
	Validations           []struct {
		Rule              string  `json:"rule"`
		Message           string  `json:"message"`
		MessageExpression string  `json:"messageExpression"`
		Reason            *string `json:"reason"`
		FieldPath         string  `json:"fieldPath"`
		OptionalOldSelf   *bool   `json:"optionalOldSelf"`
	} `json:"x-kubernetes-validations"`
}

type apiService struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          apiServiceStatus  `json:"status"`
	Spec            struct {
		Service               *apiServiceReference `json:"service"`
		Group                 string               `json:"group"`
		Version               string               `json:"version"`
		InsecureSkipTLSVerify bool                 `json:"insecureSkipTLSVerify"`
		CABundle              []byte               `json:"caBundle"`
		GroupPriorityMinimum  int32                `json:"groupPriorityMinimum"`
		VersionPriority       int32                `json:"versionPriority"`
	} `json:"spec"`
}

type apiServiceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      *int32 `json:"port"`
}

type apiServiceStatus struct {
	Conditions []metav1.Condition `json:"conditions"`
}
