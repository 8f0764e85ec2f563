package schemas

import "k8s.io/apimachinery/pkg/runtime/schema"

// Kind describes one version of a kind.
type Kind struct {
	schema.GroupVersionKind
	// Resource is the plural name in URLs. It is empty if unknown.
	Resource string
	// Scope is empty if unknown.
	Scope Scope
	// StatusSubresource is set if status is written through its own endpoint.
	StatusSubresource bool
	// Schema covers the whole object, with apiVersion, kind and all of metadata.
	// It is nil for a kind that a cluster serves but has published no schema for.
	Schema *Schema
}

// Scope says whether objects of a kind live in a namespace.
type Scope string

// The scopes, as a CRD spells them.
const (
	Namespaced Scope = "Namespaced"
	Cluster    Scope = "Cluster"
)

// Schema describes a JSON value. A nil *Schema means that nothing is known.
type Schema struct {
	Type Type
	// Format is OpenAPI's ("byte", "date-time", "duration"...), or "quantity".
	// A quantity is an IntOrString; in a built-in kind it may be any number.
	Format string
	// Name identifies the Go struct of a built-in Object, such as "core/v1.Container".
	Name string

	// Fields are the named fields of an Object.
	Fields map[string]*Schema
	// Open is set for an Object that keeps fields other than Fields.
	Open bool
	// Elem describes the values of a Map or the items of a List.
	Elem *Schema

	// Merge is how server-side apply treats an Object, Map or List.
	Merge Merge
	// ListKeys are the fields that identify an item of a Granular List.
	// A Granular List without them is a set.
	ListKeys []string

	// Default is the declared default, as JSON data, or nil.
	Default any
	// Nullable is set if the server stores a null here.
	Nullable bool
	// Storage is what the server does to the value before it stores it.
	Storage Storage
}

// Type is the shape of a value.
type Type string

// The types.
const (
	Object      Type = "object" // named Fields
	Map         Type = "map"    // any keys, with values of Elem
	List        Type = "list"   // items of Elem
	String      Type = "string"
	Integer     Type = "integer"
	Number      Type = "number"
	Boolean     Type = "boolean"
	IntOrString Type = "int-or-string"
	Any         Type = "any" // any JSON; Fields, if set, apply when it is an object
)

// Merge is a strategy of server-side apply. It is empty if unknown.
type Merge string

// The strategies.
const (
	Atomic   Merge = "atomic"   // owned and replaced as a whole
	Granular Merge = "granular" // each field or item on its own
)

// Storage tells which spellings of a value the server keeps apart.
type Storage string

// The ways to store a value.
const (
	// Verbatim values are kept as they were sent, as in a custom resource.
	Verbatim Storage = ""
	// GoValue passes through a Go type, which respells quantities and times,
	// and cannot tell its zero value from absence.
	GoValue Storage = "value"
	// GoPointer is like GoValue, but its zero value differs from absence.
	GoPointer Storage = "pointer"
)
