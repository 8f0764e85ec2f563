package rawjson

import (
	"encoding/binary"
	"runtime"
	"sync"
	"weak"
)

// A model is the first of the objects that have one shape. It lasts for as long as any of them.
type model struct {
	shape string
	// values fill the shape's holes. Each follows its length and has no escapes, so that to read it is to slice it.
	values string
}

var models = struct {
	sync.Mutex
	byShape map[string]weak.Pointer[model]
}{byShape: map[string]weak.Pointer[model]{}}

// modelFor returns the model of a shape. If there is none, it makes one with these values.
func modelFor(shape, values []byte) *model {
	models.Lock()
	defer models.Unlock()
	m := models.byShape[string(shape)].Value()
	if m == nil {
		m = &model{shape: string(shape), values: string(values)}
		models.byShape[m.shape] = weak.Make(m)
		runtime.AddCleanup(m, forgetModel, m.shape)
	}
	return m
}

func forgetModel(shape string) {
	models.Lock()
	defer models.Unlock()
	if models.byShape[shape].Value() == nil { // else the shape has a new one
		delete(models.byShape, shape)
	}
}

// The changes have an entry for each hole. It is 0 for the model's value. Else it is 1 more than the length of
// the prefix that the two values share, then the length of their common suffix, and then what lies between.
const (
	unchanged = 0
	// leastShared is the number of bytes that make it worth joining the parts of a value for each read.
	leastShared = 12
)

func (m *model) appendChanges(changes, values []byte) []byte {
	for usuals := m.values; usuals != ""; {
		usual := cutValue(&usuals)
		value := cutValue(&values)
		if usual == string(value) {
			changes = append(changes, unchanged)
			continue
		}
		prefix, suffix := sharedEnds(usual, value)
		changes = binary.AppendUvarint(changes, uint64(prefix+1))
		changes = binary.AppendUvarint(changes, uint64(suffix))
		changes = appendValue(changes, value[prefix:len(value)-suffix])
	}
	return changes
}

func sharedEnds(a string, b []byte) (prefix, suffix int) {
	most := min(len(a), len(b))
	for prefix < most && a[prefix] == b[prefix] {
		prefix++
	}
	for prefix+suffix < most && a[len(a)-1-suffix] == b[len(b)-1-suffix] {
		suffix++
	}
	if prefix+suffix < leastShared {
		return 0, 0
	}
	return prefix, suffix
}

// holes are what is still to be read of a model's values, and of one object's changes to them.
type holes struct{ values, changes string }

// next returns the parts of a value.
func (h *holes) next() (prefix, middle, suffix string) {
	usual := cutValue(&h.values)
	entry := cutNumber(&h.changes)
	if entry == unchanged {
		return "", usual, ""
	}
	prefix = usual[:entry-1]
	suffix = usual[len(usual)-cutNumber(&h.changes):]
	return prefix, cutValue(&h.changes), suffix
}

func appendValue[T string | []byte](data []byte, value T) []byte {
	return append(binary.AppendUvarint(data, uint64(len(value))), value...)
}

func cutValue[T string | []byte](data *T) T {
	length := cutNumber(data)
	value := (*data)[:length]
	*data = (*data)[length:]
	return value
}

func cutNumber[T string | []byte](data *T) int {
	start := (*data)[:min(len(*data), binary.MaxVarintLen64)]
	number, length := binary.Uvarint([]byte(start))
	*data = (*data)[length:]
	return int(number)
}
