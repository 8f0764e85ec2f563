package operate

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/manifest"
)

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}

// InstallCRDs creates those of the CRDs in a manifest that are absent. One that
// exists is left as it is, whoever made it, and costs one read. It does not wait
// until they are served, since an informer's watch does.
func InstallCRDs(ctx context.Context, config *rest.Config, yaml []byte) error {
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	for _, doc := range manifest.Read("CRDs", yaml) {
		if doc.Err != nil {
			return doc.Err
		}
		if err := install(ctx, client.Resource(CRDs), doc.Object); err != nil {
			return fmt.Errorf("install %s: %w", doc.Object.GetName(), err)
		}
	}
	return nil
}

func install(ctx context.Context, crds dynamic.ResourceInterface, crd *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if _, err := crds.Get(ctx, crd.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	_, err := crds.Create(ctx, crd, metav1.CreateOptions{})
	if err == nil {
		logr.FromContextOrDiscard(ctx).Info("Installed a CRD", "name", crd.GetName())
	}
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
