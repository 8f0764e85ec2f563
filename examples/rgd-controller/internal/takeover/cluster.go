package takeover

import (
	"context"
	"fmt"
	"time"

	coordination "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/examples/internal/operate"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/kro"
)

var (
	definitions = definition.Kind().GroupVersion().WithResource("resourcegraphdefinitions")
	revisions   = schema.GroupVersionResource{Group: "internal.kro.run", Version: "v1alpha1", Resource: "graphrevisions"}
	leases      = coordination.SchemeGroupVersion.WithResource("leases")
)

type cluster struct{ dynamic.Interface }

func connect(config *rest.Config) (cluster, error) {
	config = rest.CopyConfig(config)
	config.Timeout = 30 * time.Second
	client, err := dynamic.NewForConfig(config)
	return cluster{client}, err
}

// list reads all namespaces. A kind that is not served has no objects.
func (c cluster) list(ctx context.Context, resource schema.GroupVersionResource, opts metav1.ListOptions) (objects []*unstructured.Unstructured, err error) {
	opts.Limit = 500
	for more := true; more; more = opts.Continue != "" {
		page, err := c.Resource(resource).List(ctx, opts)
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("listing %s: %w", resource.GroupResource(), err)
		}
		for i := range page.Items {
			objects = append(objects, &page.Items[i])
		}
		opts.Continue = page.GetContinue()
	}
	return objects, nil
}

func (c cluster) labelledCRDs(ctx context.Context) ([]*unstructured.Unstructured, error) {
	return c.list(ctx, operate.CRDs, metav1.ListOptions{LabelSelector: kro.OwnedLabel + "=true"})
}

// checkStopped fails while kro holds its Lease, or if that cannot be seen.
func (c cluster) checkStopped(ctx context.Context) error {
	objects, err := c.list(ctx, leases, metav1.ListOptions{FieldSelector: "metadata.name=" + kro.Lease})
	if err != nil {
		return fmt.Errorf("cannot tell whether kro still runs: %w", err)
	}
	for _, object := range objects {
		var lease coordination.Lease
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &lease); err != nil {
			return err
		}
		renewed, seconds := lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds
		if renewed != nil && seconds != nil && time.Since(renewed.Time) < time.Duration(*seconds)*time.Second {
			return fmt.Errorf("kro still runs: it holds the Lease %s/%s", lease.Namespace, lease.Name)
		}
	}
	return nil
}
