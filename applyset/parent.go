package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

const (
	// guardedTries is how often a guarded write is tried on an object that keeps changing.
	guardedTries = 4
	// foresight bounds the look-ups for kinds that later nodes will need.
	foresight = 200 * time.Millisecond
)

var errParentChanged = errors.New("the parent has changed since it was read")

// cover widens the record so that it has the scopes, before anything is written there.
func (p *Pass) cover(ctx context.Context, scopes []scope, order int) error {
	defer p.takeTurn()()
	if p.marked() && !slices.ContainsFunc(scopes, func(s scope) bool { return !p.record.covers(s, order) }) {
		return nil
	}
	if p.recordErr != nil {
		return p.recordErr
	}
	wider := p.foresee(ctx, scopes[0].namespace)
	for _, s := range scopes {
		wider.add(s, order)
	}
	if err := p.widen(ctx, wider); err != nil {
		p.recordErr = fmt.Errorf("recording it on the parent: %w", err)
	}
	return p.recordErr
}

// takeTurn lets one node at a time use the parent. None may go on until the
// request of the one before has ended, which its deadline bounds.
func (p *Pass) takeTurn() (done func()) {
	p.turn <- struct{}{}
	return func() { <-p.turn }
}

// confirmAlive asks the server, once a pass, whether the parent still wants a
// new child in a scope. One made for a parent that has gone would stay for good.
func (p *Pass) confirmAlive(ctx context.Context, s scope, order int) error {
	err := func() error {
		defer p.takeTurn()()
		if !p.confirmed && p.recordErr == nil {
			if err := p.reread(ctx); err != nil {
				p.recordErr = fmt.Errorf("reading the parent: %w", err)
			}
		}
		if p.parent.GetDeletionTimestamp() != nil {
			return errParentChanged
		} else if p.confirmed {
			return nil
		}
		return p.recordErr
	}()
	if err != nil {
		return err
	}
	return p.cover(ctx, []scope{s}, order)
}

// foresee returns the visible scopes that nodes still to come will probably
// write in, so that one request records them all.
func (p *Pass) foresee(ctx context.Context, namespace string) record {
	expected := record{orders: map[scope]int{}}
	if p.cache == nil || p.fresh {
		return expected
	}
	ctx, cancel := context.WithTimeout(ctx, foresight)
	defer cancel()
	if p.ref.Namespace != "" {
		namespace = p.ref.Namespace
	}
	for _, node := range p.unrendered() {
		for _, kind := range node.Kinds {
			mapping, err := p.opts.Mapper.Lookup(ctx, kind)
			if err != nil || kube.Namespaced(mapping) && namespace == "" {
				continue
			}
			s := scopeIn(mapping, namespace)
			if _, known := expected.orders[s]; !known {
				if _, err := p.cache.Members(ctx, kind, s.namespace, p.id); err != nil {
					continue
				}
			}
			expected.add(s, node.order)
		}
	}
	return expected
}

func (p *Pass) widen(ctx context.Context, more record) error {
	for try := 1; ; try++ {
		next, before := p.record.clone(), p.record
		if len(next.orders) == 0 {
			next.inherited = p.inherited().String()
		}
		for s, order := range more.orders {
			next.add(s, order)
		}
		err := p.saveRecord(ctx, next)
		if err == nil {
			for s := range next.orders {
				if _, had := before.orders[s]; !had {
					p.untouched.Store(s, true)
				}
			}
		}
		if !kube.IsOutdated(err) || try == guardedTries {
			return err
		}
		if err := p.reread(ctx); err != nil {
			return err
		}
		if p.parent.GetDeletionTimestamp() != nil {
			return errParentChanged
		}
	}
}

// marked reports whether the parent has its label and finalizer.
func (p *Pass) marked() bool {
	return kube.Label(p.parent, marks.ID) == p.id && (!p.opts.Finalizer || p.hasFinalizer())
}

func (p *Pass) hasFinalizer() bool {
	return slices.Contains(p.parent.GetFinalizers(), marks.Finalizer(p.opts.Name))
}

func (p *Pass) saveRecord(ctx context.Context, next record) error {
	metadata := map[string]any{"labels": map[string]any{marks.ID: p.id}, "annotations": next.annotations(p.ref, p.opts.Name)}
	if p.opts.Finalizer && !p.hasFinalizer() {
		metadata["finalizers"] = append(p.parent.GetFinalizers(), marks.Finalizer(p.opts.Name))
	}
	if err := p.patchParent(ctx, metadata); err != nil {
		return err
	}
	p.record = next
	return nil
}

func (p *Pass) patchParent(ctx context.Context, metadata map[string]any) error {
	at, err := p.parentAddress(ctx)
	if err != nil {
		return err
	}
	saved, err := p.client.PatchMetadata(ctx, at, p.applier.recordManager(), p.parent, metadata)
	if err == nil {
		p.parent, p.memory.parent, p.confirmed = saved, kube.Pack(saved), true
	}
	return err
}

// reread replaces the parent and its record by the server's.
func (p *Pass) reread(ctx context.Context) error {
	at, err := p.parentAddress(ctx)
	if err != nil {
		return err
	}
	live, err := p.client.Get(ctx, at)
	if err != nil {
		return err
	}
	if uid := p.given.GetUID(); uid != "" && uid != live.GetUID() {
		return errParentChanged
	}
	current, err := readRecord(live, p.opts.Name)
	if err == nil {
		p.parent, p.memory.parent, p.record, p.confirmed = live, kube.Pack(live), current, true
	}
	return err
}

// confirmParent checks that what this pass wanted came from today's parent.
func (p *Pass) confirmParent(ctx context.Context) error {
	if err := p.reread(ctx); err != nil {
		return err
	}
	if p.parent.GetResourceVersion() != p.given.GetResourceVersion() && !reflect.DeepEqual(inputOf(p.parent), inputOf(p.given)) {
		return errParentChanged
	}
	return nil
}

// inputOf returns what a person sets on a parent.
func inputOf(parent *unstructured.Unstructured) map[string]any {
	input := map[string]any{}
	if parent.GetGeneration() == 0 { // else it stands for the content, and survives a Go type
		input = maps.Clone(parent.Object)
		delete(input, "status")
	}
	metadata := kube.Map(parent.Object, "metadata")
	input["metadata"] = []any{parent.GetGeneration(), marks.Without(kube.Map(metadata, "labels")), marks.Without(kube.Map(metadata, "annotations"))}
	return input
}

func (p *Pass) parentAddress(ctx context.Context) (kube.Address, error) {
	mapping, err := p.opts.Mapper.Lookup(ctx, p.given.GroupVersionKind())
	return kube.Address{Mapping: mapping, Namespace: p.ref.Namespace, Name: p.ref.Name}, err
}
