package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/bulkhead/bulkhead/manifest"
)

// readManifests returns each object, or in its place the reason why it cannot be compared.
func readManifests(paths []string, stdin io.Reader) (docs []manifest.Document) {
	for _, path := range paths {
		docs = append(docs, readPath(path, stdin)...)
	}
	for i, doc := range docs {
		if doc.Err != nil {
			continue
		}
		metadata, _ := doc.Object.Object["metadata"].(map[string]any)
		if _, isText := metadata["namespace"].(string); !isText && metadata["namespace"] != nil {
			docs[i].Err = fmt.Errorf("%s:%d: metadata.namespace must be a string", doc.File, doc.Line)
		}
		if doc.Object.GetName() == "" {
			docs[i].Err = fmt.Errorf("%s:%d: metadata.name must be a string that is not empty", doc.File, doc.Line)
		}
	}
	return docs
}

func readPath(path string, stdin io.Reader) []manifest.Document {
	var data []byte
	var err error
	if path == "-" {
		path = "<stdin>"
		data, err = io.ReadAll(stdin)
	} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
		return readFolder(path)
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return []manifest.Document{{File: path, Err: err}}
	}
	return manifest.Read(path, data)
}

// readFolder names files as the user would, from the working directory.
func readFolder(folder string) []manifest.Document {
	docs := manifest.ReadFS(os.DirFS(folder), ".")
	for i, doc := range docs {
		docs[i].File = filepath.Join(folder, doc.File)
		if doc.Err != nil {
			docs[i].Err = fmt.Errorf("%s%c%w", filepath.Clean(folder), filepath.Separator, doc.Err)
		}
	}
	return docs
}
