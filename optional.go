package bulkhead

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/kube"
)

// unserved returns the server's word that a child's kind is not served, or nil. A node that still has
// children, in another version of the kind, must not lose them: it gets nil, and waits as any other does.
func (x *executor) unserved(ctx context.Context, node string, children []graph.Child) error {
	asked := map[schema.GroupVersionKind]bool{}
	for _, child := range children {
		kind := child.Object.GroupVersionKind()
		if asked[kind] {
			continue
		}
		asked[kind] = true
		err := x.engine.watches.unserved(x.parent, kind)
		if err == nil {
			_, err = x.engine.registry.Lookup(ctx, kind)
		}
		if !meta.IsNoMatchError(err) {
			continue
		}
		if members, unseen := x.Members(ctx, node, false); unseen != nil || len(members) > 0 {
			return nil
		}
		if _, watchErr := x.reads.Members(ctx, kind, x.current.GetNamespace(), ""); !isUnknown(watchErr) {
			x.retry(err) // no watch will tell when it comes
		}
		_ = x.engine.watches.unserved(x.parent, kind) // so that the new watch waits in silence
		return err
	}
	return nil
}

// confirmAbsence asks the server about an object that a cache lacks, since what reads it is about to be pruned.
// It asks once: from then on the watch will tell.
func (x *executor) confirmAbsence(ctx context.Context, at kube.Address, target informer.Target, ref applyset.Ref) ([]*unstructured.Unstructured, error) {
	if !x.parent.absent[ref] {
		if objects, err := x.readServer(ctx, at, target); err != nil || len(objects) > 0 {
			return objects, err
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.absent == nil {
		x.absent = map[applyset.Ref]bool{}
	}
	x.absent[ref] = true
	return nil, nil
}
