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

func TestKeyAndShapeDecideWhatIsRecognised(t *testing.T) {
	for _, c := range []struct {
		key, value, text, masked string
		found                    bool
	}{
		{"user", "postgres", "postgres:16", "postgres:16", false},
		{"user", "postgres", `no role "postgres"`, `no role "***"`, false},
		{"user", "postgres\n", "postgres", "***", true},
		{"user", "u8Xk2Lq9", "xu8Xk2Lq9", "x***", true},
		{"DB_HOST", "orders-rw", "orders-rw.prod.svc", "orders-rw.prod.svc", false},
		{"db", "0", "0 of 3 at 127.0.0.1", "0 of 3 at 127.0.0.1", false},
		{"", "0", "0 at 127.0.0.1", "*** at 127.0.0.1", true},
		{"pin", "0", "127.0.0.1", "127.0.0.1", false},
		{"pin", "0", "pin-0", "pin-***", true},
		{"admin", "dragon", "dragon-app", "dragon-app", false},
		{"admin", "dragon", "db://me:dragon@host", "db://me:***@host", true},
		{"adminPassword", "dragon", "dragon-app", "***-app", true},
		{"dsn", "host=db password=kiwi", "try kiwi", "try ***", true},
		{"url", "db://me:a%2Fb@host", "a/b", "***", true},
		{"password", "a b&c", "?p=a+b%26c", "?p=***", true},
	} {
		var values Values
		values.AddFrom(Origin{Key: c.key}, c.value)
		origin, found := values.Find(c.text, func(string) bool { return false })
		if masked := values.Text(c.text); masked != c.masked || found != c.found || found && origin.Key != c.key {
			t.Errorf("%+v: masked as %q; found is %v, in %v", c, masked, found, origin)
		}
	}
}
