package rawjson

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
)

// deepest is the depth at which json.Marshal takes over, since it detects a cycle.
const deepest = 100

var buffers = sync.Pool{New: func() any { return &bytes.Buffer{} }}

// Marshal returns what json.Marshal would, byte for byte. It is quicker,
// since it writes the maps, lists and strings of JSON data without reflection.
func Marshal(value any) ([]byte, error) {
	buffer := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buffer)
	buffer.Reset()
	if err := write(buffer, value, 0); err != nil {
		return nil, err
	}
	return bytes.Clone(buffer.Bytes()), nil
}

func write(to *bytes.Buffer, value any, depth int) error {
	switch value := value.(type) {
	case string:
		writeString(to, value)
		return nil
	case int64:
		to.Write(strconv.AppendInt(to.AvailableBuffer(), value, 10))
		return nil
	case map[string]any:
		if value != nil && depth < deepest {
			return writeObject(to, value, depth)
		}
	case []any:
		if value != nil && depth < deepest {
			return writeList(to, value, depth)
		}
	}
	data, err := json.Marshal(value)
	to.Write(data)
	return err
}

func writeObject(to *bytes.Buffer, object map[string]any, depth int) error {
	names := make([]string, 0, 8)
	for name := range object {
		names = append(names, name)
	}
	slices.Sort(names)
	to.WriteByte('{')
	for i, name := range names {
		if i > 0 {
			to.WriteByte(',')
		}
		writeString(to, name)
		to.WriteByte(':')
		if err := write(to, object[name], depth+1); err != nil {
			return err
		}
	}
	return to.WriteByte('}')
}

func writeList(to *bytes.Buffer, list []any, depth int) error {
	to.WriteByte('[')
	for i, item := range list {
		if i > 0 {
			to.WriteByte(',')
		}
		if err := write(to, item, depth+1); err != nil {
			return err
		}
	}
	return to.WriteByte(']')
}

// writeString leaves any string to json.Marshal that needs more than its quotes escaped.
func writeString(to *bytes.Buffer, s string) {
	literal := append(to.AvailableBuffer(), '"')
	for _, c := range []byte(s) {
		switch {
		case c < ' ', c > '~', c == '\\', c == '<', c == '>', c == '&':
			data, _ := json.Marshal(s) // a string always marshals
			to.Write(data)
			return
		case c == '"':
			literal = append(literal, '\\')
		}
		literal = append(literal, c)
	}
	to.Write(append(literal, '"'))
}
