package manifest

import (
	"fmt"
	"maps"
	"slices"
)

// checkMetadata finds values that Unstructured's getters would silently read
// as empty, such as all the labels when one of them is a number.
func checkMetadata(value any) (message string, field []any) {
	metadata, ok := value.(map[string]any)
	if !ok && value != nil {
		return "metadata is not a map", []any{"metadata"}
	}
	for _, name := range []string{"name", "generateName", "namespace"} {
		if !isText(metadata[name]) {
			return fmt.Sprintf("metadata.%s is not a string: quote it", name), []any{"metadata", name}
		}
	}
	for _, name := range []string{"labels", "annotations"} {
		entries, ok := metadata[name].(map[string]any)
		if !ok && metadata[name] != nil {
			return fmt.Sprintf("metadata.%s is not a map", name), []any{"metadata", name}
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !isText(entries[key]) {
				return fmt.Sprintf("metadata.%s[%q] is not a string: quote it", name, key), []any{"metadata", name, key}
			}
		}
	}
	return "", nil
}

func isText(value any) bool {
	_, ok := value.(string)
	return ok || value == nil
}
