package scan_test

import (
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead/graph/internal/scan"
)

func TestSplit(t *testing.T) {
	for input, want := range map[string]string{
		"a ${b} c${d}${e}":    "a |<b>| c|<d>|<e>",
		"$${a} $a $ {a} $$":   "${a} $a $ {a} $$",
		"$$${a}":              "$${a}",
		`${{"a": {}}}}`:       `<{"a": {}}>|}`,
		`${"\"}" + '}'}`:      `<"\"}" + '}'>`,
		`${r"\"}"`:            `<r"\">|"`,
		`${bR'''\'''}`:        `<bR'''\'''>`,
		`${"""a"}"b"""}${""}`: `<"""a"}"b""">|<"">`,
		"${a // it's }\n}":    "<a // it's }\n>",
		`${"http://a"}//${b}`: `<"http://a">|//|<b>`,
		"${a":                 "error",
		"${'}":                "error",
		"${}":                 "error",
	} {
		parts, err := scan.Split(input)
		var got []string
		for _, part := range parts {
			if part.IsExpr {
				part.Text = "<" + part.Text + ">"
			}
			got = append(got, part.Text)
		}
		if err != nil {
			got = []string{"error"}
		}
		if text := strings.Join(got, "|"); text != want {
			t.Errorf("Split(%q) = %q, want %q", input, text, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, seed := range []string{"a ${b} $${c}", `{"}": r'\'}`, `"""a"}""" + b'\''`, "1 // }", "a.`b/c`", `br"\" + '''{'''`} {
		f.Add(seed)
	}
	env, err := cel.NewEnv()
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, s string) {
		// The parts spell the input.
		if parts, err := scan.Split(s); err == nil {
			var spelt strings.Builder
			for _, part := range parts {
				if part.IsExpr {
					spelt.WriteString("${" + s[part.Offset:part.Offset+len(part.Text)] + "}")
				} else {
					spelt.WriteString(strings.ReplaceAll(part.Text, "${", "$${"))
				}
			}
			if spelt.String() != s {
				t.Fatalf("%v spells %q", parts, spelt.String())
			}
		}
		// Whatever CEL's own parser accepts is found whole.
		if _, issues := env.Parse(s); issues.Err() == nil {
			parts, _ := scan.Split("${" + s + "\n}'}")
			if diff := cmp.Diff([]scan.Part{{Text: s + "\n", IsExpr: true, Offset: 2}, {Text: "'}"}}, parts); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}
