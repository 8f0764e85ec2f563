package object

import "github.com/bulkhead/bulkhead/internal/rawjson"

// MergePatch returns the JSON merge patch that makes one map into another.
// jsonpatch.CreateMergePatch would round a large integer, since it reads every number as a float.
func MergePatch(from, to map[string]any) map[string]any {
	patch := map[string]any{}
	for name := range from {
		if _, stays := to[name]; !stays {
			patch[name] = nil
		}
	}
	for name, value := range to {
		before, wasMap := from[name].(map[string]any)
		after, isMap := value.(map[string]any)
		switch {
		case Text(from[name]) == Text(value):
		case wasMap && isMap:
			patch[name] = MergePatch(before, after)
		default:
			patch[name] = value
		}
	}
	return patch
}

// Text spells a value so that equal ones match, whatever Go types hold them.
func Text(value any) string {
	data, err := rawjson.Marshal(value)
	if err != nil {
		return err.Error() // sending it reports the same
	}
	return string(data)
}
