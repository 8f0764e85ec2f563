package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Path is where the server offers a group version, or a group if Version is empty.
func Path(gv schema.GroupVersion) string {
	path := "/apis/" + gv.Group
	if gv.Group == "" {
		path = "/api"
	}
	if gv.Version != "" {
		path += "/" + gv.Version
	}
	return path
}

// CheckSegments refuses names that would change the meaning of a request's path.
func CheckSegments(names ...string) error {
	for _, name := range names {
		if name == "." || name == ".." || strings.ContainsAny(name, "/%?# \t\r\n") {
			return fmt.Errorf("%q cannot be part of an API path", name)
		}
	}
	return nil
}
