package bulkhead

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/object"
)

// findTenant gives the pass its client for children and references. After an error, that client refuses every request.
func (ps *pass) findTenant(ctx context.Context) error {
	e := ps.engine
	ps.client = e.client
	if e.opts.Impersonate == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.opts.CallTimeout)
	defer cancel()
	var tenant rest.ImpersonationConfig
	err := fault.Catch(func() (err error) {
		tenant, err = e.opts.Impersonate(ctx, ps.current)
		return err
	})
	if err == nil && tenant.UserName == "" {
		err = errors.New("it has no user name")
	}
	if err != nil {
		err = fmt.Errorf("the tenant: %w", err)
	}
	ps.client = e.client.As(tenant, err)
	ps.reads.hooks.Tenant = ps.client
	return err
}

// vouch has the server confirm what a cache shows, once for each version. So a tenant
// gets nothing that it may not read, and nothing is pruned for an object that a cache only lacks.
func (x *executor) vouch(ctx context.Context, at kube.Address, target informer.Target, objects []*unstructured.Unstructured) (_ []*unstructured.Unstructured, err error) {
	versions := func() string {
		all := []any{x.client.Tenant()}
		for _, o := range objects {
			all = append(all, o.GetUID(), o.GetResourceVersion())
		}
		return object.DigestJSON(all...)
	}
	x.mu.Lock()
	known := x.parent.vouched[target] == versions() || x.vouched[target] == versions()
	x.mu.Unlock()
	if !known {
		if objects, err = x.readServer(ctx, at, target); err != nil {
			return nil, err
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.vouched == nil {
		x.vouched = map[informer.Target]string{}
	}
	x.vouched[target] = versions()
	return objects, nil
}
