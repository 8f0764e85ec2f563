package applyset

import (
	"context"
	"errors"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

// A view is what one pass sees in one scope: the objects that have the set's
// label, with the pass's own writes.
type view struct {
	scope   scope
	mapping *meta.RESTMapping

	load    sync.Once
	err     error // an *Error if it is the cache's
	live    bool  // read from the server, so what it lacks is absent
	objects map[string]*unstructured.Unstructured
	written bool
}

func newView(s scope, mapping *meta.RESTMapping) *view {
	return &view{scope: s, mapping: mapping, objects: map[string]*unstructured.Unstructured{}}
}

func scopeIn(mapping *meta.RESTMapping, namespace string) scope {
	if !kube.Namespaced(mapping) {
		namespace = ""
	}
	return scope{mapping.GroupVersionKind.GroupKind(), namespace}
}

func (v *view) address(name string) kube.Address {
	return kube.Address{Mapping: v.mapping, Namespace: v.scope.namespace, Name: name}
}

// viewOf reads a scope once a pass, in each version that is asked for.
func (p *Pass) viewOf(ctx context.Context, mapping *meta.RESTMapping, namespace string) *view {
	v := p.register(newView(scopeIn(mapping, namespace), mapping))
	p.load(ctx, v)
	return v
}

func (p *Pass) load(ctx context.Context, v *view) {
	v.load.Do(func() {
		v.err = errors.New("the cache panicked") // unless a read gets to say otherwise
		if !p.readCache(ctx, v) {
			p.readServer(ctx, v)
		}
	})
}

func (p *Pass) register(v *view) *view {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.views[v.scope] {
		if known.mapping.GroupVersionKind == v.mapping.GroupVersionKind {
			return known
		}
	}
	p.views[v.scope] = append(p.views[v.scope], v)
	return v
}

// readCache reports whether the cache had the answer. One that knows the kind
// to be broken spares even a fresh pass a request that may hang.
func (p *Pass) readCache(ctx context.Context, v *view) bool {
	if p.cache == nil {
		return false
	}
	list, err := p.cache.Members(ctx, v.mapping.GroupVersionKind, v.scope.namespace, p.id)
	switch {
	case errors.Is(err, ErrNotCached):
		return false
	case err != nil:
		v.err = &Error{Ref: v.scope.ref(""), Reason: Unavailable, Err: err}
		return true
	case p.fresh:
		return false
	}
	v.err = nil
	for i := range list.Items {
		v.objects[list.Items[i].GetName()] = &list.Items[i]
	}
	p.memory.overlay(v.scope, v.objects, list.GetResourceVersion())
	return true
}

// dropShownWrites forgets the writes that the cache has by now. The next pass
// would too, but in a burst it comes after every other parent's first.
func (p *Pass) dropShownWrites(ctx context.Context, found survey) {
	for _, v := range found.views {
		if v.written && !v.live {
			p.readCache(ctx, newView(v.scope, v.mapping))
		}
	}
}

// cacheAwaits reports whether the cache will tell when a kind is served.
func (p *Pass) cacheAwaits(ctx context.Context, kind schema.GroupVersionKind) bool {
	if p.cache == nil {
		return false
	}
	_, err := p.cache.Members(ctx, kind, p.ref.Namespace, p.id)
	return err != nil && !errors.Is(err, ErrNotCached)
}

func (p *Pass) readServer(ctx context.Context, v *view) {
	objects, err := p.client.List(ctx, v.address(""), marks.PartOf+"="+p.id)
	if kube.IsTypeMissing(err) {
		p.opts.Mapper.Forget(v.scope.kind)
	}
	v.err, v.live = err, true
	for _, object := range objects {
		v.objects[object.GetName()] = object
	}
}

// find returns the object if the view has it. Nil is only a good guess, unless confirmed.
func (p *Pass) find(ctx context.Context, v *view, name string) (object *unstructured.Unstructured, confirmed bool, err error) {
	switch {
	case v.live && apierrors.IsForbidden(v.err):
		object, err = p.get(ctx, v, name)
		if apierrors.IsForbidden(err) && p.cache != nil {
			// The cache is retrying the same kind, and will tell when it may be read.
			err = &Error{Ref: v.scope.ref(name), Reason: Denied, Err: err}
		}
		return object, true, err
	case v.err != nil:
		return nil, false, v.err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return v.objects[name], false, nil
}

// get reads an object from the server. Nil is absent.
func (p *Pass) get(ctx context.Context, v *view, name string) (*unstructured.Unstructured, error) {
	object, err := p.client.Get(ctx, v.address(name))
	if kube.IsObjectMissing(err) {
		return nil, nil
	}
	return object, err
}

// saw notes the server's answer about a member, for this pass and for later ones whose cache lags.
func (p *Pass) saw(v *view, w write) {
	name := w.object.GetName()
	if p.cache != nil {
		p.memory.wrote(v.scope.ref(name), w)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if v.written = true; w.gone {
		delete(v.objects, name)
	} else {
		v.objects[name] = w.object
	}
}
