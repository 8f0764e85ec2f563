package kube

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/internal/object"
)

// fewReads is how many different reads of a resource are passed on before all of it is listed.
// So a graph that reads one Secret does not fetch them all.
const fewReads = 8

// WithSnapshot returns a client whose Get and List ask the server as seldom as they can, and never twice
// for the same thing. Objects that have the label setLabel are listed apart from the others.
func (c Client) WithSnapshot(setLabel string) *Client {
	c.snapshot = &snapshot{setLabel: setLabel, answers: map[read]*answer{}, counts: map[read]int{}}
	return &c
}

func (c Client) withoutSnapshot() *Client {
	c.snapshot = nil
	return &c
}

type snapshot struct {
	setLabel string

	mu      sync.Mutex
	answers map[read]*answer
	counts  map[read]int // of the different reads of a resource
}

// A read is a get or a list. It has the tenant, so that none is answered from another's list.
type read struct {
	tenant                    string
	resource                  schema.GroupVersionResource
	namespace, name, selector string
}

func readOf(c *Client, at Address, selector string) read {
	return read{c.Tenant(), at.Mapping.Resource, at.namespace(), at.Name, selector}
}

// An answer is the server's to one read. It keeps its objects packed, in a fraction of their size.
type answer struct {
	done chan struct{}
	err  error

	all                []*item
	bySet, byNamespace map[string][]*item
	byName             map[types.NamespacedName]*item
}

type item struct {
	namespace string
	labels    labels.Set
	*object.Packed
}

func (s *snapshot) get(ctx context.Context, c *Client, at Address) (*unstructured.Unstructured, error) {
	a := s.answerFor(ctx, c, at, "")
	if a.err != nil {
		return nil, a.err
	}
	if found := a.byName[types.NamespacedName{Namespace: at.namespace(), Name: at.Name}]; found != nil {
		return found.Unpack(), nil
	}
	return nil, apierrors.NewNotFound(at.Mapping.Resource.GroupResource(), at.Name)
}

func (s *snapshot) list(ctx context.Context, c *Client, at Address, text string) (objects []*unstructured.Unstructured, err error) {
	selector, err := labels.Parse(text)
	if err != nil {
		return nil, err
	}
	var a *answer
	set, isOfSet := selector.RequiresExactMatch(s.setLabel)
	if isOfSet {
		a = s.covering(ctx, c, at, s.setLabel)
	}
	if a == nil {
		a = s.answerFor(ctx, c, at, text)
	}
	if a.err != nil {
		return nil, a.err
	}
	candidates := a.all
	if isOfSet {
		candidates = a.bySet[set]
	} else if at.namespace() != "" {
		candidates = a.byNamespace[at.namespace()]
	}
	for _, it := range candidates {
		isInPlace := at.namespace() == "" || at.namespace() == it.namespace
		if isInPlace && selector.Matches(it.labels) {
			objects = append(objects, it.Unpack())
		}
	}
	return objects, nil
}

// answerFor returns the answer to a read or, once many such have come, a list of the whole resource.
func (s *snapshot) answerFor(ctx context.Context, c *Client, at Address, selector string) *answer {
	if s.isFrequent(readOf(c, at, selector)) {
		if a := s.covering(ctx, c, at, ""); a != nil {
			return a
		}
	}
	return s.ask(ctx, c, at, selector)
}

func (s *snapshot) isFrequent(r read) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.answers[r] != nil {
		return false
	}
	resource := read{tenant: r.tenant, resource: r.resource}
	s.counts[resource]++
	return s.counts[resource] > fewReads
}

// covering returns a list of all namespaces, or else of the one that is read, or nil if neither may be had.
func (s *snapshot) covering(ctx context.Context, c *Client, at Address, selector string) *answer {
	namespaces := []string{"", at.namespace()}
	if c.Tenant() != "" { // a tenant seldom has rights beyond its namespace
		namespaces = namespaces[1:]
	}
	for _, namespace := range namespaces {
		if a := s.ask(ctx, c, Address{Mapping: at.Mapping, Namespace: namespace}, selector); a.err == nil {
			return a
		}
	}
	return nil
}

// ask sends a read, unless another caller has.
func (s *snapshot) ask(ctx context.Context, c *Client, at Address, selector string) *answer {
	r := readOf(c, at, selector)
	s.mu.Lock()
	a, isAsked := s.answers[r]
	if !isAsked {
		a = &answer{done: make(chan struct{}), bySet: map[string][]*item{}, byNamespace: map[string][]*item{}, byName: map[types.NamespacedName]*item{}}
		s.answers[r] = a
	}
	s.mu.Unlock()
	if isAsked {
		<-a.done
		return a
	}
	defer close(a.done)
	if at.Name != "" {
		a.add(s.setLabel)(c.Get(ctx, at))
	} else {
		c.Each(ctx, at, selector)(a.add(s.setLabel))
	}
	return a
}

// add returns a function that takes one object or an error, and reports whether to go on.
func (a *answer) add(setLabel string) func(*unstructured.Unstructured, error) bool {
	return func(live *unstructured.Unstructured, err error) bool {
		if err != nil {
			a.err = err
			return false
		}
		it := &item{live.GetNamespace(), live.GetLabels(), object.Pack(live)}
		it.Shrink()
		set := it.labels[setLabel]
		a.all = append(a.all, it)
		a.bySet[set] = append(a.bySet[set], it)
		a.byNamespace[it.namespace] = append(a.byNamespace[it.namespace], it)
		a.byName[types.NamespacedName{Namespace: it.namespace, Name: live.GetName()}] = it
		return true
	}
}
