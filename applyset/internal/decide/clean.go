package decide

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"

	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// clean returns a child without what the server owns. It shares all but its metadata with the original.
func clean(child Child) (map[string]any, error) {
	body, metadata := object.WithMetadata(child.Content)
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink", "generateName", "namespace",
	} {
		delete(metadata, key)
	}
	if child.Ref.Namespace != "" {
		metadata["namespace"] = child.Ref.Namespace
	}
	for _, key := range []string{"finalizers", "ownerReferences"} {
		// On a custom resource, an empty one makes every apply a change.
		if list, isList := metadata[key].([]any); metadata[key] == nil || isList && len(list) == 0 {
			delete(metadata, key)
		}
	}
	for _, key := range []string{"labels", "annotations"} {
		entries, err := stringMap(metadata[key])
		if err != nil {
			return nil, fmt.Errorf("metadata.%s: %w", key, err)
		}
		metadata[key] = marks.Without(entries)
	}
	if child.Typed {
		delete(body, "status") // a Go struct cannot leave it out
	}
	if redact.IsSecret(body) {
		return body, foldStringData(body)
	}
	return body, nil
}

// foldStringData moves stringData into data, or a key that is dropped later would stay for good.
func foldStringData(secret map[string]any) error {
	plain, err := stringMap(secret["stringData"])
	if err != nil {
		return fmt.Errorf("stringData: %w", err)
	}
	data, err := stringMap(secret["data"])
	if err != nil {
		return fmt.Errorf("data: %w", err)
	}
	delete(secret, "stringData")
	if len(plain) > 0 {
		folded := map[string]any{}
		maps.Copy(folded, data)
		for key, value := range plain {
			text, _ := value.(string)
			folded[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		secret["data"] = folded
	}
	return nil
}

// stringMap checks for a map of strings. Its errors quote no value.
func stringMap(value any) (map[string]any, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case map[string]string:
		entries := make(map[string]any, len(value))
		for key, text := range value {
			entries[key] = text
		}
		return entries, nil
	case map[string]any:
		var wrong []string
		for key, entry := range value {
			if _, ok := entry.(string); !ok && entry != nil {
				wrong = append(wrong, key)
			}
		}
		if len(wrong) > 0 {
			return nil, fmt.Errorf("the value of %q is not a string", slices.Min(wrong))
		}
		return value, nil
	}
	return nil, fmt.Errorf("want a map of strings, not %T", value)
}
