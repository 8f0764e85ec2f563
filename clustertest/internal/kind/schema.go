package kind

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/spec"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

func (k *Kind) checkCustom(live, obj *object) (errs field.ErrorList) {
	body := maps.Clone(obj.Object)
	body["metadata"] = map[string]any{} // it has checks of its own
	for _, err := range validate.NewSchemaValidator(k.schema, nil, "", strfmt.Default).Validate(body).Errors {
		errs = append(errs, fieldError(err))
	}
	slices.SortFunc(errs, func(a, b *field.Error) int { return strings.Compare(a.Field, b.Field) })
	errs = append(errs, walk(k.schema, nil, nil, obj.Object, checkExtensions)...)
	if len(errs) > 0 {
		return errs
	}
	var old any
	if live != nil {
		old = live.Object
	}
	return walk(k.schema, nil, old, obj.Object, k.rules.check)
}

func fieldError(err error) *field.Error {
	failed, ok := errors.AsType[*openapierrors.Validation](err)
	if !ok {
		return field.Invalid(nil, "", err.Error())
	}
	path := field.NewPath(strings.TrimPrefix(failed.Name, "."))
	switch failed.Code() {
	case openapierrors.RequiredFailCode:
		return field.Required(path, "")
	case openapierrors.InvalidTypeCode:
		return field.TypeInvalid(path, failed.Value, failed.Error())
	case openapierrors.EnumFailCode:
		return &field.Error{Type: field.ErrorTypeNotSupported, Field: path.String(), BadValue: failed.Value, Detail: failed.Error()}
	}
	return field.Invalid(path, failed.Value, failed.Error())
}

// check judges one value. Old is its earlier state, or nil.
type check func(s *spec.Schema, path *field.Path, old, value any) field.ErrorList

// walk checks a value, and each one inside it that has a schema.
func walk(s *spec.Schema, path *field.Path, old, value any, check check) field.ErrorList {
	if s == nil || value == nil {
		return nil
	}
	errs := check(s, path, old, value)
	switch value := value.(type) {
	case map[string]any:
		before, _ := old.(map[string]any)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			errs = append(errs, walk(property(s, name), path.Child(name), before[name], value[name], check)...)
		}
	case []any:
		before := map[string]any{}
		oldItems, _ := old.([]any)
		for _, item := range oldItems {
			before[identity(s, item)] = item
		}
		delete(before, "")
		for i := 0; i < len(value) && s.Items != nil; i++ {
			errs = append(errs, walk(s.Items.Schema, path.Index(i), before[identity(s, value[i])], value[i], check)...)
		}
	}
	return errs
}

// identity tells the items of a set or a keyed list apart. It is empty in other lists.
func identity(list *spec.Schema, item any) string {
	switch listType, _ := list.Extensions.GetString("x-kubernetes-list-type"); listType {
	case "set":
		return fmt.Sprintf("%#v", item)
	case "map":
		keys, _ := list.Extensions.GetStringSlice("x-kubernetes-list-map-keys")
		fields, _ := item.(map[string]any)
		var id strings.Builder
		for _, key := range keys {
			fmt.Fprintf(&id, "%#v,", fields[key])
		}
		return id.String()
	}
	return ""
}

// checkExtensions checks what Kubernetes adds to OpenAPI.
func checkExtensions(s *spec.Schema, path *field.Path, _, value any) (errs field.ErrorList) {
	switch value.(type) {
	case int64, string:
	default:
		if flag(s, "x-kubernetes-int-or-string") {
			return field.ErrorList{field.TypeInvalid(path, value, "must be of type integer,string")}
		}
	}
	items, _ := value.([]any)
	seen := map[string]bool{}
	for i, item := range items {
		id := identity(s, item)
		if id != "" && seen[id] {
			errs = append(errs, field.Duplicate(path.Index(i), item))
		}
		seen[id] = true
	}
	return errs
}
