package bulkhead

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
)

// members are a set's objects in one watch. One read serves each of their namespaces once.
type members struct {
	id         string
	list       map[string]any
	items      map[string][]unstructured.Unstructured
	namespaces []string
	served     map[string]bool
}

func (r *reads) membersIn(lease *informer.Lease, id string, isUsedUp func(*members) bool) (*members, error) {
	if m := r.members[lease]; m != nil && m.id == id && !isUsedUp(m) {
		return m, nil
	}
	list, err := lease.ByIndex(setIndex, id)
	if err != nil {
		return nil, err
	}
	m := &members{id: id, list: list.Object, items: map[string][]unstructured.Unstructured{}, served: map[string]bool{}}
	for _, item := range list.Items {
		namespace := item.GetNamespace()
		m.items[namespace], m.namespaces = append(m.items[namespace], item), append(m.namespaces, namespace)
	}
	m.namespaces = slices.Compact(m.namespaces)
	if r.members == nil {
		r.members = map[*informer.Lease]*members{}
	}
	r.members[lease] = m
	return m, nil
}

// Members implements [applyset.Cache].
func (r *reads) Members(ctx context.Context, kind schema.GroupVersionKind, namespace, id string) (list *unstructured.UnstructuredList, err error) {
	err = r.cached(ctx, watchKey{r.engine.memberTarget(kind, namespace), true}, func(lease *informer.Lease) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		m, err := r.membersIn(lease, id, func(m *members) bool { return m.served[namespace] })
		if err == nil {
			m.served[namespace], list = true, &unstructured.UnstructuredList{Object: m.list, Items: m.items[namespace]}
		}
		return err
	})
	return list, err
}

// Kinds implements [applyset.Locator].
func (r *reads) Kinds() (kinds []schema.GroupVersionKind) {
	if r.program != nil {
		kinds = slices.Clip(r.program.kinds)
	}
	r.running = r.engine.watches.ofMembers()
	for _, w := range r.running {
		kinds = withKinds(kinds, w.key.Kind)
	}
	return kinds
}

// Namespaces implements [applyset.Locator]. A cache that cannot tell yet wakes the parent when it finds a child.
func (r *reads) Namespaces(kind schema.GroupVersionKind, id string) (namespaces []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, w := range r.running {
		if w.key.Kind != kind {
			continue
		}
		if m, err := r.membersIn(w.lease, id, func(*members) bool { return false }); err == nil {
			namespaces = append(namespaces, m.namespaces...)
		}
	}
	return namespaces
}

// memberTarget selects our own children, and no one else's.
func (e *Engine) memberTarget(kind schema.GroupVersionKind, namespace string) informer.Target {
	target := informer.Target{Kind: kind, LabelSelector: applyset.ManagerLabel + "=" + e.opts.Name}
	if !e.shard.Empty() {
		target.LabelSelector += "," + e.shard.String()
	}
	if len(e.opts.Namespaces) > 0 {
		target.Namespace = namespace
	}
	return target
}
