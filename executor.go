package bulkhead

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/kube"
)

// An executor carries out one walk of a graph.
type executor struct {
	*reads
	ref     applyset.Ref
	program *program
	pass    *applyset.Pass

	readKinds  sync.Map    // the kinds of the references that the server answered for
	readFailed atomic.Bool // in a way that a retry can help
}

func (x *executor) Apply(ctx context.Context, node string, rendered []graph.Child) ([]*unstructured.Unstructured, error) {
	children := make([]applyset.Child, len(rendered))
	for i, child := range rendered {
		children[i] = applyset.Child{Object: child.Object, SecretPaths: child.SecretPaths, Policy: x.program.policies[node]}
	}
	live, err := x.pass.Apply(ctx, node, children)
	return live, waitIfPassing(err)
}

// waitIfPassing turns the failures that end by themselves into waits.
func waitIfPassing(err error) error {
	failure, sorted := errors.AsType[*applyset.Error](err)
	unknown, uncached := errors.AsType[*informer.UnknownError](err)
	if sorted && (failure.Reason == applyset.NotServed || failure.Reason == applyset.Terminating) || meta.IsNoMatchError(err) ||
		uncached && (isCatchingUp(unknown.Health) || unknown.Health.Cause == informer.NotServed) {
		return graph.Wait(err)
	}
	return err
}

func (x *executor) Read(ctx context.Context, _ string, q graph.Query) ([]*unstructured.Unstructured, error) {
	ref := applyset.Ref{Group: q.Kind.Group, Kind: q.Kind.Kind, Namespace: q.Namespace, Name: q.Name}
	objects, err := x.read(ctx, q, &ref)
	if err != nil {
		return nil, waitIfPassing(fmt.Errorf("%s: %w", ref, err))
	}
	return objects, nil
}

func (x *executor) read(ctx context.Context, q graph.Query, ref *applyset.Ref) (objects []*unstructured.Unstructured, err error) {
	byName := q.Selector == nil
	if byName {
		err = kube.CheckName(ref.Namespace, ref.Name)
	} else {
		err = kube.CheckNamespace(ref.Namespace)
	}
	if err != nil {
		return nil, err
	}
	mapping, lookupErr := x.engine.registry.Lookup(ctx, q.Kind)
	switch {
	case lookupErr == nil && !kube.Namespaced(mapping):
		ref.Namespace = ""
	case byName && ref.Namespace == "":
		if ref.Namespace = x.ref.Namespace; ref.Namespace == "" && lookupErr == nil {
			return nil, errors.New("metadata.namespace is required, since the parent has none")
		}
	}
	if confine := x.engine.opts.Confine; confine != nil {
		if err := confine(x.ref, *ref); err != nil {
			return nil, err
		}
	}

	target := informer.Target{Kind: q.Kind, Namespace: ref.Namespace}
	if byName {
		target.FieldSelector = fields.OneTermEqualSelector("metadata.name", ref.Name).String()
	} else {
		target.LabelSelector = q.Selector.String()
	}
	err = x.cached(ctx, watchKey{Target: target}, func(lease *informer.Lease) error {
		list, err := lease.List()
		for i := 0; err == nil && i < len(list.Items); i++ {
			objects = append(objects, &list.Items[i])
		}
		return err
	})
	if uncached := errors.Is(err, applyset.ErrNotCached); lookupErr != nil {
		if uncached || err == nil {
			x.readFailed.Store(true)
		}
		return nil, lookupErr
	} else if !uncached {
		return objects, err
	}
	return x.readServer(ctx, kube.Address{Mapping: mapping, Namespace: ref.Namespace, Name: ref.Name}, target.LabelSelector)
}

func (x *executor) readServer(ctx context.Context, at kube.Address, selector string) (objects []*unstructured.Unstructured, err error) {
	if at.Name == "" {
		objects, err = x.engine.client.List(ctx, at, selector)
	} else if object, getErr := x.engine.client.Get(ctx, at); getErr == nil {
		objects = append(objects, object)
	} else if !kube.IsObjectMissing(getErr) {
		err = getErr
	}
	if err == nil {
		x.readKinds.Store(at.Mapping.GroupVersionKind.GroupKind(), true)
	} else if !apierrors.IsForbidden(err) {
		x.readFailed.Store(true)
	}
	return objects, err
}
