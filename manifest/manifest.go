package manifest

import (
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/yamldoc"
)

// Document is one object of a file, or the reason why it could not be read.
type Document struct {
	// File is the name given to Read, or the path within the file system.
	File string
	// Line is where the object starts, from 1. It is 0 if the file could not be opened.
	Line int
	// Object has an apiVersion and a kind. It is nil if Err is set.
	Object *unstructured.Unstructured
	// Err names the file and line itself.
	Err error
}

// Read returns the objects in data, in order. A list yields its items. The
// file name is only used in results.
func Read(file string, data []byte) []Document {
	var docs []Document
	for _, source := range yamldoc.Read(file, data) {
		if source.Err != nil {
			docs = append(docs, Document{File: file, Line: source.Line, Err: source.Err})
			continue
		}
		docs = append(docs, objects(source, source.Value, nil)...)
	}
	return docs
}

// ReadFS reads the file at root or, if it is a folder, its *.yaml, *.yml and
// *.json files at any depth, in lexical order. Hidden files and folders are left out.
func ReadFS(fsys fs.FS, root string) []Document {
	var docs []Document
	root = path.Clean(root)
	_ = fs.WalkDir(fsys, root, func(name string, entry fs.DirEntry, err error) error {
		var data []byte
		if err == nil {
			hidden := name != root && strings.HasPrefix(entry.Name(), ".")
			if hidden && entry.IsDir() {
				return fs.SkipDir
			}
			if hidden || entry.IsDir() || name != root && !isManifest(name) {
				return nil
			}
			data, err = fs.ReadFile(fsys, name)
		}
		if err != nil {
			docs = append(docs, Document{File: name, Err: err})
		} else {
			docs = append(docs, Read(name, data)...)
		}
		return nil
	})
	return docs
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

// objects returns the object that value is, or those that it lists.
func objects(source yamldoc.Document, value any, at []any) []Document {
	line, _ := source.Position(at...)
	refuse := func(message string, field ...any) []Document {
		faulty, _ := source.Position(slices.Concat(at, field)...)
		return []Document{{File: source.File, Line: line, Err: &yamldoc.Error{File: source.File, Line: faulty, Message: message}}}
	}
	fields, ok := value.(map[string]any)
	if !ok {
		return refuse("not a Kubernetes object: want a map with apiVersion and kind")
	}
	obj := &unstructured.Unstructured{Object: fields}
	if obj.GetKind() == "" {
		return refuse("kind is missing or not a string", "kind")
	}

	items, hasItems := fields["items"]
	if obj.GetKind() == "List" || hasItems && strings.HasSuffix(obj.GetKind(), "List") && obj.GetName() == "" {
		list, ok := items.([]any)
		if !ok && items != nil {
			return refuse("items is not a list", "items")
		}
		var docs []Document
		for i, item := range list {
			// The API server leaves the type out of the items of a PodList.
			if item, ok := item.(map[string]any); ok && item["kind"] == nil && item["apiVersion"] == nil {
				item["apiVersion"], item["kind"] = obj.GetAPIVersion(), strings.TrimSuffix(obj.GetKind(), "List")
			}
			docs = append(docs, objects(source, item, slices.Concat(at, []any{"items", i}))...)
		}
		return docs
	}

	if gv, err := schema.ParseGroupVersion(obj.GetAPIVersion()); err != nil || gv.Version == "" {
		return refuse("apiVersion is missing or not of the form group/version", "apiVersion")
	}
	if message, field := checkMetadata(fields["metadata"]); message != "" {
		return refuse(message, field...)
	}
	return []Document{{File: source.File, Line: line, Object: obj}}
}
