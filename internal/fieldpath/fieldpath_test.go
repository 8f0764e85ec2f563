package fieldpath

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func TestValuesAndRemove(t *testing.T) {
	const object = `{"m":{"a.b/c":1,"d":2},"l":[{"p":80,"t":"TCP"},{"p":80,"t":"UDP"}],"s":["x/y","z"]}`
	for _, c := range []struct{ path, values, rest string }{
		{`m["a.b/c"]`, `[1]`, `"m":{"d":2}`},
		{`.m['a.b/c']`, `[1]`, `"m":{"d":2}`},
		{`m[*]`, `[1,2]`, `"m":{}`},
		{`l[1]`, `[{"p":80,"t":"UDP"}]`, `"l":[{"p":80,"t":"TCP"}]`},
		{`l[p=80,t=TCP].t`, `["TCP"]`, `"l":[{"p":80},{"p":80,"t":"UDP"}]`},
		{`l[p=80]`, `[{"p":80,"t":"TCP"},{"p":80,"t":"UDP"}]`, `"l":[]`},
		{`l[*].p`, `[80,80]`, `"l":[{"t":"TCP"},{"t":"UDP"}]`},
		{`s[=x/y]`, `["x/y"]`, `"s":["z"]`},
		{`s[2]`, `null`, `"s":["x/y","z"]`},
		{`m[0]`, `null`, `"m":{"a.b/c":1,"d":2}`},
		{`m.d.e`, `null`, `"m":{"a.b/c":1,"d":2}`},
	} {
		path, err := Parse(c.path)
		if err != nil {
			t.Fatal(err)
		}
		var obj map[string]any
		if err := json.Unmarshal([]byte(object), &obj); err != nil {
			t.Fatal(err)
		}
		if got := Text(path.Values(obj)); got != c.values {
			t.Errorf("%s matches %s, want %s", c.path, got, c.values)
		}
		path.Remove(obj)
		if got := Text(obj); !strings.Contains(got, c.rest) {
			t.Errorf("without %s: %s, want %s in it", c.path, got, c.rest)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		``:           "column 1: want a field name",
		`a..b`:       "column 3: want a field name",
		`a.b/c`:      "column 4: want . or [",
		`a[1`:        "column 4: want ]",
		`a[-1]`:      "want an index",
		`a[b]`:       "want an index",
		`a["b]`:      "unclosed quote",
		`a['b]`:      "unclosed quote",
		`a[b=]`:      "want a value",
		`a[b=c,d]`:   "want =",
		`/spec/name`: "column 1",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q): %v, want %q", text, err, want)
		}
	}
}

func TestStringReadsBack(t *testing.T) {
	text := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a0.*=,'"\[\] ]{0,3}`))
	rapid.Check(t, func(t *rapid.T) {
		var path Path
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 2), 1, 5).Draw(t, "kinds") {
			switch Kind(kind) {
			case FieldKind:
				path = path.Field(text.Draw(t, "name"))
			case IndexKind:
				path = path.Index(rapid.IntMin(0).Draw(t, "index"))
			default:
				key := Key{text.Draw(t, "key"), text.Draw(t, "value")}
				path = append(path, Element{Kind: KeysKind, Keys: []Key{key, key}})
			}
		}
		got, err := Parse(path.String())
		if diff := cmp.Diff(path, got); err != nil || diff != "" {
			t.Fatalf("%s: %v\n%s", path, err, diff)
		}
	})
}

func TestExtendingCopies(t *testing.T) {
	base := append(make(Path, 0, 4), Element{Name: "a"})
	first, _ := base.Field("b"), base.Index(1)
	if got := first.String(); got != "a.b" {
		t.Errorf("got %s", got)
	}
}
