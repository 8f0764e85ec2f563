package operate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/manifest"
)

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// InstallCRDs creates those of the CRDs in a manifest that are absent. One that
// exists is left as it is, whoever made it, and costs one read. A new one is
// given a moment to be served, so that the first watch of it need not fail.
func InstallCRDs(ctx context.Context, config *rest.Config, yaml []byte) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, doc := range manifest.Read("CRDs", yaml) {
		if doc.Err != nil {
			return doc.Err
		}
		if err := install(ctx, client, doc.Object); err != nil {
			return fmt.Errorf("install %s: %w", doc.Object.GetName(), err)
		}
	}
	return nil
}

func install(ctx context.Context, client dynamic.Interface, crd *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := client.Resource(CRDs).Get(ctx, crd.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := client.Resource(CRDs).Create(ctx, crd, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	if err == nil {
		logr.FromContextOrDiscard(ctx).Info("Installed a CRD", "name", crd.GetName())
		awaitServed(ctx, client, crd)
	}
	return err
}

// awaitServed also makes the server start the kind's storage, which refuses
// other lists until it is up. It gives up quietly: a watch keeps trying, and says why it fails.
func awaitServed(ctx context.Context, client dynamic.Interface, crd *unstructured.Unstructured) {
	versions, _, _ := unstructured.NestedSlice(crd.Object, "spec", "versions")
	if len(versions) == 0 {
		return
	}
	first, _ := versions[0].(map[string]any)
	var resource schema.GroupVersionResource
	resource.Resource, resource.Group, _ = strings.Cut(crd.GetName(), ".")
	resource.Version, _ = first["name"].(string)
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, time.Second, true, func(ctx context.Context) (bool, error) {
		_, err := client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		return !apierrors.IsNotFound(err), nil
	})
}
