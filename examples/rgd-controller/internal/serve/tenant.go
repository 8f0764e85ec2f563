package serve

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/informer"
)

func (o Options) tenant(_ context.Context, instance *unstructured.Unstructured) (rest.ImpersonationConfig, error) {
	if instance.GetNamespace() == "" {
		return rest.ImpersonationConfig{}, errors.New("with -service-account, an instance needs a namespace to find its account in")
	}
	return rest.ImpersonationConfig{UserName: "system:serviceaccount:" + instance.GetNamespace() + ":" + o.ServiceAccount}, nil
}

// watchAccounts is needed because the server lets one impersonate an account that is gone, with the rights that are still bound to its name.
func (in *instances) watchAccounts(k *kind) (*informer.Lease, error) {
	target := informer.Target{
		Kind: schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"}, MetadataOnly: true,
		FieldSelector: fields.OneTermEqualSelector("metadata.name", k.ServiceAccount).String(),
	}
	listed := false
	return k.registry.Watch(target, informer.WatchOptions{
		OnEvent: func(event informer.Event) {
			if listed && event.Type != watch.Modified {
				in.engine.WakeAll()
			}
		},
		OnHealth: func(health informer.Health) {
			listed = health.State == informer.Healthy
			in.engine.WakeAll()
		},
	})
}

// existingTenant leaves the matter to RBAC if the accounts cannot be watched.
func (in *instances) existingTenant(ctx context.Context, o Options, instance *unstructured.Unstructured) (rest.ImpersonationConfig, error) {
	tenant, err := o.tenant(ctx, instance)
	if err != nil {
		return tenant, err
	}
	_, err = in.accounts.Get(instance.GetNamespace(), o.ServiceAccount)
	if unknown, ok := errors.AsType[*informer.UnknownError](err); ok && unknown.Health.State == informer.Failing {
		return tenant, nil
	} else if apierrors.IsNotFound(err) {
		return tenant, fmt.Errorf("the ServiceAccount %s/%s does not exist", instance.GetNamespace(), o.ServiceAccount)
	}
	return tenant, err
}
