package rawjson

import (
	"github.com/bulkhead/bulkhead/internal/memo"
)

// The sets of fields in managedFields are more than half of a small object, and like objects have the same.
// A reader that changes nothing therefore gets one copy of each set for all of them.

// ReadOnly is Value for a caller that changes nothing. Its strings share no memory with t.
func (t Text) ReadOnly() any {
	r := reader{text: string(t), fieldSet: fieldSet, clones: true}
	return r.value()
}

// ReadOnly is Value for a caller that changes nothing.
func (s Split) ReadOnly() any {
	r := s.reader()
	r.fieldSet = fieldSet
	return r.value()
}

var fieldSet = memo.Func(256, func(text string) any { return Text(text).Value() })

// member reads the value of an object's member.
func (r *reader) member(name string) any {
	if r.fieldSet == nil || name != "fieldsV1" || r.peek() != '{' {
		return r.value()
	}
	before := *r
	text := r.skip()
	if hasNoHole := len(r.holes.changes) == len(before.holes.changes); hasNoHole { // else it names an owner, or is a user's field of that name
		return r.fieldSet(string(text))
	}
	*r = before
	return r.value()
}
