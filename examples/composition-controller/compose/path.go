package compose

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A path leads into JSON data. Each step is a key (string) or an index (int).
type path []any

var firstStep = regexp.MustCompile(`^(?:\.([^.\[\]]+)|\[([^\[\]]+)\])`)

// parsePath reads a field path such as spec.ports[0].name or metadata.labels[example.com/tier].
func parsePath(text string) (path, error) {
	var p path
	for rest := "." + text; rest != ""; {
		match := firstStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%q is not a field path", text)
		}
		rest = rest[len(match[0]):]
		if index, err := strconv.ParseUint(match[2], 10, 31); err == nil {
			p = append(p, int(index))
		} else if key := match[1] + match[2]; key != "*" {
			p = append(p, strings.Trim(key, `'"`))
		} else {
			return nil, fmt.Errorf("the wildcard in %q is not supported", text)
		}
	}
	return p, nil
}

// keys returns the steps, or nil if one is an index.
func (p path) keys() (keys []string) {
	for _, step := range p {
		key, isKey := step.(string)
		if !isKey {
			return nil
		}
		keys = append(keys, key)
	}
	return keys
}

// get returns nil if the path leads nowhere.
func (p path) get(data any) any {
	for _, step := range p {
		fields, _ := data.(map[string]any)
		items, _ := data.([]any)
		if key, isKey := step.(string); isKey {
			data = fields[key]
		} else if index := step.(int); index < len(items) {
			data = items[index]
		} else {
			return nil
		}
	}
	return data
}

// set makes the maps on the way, and can add one item to the end of a list.
func (p path) set(object map[string]any, value any) error {
	_, err := p.with(object, value)
	return err
}

func (p path) with(data, value any) (_ any, err error) {
	if len(p) == 0 {
		return value, nil
	}
	if key, isKey := p[0].(string); isKey {
		if data == nil {
			data = map[string]any{}
		}
		fields, isMap := data.(map[string]any)
		if !isMap {
			return nil, fmt.Errorf("what should hold %q is not an object", key)
		}
		fields[key], err = p[1:].with(fields[key], value)
		return fields, err
	}
	index := p[0].(int)
	items, isList := data.([]any)
	switch {
	case !isList && data != nil:
		return nil, errors.New("what is indexed is not a list")
	case index > len(items):
		return nil, fmt.Errorf("index %d would leave a gap in a list of %d", index, len(items))
	case index == len(items):
		items = append(items, nil)
	}
	items[index], err = p[1:].with(items[index], value)
	return items, err
}
