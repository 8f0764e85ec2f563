package simpleschema_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/simpleschema"
)

func data(t *testing.T, text string) (fields map[string]any) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &fields); err != nil {
		t.Fatal(err)
	}
	return fields
}

func expect(t *testing.T, have any, want string) {
	t.Helper()
	text, err := json.Marshal(have)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(data(t, want), data(t, string(text))); diff != "" {
		t.Error(diff)
	}
}

func TestFields(t *testing.T) {
	for field, want := range map[string]string{
		`float | default=1.5 minimum=-1 maximum=2.5`:            `{type: number, default: 1.5, minimum: -1, maximum: 2.5}`,
		`boolean|default=T`:                                     `{type: boolean, default: true}`,
		`object | default={"a": [1, "} x"]}`:                    `{type: object, x-kubernetes-preserve-unknown-fields: true, default: {a: [1, "} x"]}}`,
		`string | default="say \"hi\" \\ \n" description=it`:    `{type: string, default: 'say "hi" \ \n', description: it}`,
		`string | default=""`:                                   `{type: string, default: ""}`,
		`string | pattern="^(a|b)\.c$" minLength=1 maxLength=9`: `{type: string, pattern: '^(a|b)\.c$', minLength: 1, maxLength: 9}`,
		`string | enum="a, b c"`:                                `{type: string, enum: [a, b c]}`,
		`integer | enum=1,2`:                                    `{type: integer, enum: [1, 2]}`,
		`[]string | uniqueItems=true minItems=1 maxItems=2`:     `{type: array, items: {type: string}, x-kubernetes-list-type: set, minItems: 1, maxItems: 2}`,
		`map[string][]integer`:                                  `{type: object, additionalProperties: {type: array, items: {type: integer}}}`,
		`[]object | listType=map listMapKey=a listMapKey=b`: `{type: array, items: {type: object, x-kubernetes-preserve-unknown-fields: true},
 x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a, b]}`,
		`string | immutable=true validation="self != 'x' || true"`: `{type: string, x-kubernetes-validations: [
 {rule: self == oldSelf, message: field is immutable}, {rule: "self != 'x' || true", message: validation failed}]}`,
	} {
		t.Run(field, func(t *testing.T) {
			schema, err := simpleschema.Convert(map[string]any{"f": field}, nil)
			if err != nil {
				t.Fatal(err)
			}
			expect(t, schema.Properties["f"], want)
		})
	}
}

func TestTypesAndDefaults(t *testing.T) {
	schema, err := simpleschema.Convert(
		data(t, `{deep: {inner: Tuning}, strict: {port: Port, loose: "Port | required=false maximum=9 default=2"}}`),
		data(t, `{Tuning: {level: Level}, Level: "integer | default=3", Port: "integer | required=true minimum=1"}`))
	if err != nil {
		t.Fatal(err)
	}
	expect(t, schema, `
type: object
default: {}
properties:
  deep: {type: object, default: {}, properties: {inner: {type: object, default: {}, properties: {level: {type: integer, default: 3}}}}}
  strict:
    type: object
    required: [port]
    properties: {port: {type: integer, minimum: 1}, loose: {type: integer, minimum: 1, maximum: 9, default: 2}}`)
}

func TestMistakes(t *testing.T) {
	for field, want := range map[any]string{
		3: "expected a type", "int": `unknown type "int"`, "map[integer]string": "unknown type",
		strings.Repeat("[]", 17) + "string": "nests more than 16",
		"string |":                          "no marker", "string | required": "has no value", "string | size=1": "no such marker",
		"string | required=true | default=a": "a second |", `string | default="a`: "not closed", "string | required=yes": "not true or false",
		"integer | default=1.5": "not an integer", "float | maximum=NaN": "not a number", "[]string | default={}": "not a JSON array",
		"integer | pattern=a": "needs the type string", "string | pattern=(": "missing closing )", "string | minLength=-1": "whole number",
		`string | enum="a,,b"`: "member is empty", "[]string | listMapKey=a": "need each other", "[]string | uniqueItems=true listType=atomic": "contradicts",
	} {
		_, err := simpleschema.Convert(map[string]any{"a": map[string]any{"b": field}}, nil)
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "spec.a.b: ") || !strings.Contains(text, want) {
			t.Errorf("%v: have %v, want %q", field, err, want)
		}
	}
}

func TestTypesThatCannotBeInlined(t *testing.T) {
	doubling := map[string]any{"T60": "string"}
	for i := range 60 {
		next := fmt.Sprint("T", i+1)
		doubling[fmt.Sprint("T", i)] = map[string]any{"a": next, "b": next}
	}
	for want, types := range map[string]map[string]any{
		"more than 20000 fields":       doubling,
		"contains itself: A -> B -> A": data(t, `{A: {b: "[]B"}, B: {a: A}}`),
		"types.string: a built-in":     data(t, `{string: integer}`),
	} {
		if _, err := simpleschema.Convert(nil, types); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("have %v, want %q", err, want)
		}
	}
}

func TestAnyQuotedDefaultSurvives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.StringOf(rapid.RuneFrom([]rune("a \t\"'\\|=[]{}é"))).Draw(t, "default")
		quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(want)
		schema, err := simpleschema.Convert(map[string]any{"f": `string | default="` + quoted + `" required=true`}, nil)
		var have string
		if err != nil || json.Unmarshal(schema.Properties["f"].Default.Raw, &have) != nil || have != want || len(schema.Required) != 1 {
			t.Fatalf("have %q, %v", have, err)
		}
	})
}
