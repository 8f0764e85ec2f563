package diff

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// report completes a change and adds it to the result, unless a rule ignores it.
func (c *comparison) report(at *place, change Change) {
	owned := cmp.Or(at.whole, at)
	change.Owned, change.Managers = len(owned.Ours) > 0, owned.Theirs.Managers()
	// To have created a list or a map is not to own what we put in it.
	ignored := func(name string) bool { return slices.Contains(c.ignoreManagers, name) }
	if at.ignored() || slices.ContainsFunc(change.Managers, ignored) && (!change.Owned || owned.Owners().IsLeaf()) {
		return
	}
	change.Unsure, change.Masked = change.Reason != "", at.masked()
	change.Path = at.path().String()

	shownAt := at
	if change.Op == Reorder && !at.masked() {
		shownAt = &place{} // the rules are about the items, not their names
	}
	old, oldIgnored := c.show(shownAt, change.Old, &change.Masked)
	next, nextIgnored := c.show(shownAt, change.New, &change.Masked)
	isItem := at.step.Kind != fieldpath.FieldKind
	if !isItem && (oldIgnored && change.Op == Remove || nextIgnored && change.Op == Add) {
		return
	}
	change.Old, change.New = old, next

	// Several changes within one masked value look alike.
	if n := len(c.result.Changes); n == 0 || !at.masked() || !reflect.DeepEqual(c.result.Changes[n-1], change) {
		c.result.Changes = append(c.result.Changes, change)
	}
}

// show copies value without what is ignored or secret. It also reports whether
// ignore rules took all that value had.
func (c *comparison) show(at *place, value any, masked *bool) (shown any, allIgnored bool) {
	switch {
	case at.ignored():
		return nil, true
	case value == nil:
		return nil, false
	case at.masked():
		*masked = true
		return redact.Mask, false
	}
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for name, field := range value {
			if field, ignored := c.show(at.field(name), field, masked); !ignored {
				fields[name] = field
			}
		}
		return fields, len(fields) == 0 && len(value) > 0
	case []any:
		items := make([]any, 0, len(value))
		for i, member := range value {
			if child := at.item(item{index: i, wantIndex: i, applied: member}); !child.ignored() {
				member, _ = c.show(child, member, masked)
				items = append(items, member)
			}
		}
		return items, len(items) == 0 && len(value) > 0
	case string:
		if c.secrets != nil {
			return c.secrets.Text(value), false
		}
	}
	return value, false
}

// secretPaths adds the paths that are secret in any case to the caller's, and
// notes their values, so that a copy elsewhere in the object is masked too.
func (c *comparison) secretPaths(paths []fieldpath.Path) []fieldpath.Path {
	isSecret := c.kind.Group == "" && c.kind.Kind == "Secret"
	if !isSecret && len(paths) == 0 {
		return nil
	}
	c.secrets = &redact.Values{}
	for _, path := range paths {
		c.secrets.Add(path.Values(c.Desired))
	}
	if isSecret {
		for _, object := range []map[string]any{c.Desired, c.Live} {
			c.secrets.AddSecret(map[string]any{"apiVersion": "v1", "kind": "Secret", "data": object["data"], "stringData": object["stringData"]})
		}
		for _, name := range []string{"data", "stringData"} {
			path := fieldpath.Path{}.Field(name)
			if _, isMap := c.Desired[name].(map[string]any); isMap || c.Desired[name] == nil {
				path = append(path, fieldpath.Element{Kind: fieldpath.WildcardKind})
			}
			paths = append(paths, path)
		}
	}
	return append(paths, fieldpath.Path{}.Field("metadata").Field("annotations").Field("kubectl.kubernetes.io/last-applied-configuration"))
}
