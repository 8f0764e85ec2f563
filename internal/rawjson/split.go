package rawjson

import (
	"strings"
	"sync"
)

// A hole stands in a shape for a string, a number or the like. Valid JSON has neither of these characters outside its strings.
const (
	stringHole = '$'
	wordHole   = '?'
)

// Split is a Text in less memory. Objects that come from one template have the same keys and nesting, which
// is their shape, and mostly the same values. So one of them is kept as a model, and of the others only how they differ.
type Split struct {
	model   *model
	changes string
}

type splitter struct{ shape, values, changes []byte }

var splitters = sync.Pool{New: func() any { return &splitter{} }}

// Split shares no memory with t, which must not be empty.
func (t Text) Split() Split {
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	s.shape = s.shape[:0]
	s.values = s.values[:0]
	s.value(&reader{text: string(t)})
	m := modelFor(s.shape, s.values)
	s.changes = m.appendChanges(s.changes[:0], s.values)
	return Split{m, string(s.changes)}
}

func (s *splitter) value(r *reader) {
	switch first := r.peek(); first {
	case '{', '[':
		s.shape = append(s.shape, first)
		for r.at++; r.more(); s.value(r) {
			if first == '{' {
				s.name(r)
			}
		}
		s.shape = append(s.shape, '}')
	case '"':
		s.add(stringHole, r.string())
	default:
		s.add(wordHole, r.word())
	}
}

// ownerKey starts the name under which managedFields has an owner reference. The rest is the owner's uid, which would make a shape for each parent.
const ownerKey = `"k:{\"uid\":`

func (s *splitter) name(r *reader) {
	if strings.HasPrefix(r.text[r.at:], ownerKey) {
		s.add(stringHole, r.string())
		return
	}
	name, _ := r.quoted()
	s.shape = append(s.shape, name...)
}

func (s *splitter) add(hole byte, value string) {
	s.shape = append(s.shape, hole)
	s.values = appendValue(s.values, value)
}

func (s Split) reader() reader {
	return reader{text: s.model.shape, holes: holes{values: s.model.values, changes: s.changes}}
}

// Value is that of the Text. Its strings may share memory with s.
func (s Split) Value() any {
	r := s.reader()
	return r.value()
}

// StringAt returns the string at a path of member names without decoding the rest. It may share memory with s.
func (s Split) StringAt(path ...string) (value string, found bool) {
	r := s.reader()
	for _, name := range path {
		if !r.enter(name) {
			return "", false
		}
	}
	if r.peek() != stringHole {
		return "", false
	}
	return r.fill(), true
}

// enter moves to the value of a member of the object that comes next, and reports whether there is one.
func (r *reader) enter(name string) bool {
	if r.peek() != '{' {
		return false
	}
	for r.at++; r.more(); r.skip() {
		if r.name() == name {
			return true
		}
	}
	return false
}

// name reads the name of an object's member.
func (r *reader) name() string {
	if r.peek() == stringHole {
		return r.fill()
	}
	return r.string()
}

// fill returns the value for the hole that comes next.
func (r *reader) fill() string {
	r.at++
	prefix, middle, suffix := r.holes.next()
	return prefix + middle + suffix
}
