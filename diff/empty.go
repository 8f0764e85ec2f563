package diff

import (
	"strings"

	"github.com/bulkhead/bulkhead/schemas"
)

func isEmpty(value any) bool {
	switch value := value.(type) {
	case []any:
		return len(value) == 0
	case map[string]any:
		return len(value) == 0
	}
	return value == nil
}

// presenceMatters reports whether an empty object at p differs from none.
func (p *place) presenceMatters() bool {
	name := p.step.Name
	switch {
	case p.Schema == nil:
		return isSelector(name) || isMarker(name) || name == "status" && p.parent.step.Name == "subresources"
	case p.Is(schemas.Any):
		return name != "labels" && name != "annotations" && name != "matchLabels"
	}
	return p.Is(schemas.Object) && p.Schema.Storage != schemas.GoValue
}

// isSelector knows a label selector by its name. A Pod's nodeSelector is a plain map.
func isSelector(name string) bool {
	return name == "selector" || strings.HasSuffix(name, "Selector") && name != "nodeSelector"
}

// isMarker knows the structs that are commonly written empty to choose one of several options.
func isMarker(name string) bool {
	switch name {
	case "emptyDir", "downwardAPI", "projected", "selfSigned", "http01":
		return true
	}
	return false
}

// takesDefault reports whether the server would look for a default in place of value.
func (p *place) takesDefault(value any, present bool) bool {
	switch {
	case p.Schema == nil:
		return false
	case value == nil:
		return !present || !p.Schema.Nullable
	case p.Schema.Storage != schemas.GoValue || misfit(value, p.Schema) != "":
		return false
	}
	return isEmpty(value) || value == "" || sameScalar(value, nil, p.Schema)
}

// doubt says why a change at p may come to nothing, or "" if it is certain.
func (p *place) doubt(applied, live any) string {
	unset := applied == nil || p.takesDefault(applied, true)
	owned := p.owned()
	switch {
	case p.Schema == nil && unset:
		return "with no schema, it may be a default or another manager's"
	case p.Schema == nil && isEmpty(applied) && live == nil, p.Is(schemas.Any) && isEmpty(applied) && isEmpty(live):
		return "with no schema, an empty object may mean nothing"
	case p.Is(schemas.List) && p.Inferred() && !owned && p.whole == nil, p.parent != nil && p.parent.Is(schemas.List) && p.parent.Inferred() && p.whole == nil:
		return "it is not known how this list merges"
	case p.native() && p.Schema.Storage == schemas.GoPointer && live == nil && p.Ours.Listed():
		return "it was applied before, and the server did not keep it"
	case p.native() && unset && !owned && p.parent != nil && p.parent.Is(schemas.Object):
		return "the server may fill it in"
	}
	return ""
}
