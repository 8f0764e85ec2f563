package bulkhead

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

func (x *executor) Read(ctx context.Context, node string, q graph.Query) ([]*unstructured.Unstructured, error) {
	objects, ref, err := x.read(ctx, q, x.program.optional[node])
	if err != nil {
		return nil, waitIfPassing(fmt.Errorf("%s: %w", ref, err))
	}
	x.observeAll(objects)
	return objects, nil
}

func (x *executor) retry(err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.readWake = x.readWake.And(retry.Failure(err))
}

func (x *executor) read(ctx context.Context, q graph.Query, optional bool) (objects []*unstructured.Unstructured, ref applyset.Ref, err error) {
	ref = applyset.Ref{Group: q.Kind.Group, Kind: q.Kind.Kind, Namespace: q.Namespace, Name: q.Name}
	byName, home := q.Selector == nil, applyset.RefOf(x.current)
	if byName {
		err = object.CheckName(ref.Namespace, ref.Name)
	} else {
		err = object.CheckNamespace(ref.Namespace)
	}
	if err == nil && optional {
		err = x.engine.watches.unserved(x.parent, q.Kind)
	}
	if err != nil {
		return nil, ref, err
	}
	mapping, lookupErr := x.engine.registry.Lookup(ctx, q.Kind)
	switch {
	case lookupErr == nil && !kube.Namespaced(mapping):
		ref.Namespace = ""
	case byName && ref.Namespace == "" && home.Namespace == "" && lookupErr == nil:
		return nil, ref, errors.New("metadata.namespace is required, since the parent has none")
	case byName && ref.Namespace == "":
		ref.Namespace = home.Namespace
	}
	if confine := x.engine.opts.Confine; confine != nil {
		if err := fault.Catch(func() error { return confine(home, ref) }); err != nil {
			x.retry(nil)
			return nil, ref, err
		}
	}

	target := informer.Target{Kind: q.Kind, Namespace: ref.Namespace}
	if byName {
		target.FieldSelector = fields.OneTermEqualSelector("metadata.name", ref.Name).String()
	} else {
		target.LabelSelector = q.Selector.String()
	}
	err = x.reads.cached(ctx, watchKey{Target: target}, func(lease *informer.Lease) error {
		list, err := lease.List()
		for i := 0; err == nil && i < len(list.Items); i++ {
			objects = append(objects, &list.Items[i])
		}
		return err
	})
	if optional && lookupErr != nil {
		_ = x.engine.watches.unserved(x.parent, q.Kind) // so that the new watch waits in silence
	}
	uncached := errors.Is(err, applyset.ErrNotCached)
	switch {
	case lookupErr != nil && (uncached || err == nil): // the watch has not met this fault, so it will not tell of its end
		x.retry(lookupErr)
		return nil, ref, lookupErr
	case lookupErr != nil:
		return nil, ref, lookupErr
	}
	at := kube.Address{Mapping: mapping, Namespace: ref.Namespace, Name: ref.Name}
	if uncached {
		objects, err = x.readServer(ctx, at, target)
	} else if err == nil && optional && byName && len(objects) == 0 {
		objects, err = x.confirmAbsence(ctx, at, target, ref)
	}
	return objects, ref, err
}

func (x *executor) readServer(ctx context.Context, at kube.Address, target informer.Target) (objects []*unstructured.Unstructured, err error) {
	if at.Name == "" {
		objects, err = x.engine.client.List(ctx, at, target.LabelSelector)
	} else if live, getErr := x.engine.client.Get(ctx, at); getErr == nil {
		objects = append(objects, live)
	} else if !fault.IsObjectMissing(getErr) {
		err = getErr
	}
	if err != nil {
		if !apierrors.IsForbidden(err) || !x.reads.isForbidden(target) {
			x.retry(err)
		}
		return nil, err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.readKinds == nil {
		x.readKinds = map[schema.GroupKind]bool{}
	}
	x.readKinds[target.Kind.GroupKind()] = true
	return objects, nil
}
