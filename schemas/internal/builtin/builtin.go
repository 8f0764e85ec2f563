// Package builtin holds the facts about built-in kinds that reflection cannot
// see, because their Go types state them in comments.
package builtin

import (
	"reflect"
	"strings"
)

//go:generate go run ../gen

// Resource is how a kind is served.
type Resource struct {
	Name               string
	Namespaced, Status bool
}

// Markers are where a struct or a field departs from the usual: structs and
// maps are granular, lists are atomic, and nothing has a default.
type Markers struct {
	Merge   string
	Keys    []string
	Default any
}

// TypeName returns a name such as "core/v1.Container", or "" if t is not built in.
func TypeName(t reflect.Type) string {
	if t.PkgPath() == reflect.TypeFor[Resource]().PkgPath() {
		return extensionName(t)
	}
	for _, prefix := range []string{"k8s.io/api/", "k8s.io/apimachinery/pkg/apis/"} {
		if pkg, found := strings.CutPrefix(t.PkgPath(), prefix); found {
			return pkg + "." + t.Name()
		}
	}
	return ""
}
