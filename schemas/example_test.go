package schemas_test

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/schemas"
)

func ExampleBuiltin() {
	kind, err := schemas.Builtin().Kind(context.Background(), schema.GroupVersionKind{Version: "v1", Kind: "Service"})
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(kind.Resource, kind.Scope, kind.StatusSubresource)
	fmt.Println(kind.Schema.Fields["spec"].Fields["ports"].ListKeys)
	// Output:
	// services Namespaced true
	// [port protocol]
}
