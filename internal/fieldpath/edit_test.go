package fieldpath_test

import (
	"encoding/json"
	"testing"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

func TestBlankAndCopyFrom(t *testing.T) {
	const object = `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2}],"n":1}`
	const source = `{"args":["c"],"items":[{"name":"y","v":20,"w":3},{"name":"z","w":4}],"spec":{"size":5}}`
	for _, c := range []struct{ path, blanked, copied string }{
		{"n", `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2}],"n":null}`, `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2}]}`},
		{"args[0]", `{"args":[null,"b"],"items":[{"name":"x","v":1},{"name":"y","v":2}],"n":1}`, `{"args":["c","b"],"items":[{"name":"x","v":1},{"name":"y","v":2}],"n":1}`},
		{"items[*].v", `{"args":["a","b"],"items":[{"name":"x","v":null},{"name":"y","v":null}],"n":1}`, `{"args":["a","b"],"items":[{"name":"x"},{"name":"y","v":20}],"n":1}`},
		{"missing.field", object, object},
		{"spec.size", object, `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2}],"n":1,"spec":{"size":5}}`},
		{"items[*].w", object, `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2,"w":3}],"n":1}`},
		{"items[name=z]", object, `{"args":["a","b"],"items":[{"name":"x","v":1},{"name":"y","v":2},{"name":"z","w":4}],"n":1}`},
	} {
		path, err := fieldpath.Parse(c.path)
		if err != nil {
			t.Fatal(err)
		}
		decode := func(text string) (value map[string]any) {
			if err := json.Unmarshal([]byte(text), &value); err != nil {
				t.Fatal(err)
			}
			return value
		}
		blanked, copied := decode(object), decode(object)
		path.Blank(blanked)
		path.CopyFrom(copied, decode(source))
		if got, _ := json.Marshal([]any{blanked, copied}); string(got) != "["+c.blanked+","+c.copied+"]" {
			t.Errorf("%s: got %s", c.path, got)
		}
	}
}
