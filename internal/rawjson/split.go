package rawjson

import (
	"sync"
	"unique"
)

// hole stands in a shape for a value that is no object or list. Valid JSON has none outside its strings.
const hole = '?'

// Split is a Text in less memory. Objects that come from one template differ
// only in their strings and numbers, so all the rest of them is stored once.
type Split struct {
	shape  unique.Handle[string]
	values string
}

type splitter struct{ shape, values []byte }

var splitters = sync.Pool{New: func() any { return &splitter{} }}

// Split shares no memory with t, which must not be empty.
func (t Text) Split() Split {
	s := splitters.Get().(*splitter)
	defer splitters.Put(s)
	s.shape, s.values = s.shape[:0], s.values[:0]
	s.value(&reader{text: string(t)})
	return Split{unique.Make(string(s.shape)), string(s.values)}
}

func (s *splitter) value(r *reader) {
	switch first := r.peek(); first {
	case '{', '[':
		s.shape = append(s.shape, first)
		for r.at++; r.more(); s.value(r) {
			if first == '{' {
				name, _ := r.quoted()
				s.shape = append(s.shape, name...)
			}
		}
		s.shape = append(s.shape, '}')
	case '"':
		literal, _ := r.quoted()
		s.shape, s.values = append(s.shape, hole), append(s.values, literal...)
	default:
		s.shape, s.values = append(s.shape, hole), append(append(s.values, r.word()...), ',')
	}
}

// Value is that of the Text. Its strings may share memory with s.
func (s Split) Value() any {
	r := reader{text: s.shape.Value(), values: &reader{text: s.values}}
	return r.value()
}
