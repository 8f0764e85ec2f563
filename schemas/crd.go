package schemas

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/yamldoc"
)

// FromCRD knows the versions of one apiextensions.k8s.io/v1 CustomResourceDefinition.
func FromCRD(crd map[string]any) (Source, error) {
	kinds, err := kindsOfCRD(crd)
	if err != nil {
		return nil, err
	}
	return kinds, nil
}

// FromFiles knows the CRDs in the *.yaml, *.yml and *.json files of fsys, at any
// depth, and skips other objects. The error names each document that is
// malformed, and each that gives a version of a kind a second time.
func FromFiles(fsys fs.FS) (Source, error) {
	if fsys == nil {
		return nil, errors.New("CRD files: no file system")
	}
	files := crdFiles{kinds: kindSet{}, places: map[schema.GroupVersionKind]string{}}
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			return err
		}
		data, err := fs.ReadFile(fsys, name)
		if err != nil {
			return err
		}
		for _, doc := range yamldoc.Read(name, data) {
			if doc.Err != nil {
				files.errs = append(files.errs, doc.Err)
			} else {
				files.add(fmt.Sprintf("%s:%d", doc.File, doc.Line), doc.Value)
			}
		}
		return nil
	})
	if err := errors.Join(append(files.errs, err)...); err != nil {
		return nil, err
	}
	return files.kinds, nil
}

type crdFiles struct {
	kinds  kindSet
	places map[schema.GroupVersionKind]string
	errs   []error
}

func (f *crdFiles) add(place string, value any) {
	object, _ := value.(map[string]any)
	switch object["kind"] {
	case "List", "CustomResourceDefinitionList":
		items, _ := object["items"].([]any)
		for _, item := range items {
			f.add(place, item)
		}
	case "CustomResourceDefinition":
		kinds, err := kindsOfCRD(object)
		if err != nil {
			f.errs = append(f.errs, fmt.Errorf("%s: %w", place, err))
		}
		for gvk := range kinds {
			if first, taken := f.places[gvk]; taken {
				f.errs = append(f.errs, fmt.Errorf("%s: %s is already defined at %s", place, gvk.GroupKind(), first))
				return
			}
			f.places[gvk] = place
		}
		maps.Copy(f.kinds, kinds)
	}
}

type crdDocument struct {
	APIVersion, Kind string
	Metadata         struct{ Name string }
	Spec             struct {
		Group    string
		Names    struct{ Kind, Plural string }
		Scope    Scope
		Versions []struct {
			Name         string
			Subresources struct{ Status *struct{} }
			Schema       struct{ OpenAPIV3Schema *openAPISchema }
		}
	}
}

func kindsOfCRD(object map[string]any) (kindSet, error) {
	var crd crdDocument
	data, err := json.Marshal(object)
	if err == nil {
		err = json.Unmarshal(data, &crd)
	}
	if err == nil {
		err = crd.check()
	}
	if err != nil {
		return nil, fmt.Errorf("CustomResourceDefinition %q: %w", crd.Metadata.Name, err)
	}
	kinds := kindSet{}
	for _, version := range crd.Spec.Versions {
		gvk := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
		kinds[gvk] = &Kind{
			GroupVersionKind:  gvk,
			Resource:          crd.Spec.Names.Plural,
			Scope:             crd.Spec.Scope,
			StatusSubresource: version.Subresources.Status != nil,
			Schema:            asResource(new(converter).convert(version.Schema.OpenAPIV3Schema)),
		}
	}
	return kinds, nil
}

func (crd *crdDocument) check() error {
	switch spec := crd.Spec; {
	case crd.APIVersion != "apiextensions.k8s.io/v1" || crd.Kind != "CustomResourceDefinition":
		return fmt.Errorf("want an apiextensions.k8s.io/v1 CustomResourceDefinition, got %q %q", crd.APIVersion, crd.Kind)
	case spec.Group == "" || spec.Names.Kind == "" || spec.Names.Plural == "":
		return errors.New("spec.group, spec.names.kind and spec.names.plural are required")
	case spec.Scope != Namespaced && spec.Scope != Cluster:
		return fmt.Errorf("spec.scope: want Namespaced or Cluster, got %q", spec.Scope)
	case len(spec.Versions) == 0:
		return errors.New("spec.versions is empty")
	}
	for i, version := range crd.Spec.Versions {
		if version.Name == "" {
			return fmt.Errorf("spec.versions[%d].name is required", i)
		}
	}
	return nil
}
