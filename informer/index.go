package informer

import (
	"slices"
	"strings"
)

// An index finds objects by the values that its indexer gives them.
type index struct {
	indexer
	leases  int
	buckets map[string]*bucket
}

// An indexer gives an object its values. The leases of a watch share the index of those with one name.
type indexer struct {
	name    string
	extract func(*object) []string
}

func byFunction(name string, extract func(Object) []string) indexer {
	return indexer{indexName(name), func(o *object) []string { return slices.Clone(extract(o.shared())) }}
}

func indexName(name string) string { return "index " + name }

func byLabel(label string) indexer {
	return indexer{"label " + label, func(o *object) []string {
		if value, found := o.label(label); found {
			return []string{value}
		}
		return nil
	}}
}

// A bucket has the objects with one value. Most are small, and a map for each would take more memory than they do.
type bucket struct {
	index   *index
	value   string
	objects []*object
}

// A seat is an object's place in a bucket.
type seat struct {
	bucket *bucket
	at     int
}

// valuesOf may run a user's function. If that panics, the object has no values.
func (w *watcher) valuesOf(x *index, o *object) (values []string) {
	if !o.isReadable() {
		return nil
	}
	w.registry.guard(w.target, x.name, func() { values = x.extract(o) })
	slices.Sort(values)
	return slices.Compact(values)
}

func (x *index) add(o *object, values []string) {
	for _, value := range values {
		b := x.buckets[value]
		if b == nil {
			b = &bucket{index: x, value: strings.Clone(value)} // not a slice of the object's text
			x.buckets[b.value] = b
		}
		o.seats = append(o.seats, seat{b, len(b.objects)})
		b.objects = append(b.objects, o)
	}
}

func (x *index) objectsWith(value string) []*object {
	if b := x.buckets[value]; b != nil {
		return slices.Clone(b.objects)
	}
	return nil
}

// unseat takes an object out of all its buckets.
func (o *object) unseat() {
	for _, s := range o.seats {
		b := s.bucket
		end := len(b.objects) - 1
		last := b.objects[end]
		last.seats[slices.Index(last.seats, seat{b, end})].at = s.at
		b.objects[s.at], b.objects[end] = last, nil
		b.objects = b.objects[:end]
		if end == 0 {
			delete(b.index.buckets, b.value)
		}
	}
	o.seats = nil
}
