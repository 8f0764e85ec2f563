package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
	"github.com/bulkhead/bulkhead/manifest"
	"github.com/bulkhead/bulkhead/schemas"
)

// check validates the definitions in files and folders, against the built-in kinds and the CRDs beside them.
func check(ctx context.Context, paths []string, stdin io.Reader, out io.Writer) error {
	if len(paths) == 0 {
		return errors.New("check: expected files or folders, or - for standard input")
	}
	failures := 0
	say := func(place string, text string) {
		for line := range strings.Lines(text) {
			fmt.Fprintln(out, place+strings.TrimSuffix(line, "\n"))
		}
	}
	fail := func(place string, err error) {
		failures++
		say(place, err.Error())
	}

	var definitions []manifest.Document
	var crds []schemas.Source
	for _, path := range paths {
		for _, doc := range read(path, stdin) {
			switch {
			case doc.Err != nil:
				fail("", doc.Err)
			case doc.Object.GetKind() == definition.Kind().Kind:
				definitions = append(definitions, doc)
			case doc.Object.GetKind() == "CustomResourceDefinition":
				if source, err := schemas.FromCRD(doc.Object.Object); err != nil {
					fail(placeOf(doc), err)
				} else {
					crds = append(crds, source)
				}
			}
		}
	}
	for _, doc := range definitions {
		compiled, err := compile(ctx, doc, schemas.Chain(crds...))
		if err != nil {
			fail(placeOf(doc), err)
			continue
		}
		for _, warning := range compiled.Warnings {
			say(placeOf(doc)+"warning: ", warning)
		}
		say(placeOf(doc), "ok")
	}
	switch {
	case failures > 0:
		return fmt.Errorf("check: %d failed", failures)
	case len(definitions) == 0:
		return errors.New("check: found no ResourceGraphDefinition")
	}
	return nil
}

func compile(ctx context.Context, doc manifest.Document, source schemas.Source) (*definition.Compiled, error) {
	if doc.Object.GroupVersionKind() != definition.Kind() {
		return nil, fmt.Errorf("apiVersion: expected %s", definition.Kind().GroupVersion())
	}
	if doc.Object.GetName() == "" && doc.Object.GetGenerateName() == "" {
		return nil, errors.New("metadata.name is missing")
	}
	if _, err := definition.ScheduleOf(doc.Object); err != nil {
		return nil, err
	}
	spec, err := definition.SpecOf(doc.Object)
	if err != nil {
		return nil, err
	}
	compiled, _, err := definition.Compile(ctx, spec, source)
	return compiled, err
}

func placeOf(doc manifest.Document) string {
	return fmt.Sprintf("%s:%d: %s: ", doc.File, doc.Line, cmp.Or(doc.Object.GetName(), "(no name)"))
}

func read(path string, stdin io.Reader) []manifest.Document {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		docs := manifest.ReadFS(os.DirFS(path), ".")
		for i := range docs {
			docs[i].File = filepath.Join(path, docs[i].File)
		}
		return docs
	}
	var data []byte
	var err error
	if path == "-" {
		data, err = io.ReadAll(stdin)
	} else {
		data, err = os.ReadFile(path)
	}
	if err != nil {
		return []manifest.Document{{File: path, Err: err}}
	}
	return manifest.Read(path, data)
}
