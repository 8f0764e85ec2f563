package redact

import "testing"

func TestText(t *testing.T) {
	var values Values
	values.AddSecret(map[string]any{
		"apiVersion": "v1", "kind": "Secret",
		"data":       map[string]any{"a": "aHVudGVyMg=="},
		"stringData": map[string]any{"pin": int64(1234), "key": "line one\n<two>"},
	})
	values.AddSecret(map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"a": "public"}})
	for text, want := range map[string]string{
		"xhunter2x aHVudGVyMg==":      "x***x ***",
		"Value:1234} port 12345":      "Value:***} port 12345",
		`"line one\n<two>"`:           `"***"`,
		`"line one\n\u003ctwo\u003e"`: `"***"`,
		"public":                      "public",
	} {
		if got := values.Text(text); got != want {
			t.Errorf("Text(%q) = %q, want %q", text, got, want)
		}
	}
}
