package applyset

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
)

// A pass for the wrong cluster would take it for empty: it would make every child again, and a teardown would leave
// the real ones behind. So the state object records the cluster before the first child is made. The parent has the
// address too, for when the state object cannot be read or was not restored with it.

// An identity tells a remote cluster from others.
type identity struct {
	address string
	client  *kube.Client
	// unknown is why there is no cluster to ask.
	unknown error
	known   atomic.Pointer[ledger.Cluster]
}

var systemNamespace = kube.Address{Name: metav1.NamespaceSystem, Mapping: &meta.RESTMapping{
	Resource:         schema.GroupVersionResource{Version: "v1", Resource: "namespaces"},
	GroupVersionKind: namespaceKind.WithVersion("v1"),
	Scope:            meta.RESTScopeRoot,
}}

// get asks the server once. The identity is nil for the parent's own cluster.
func (id *identity) get(ctx context.Context) (ledger.Cluster, error) {
	switch {
	case id == nil:
		return ledger.Cluster{}, nil
	case id.unknown != nil:
		return ledger.Cluster{}, id.unknown
	case id.known.Load() != nil:
		return *id.known.Load(), nil
	}
	cluster := ledger.Cluster{Address: id.address}
	live, err := get(ctx, id.client, systemNamespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return cluster, fmt.Errorf("%s: %w", cluster, err)
	}
	if live != nil {
		cluster.UID = live.GetUID()
	}
	id.known.Store(&cluster)
	return cluster, nil
}

// recordedCluster takes the lock. It returns where the children are, and whether there may be any.
func (b *bookkeeper) recordedCluster() (cluster ledger.Cluster, mayHaveChildren bool) {
	defer b.lock()()
	cluster = b.book.Cluster
	if cluster.Address == "" && b.book.object == nil && b.set.HasInventory(b.live) {
		cluster.Address = object.Annotation(b.live, marks.Cluster)
	}
	return cluster, len(b.inventory.Depths)+len(b.book.Kinds)+len(b.book.Nodes) > 0
}

// checkCluster makes sure that the pass is for the cluster in which the children are, and returns that.
func (p *Pass) checkCluster(ctx context.Context) (ledger.Cluster, error) {
	failure := func(reason Reason, err error) error {
		return &decide.Failure{Ref: p.set.Parent, Reason: reason, Until: decide.UntilBackoff, Err: err}
	}
	named, err := p.cluster.remote.get(ctx)
	if err != nil {
		return named, failure(Unavailable, err)
	}
	if p.set.IsRemote || object.Annotation(p.parent.Current(), marks.Cluster) != "" {
		p.needLedger(ctx)
		if _, err := p.parent.ledger(); err != nil {
			return named, sorted(p.set.Parent, err)
		}
	}
	recorded, mayHaveChildren := p.parent.recordedCluster()
	if mayHaveChildren && !recorded.Is(named) {
		return named, failure(Invalid, fmt.Errorf("its children are in %s, and cannot move to %s", recorded, named))
	}
	if recorded.Is(named) {
		named.UID = cmp.Or(named.UID, recorded.UID) // new credentials may not be allowed to read it
	}
	return named, nil
}

// enterCluster is checkCluster for a pass that may write.
func (p *Pass) enterCluster(ctx context.Context) error {
	cluster, err := p.checkCluster(ctx)
	if err != nil {
		return err
	}
	b := p.parent
	l, _ := b.ledger() // it has been read, if it matters
	if l.Cluster == cluster && object.Annotation(b.Current(), marks.Cluster) == cluster.Address || object.Terminating(b.Current()) {
		return nil
	}
	if _, err := b.save(ctx, func() (map[string]any, error) { return b.markingCluster(cluster.Address) }); err != nil {
		return err
	}
	return b.amend(ctx, func(l *ledger.Ledger) { l.Cluster = cluster })
}

func (b *bookkeeper) markingCluster(address string) (map[string]any, error) {
	if object.Annotation(b.live, marks.Cluster) == address {
		return nil, nil
	}
	metadata, err := b.marking(b.rememberedInventory())
	if err != nil {
		return nil, err
	}
	object.Map(metadata, "annotations")[marks.Cluster] = address
	if address == "" {
		object.Map(metadata, "annotations")[marks.Cluster] = nil
	}
	return metadata, nil
}

// awaitCluster ends a teardown that does not have the children's cluster. The result is nil if it has.
func (p *Parent) awaitCluster(ctx context.Context, opts PassOptions) (*Result, error) {
	pass, err := p.newPass(opts)
	if err != nil {
		return nil, err
	}
	b := pass.parent
	b.preDelete = true // so the state object is read as for a parent that is being deleted
	if pass.set.IsRemote || !p.set.HasInventory(b.Current()) {
		pass.needLedger(ctx)
	}
	if _, err = pass.checkCluster(ctx); err == nil {
		return nil, nil
	}
	failure := sorted(p.set.Parent, err)
	recorded, mayHaveChildren := b.recordedCluster()
	_, unreadable := b.ledger()
	mustWait := mayHaveChildren || unreadable != nil
	if mustWait && !b.isAsked(marks.Abandon) && !(teardown{pass}).isLetGo() {
		r := &report{}
		r.fail(failure)
		return pass.conclude(r), nil
	}
	if pass.dryRun {
		return &Result{}, nil
	}
	result, err := p.Abandon(ctx)
	if err == nil && mustWait {
		result.Warnings = append(result.Warnings, fmt.Sprintf("%s: its children in %s are left behind: %v", p.set.Parent, recorded, failure.Err))
	}
	return result, err
}
