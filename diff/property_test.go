package diff_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/bulkhead/bulkhead/diff"
)

func jsonValue(depth int) *rapid.Generator[any] {
	scalar := rapid.SampledFrom([]any{nil, "", "a", false, int64(0), 1.0, int64(1), 0.5})
	if depth == 0 {
		return scalar
	}
	inner := jsonValue(depth - 1)
	name := rapid.SampledFrom([]string{"name", "env", "status", "podSelector", "metadata", ""})
	return rapid.OneOf(scalar, rapid.SliceOfN(inner, 0, 2).AsAny(), rapid.MapOfN(name, inner, 0, 2).AsAny())
}

func TestEqual(t *testing.T) {
	type object = map[string]any
	for _, c := range []struct {
		a, b any
		want bool
	}{
		{nil, []string{}, true},
		{object{"a": object{"b": []any{}}}, object(nil), true},
		{object{"n": 1}, object{"n": 1.0}, true},
		{corev1.Container{Name: "a"}, object{"name": "a", "env": []any{}}, true},
		{object{"podSelector": object{"matchLabels": object{}}}, object{"podSelector": object{}}, true},
		{object{"podSelector": object{"matchLabels": object{}}}, object{}, false},
		{[]any{object{}}, []any{}, false},
		{[]int{1, 2}, []int{2, 1}, false},
		{object{"a": ""}, object{}, false},
		{object{"a": false}, object{}, false},
		{int64(1<<53 + 1), float64(1 << 53), false},
		{make(chan int), make(chan int), false},
	} {
		if diff.Equal(c.a, c.b) != c.want || diff.Equal(c.b, c.a) != c.want {
			t.Errorf("Equal(%v, %v) is not %v", c.a, c.b, c.want)
		}
	}
}

func TestEqualIsSymmetric(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for range 50 {
			a, b := jsonValue(2).Draw(t, "a"), jsonValue(2).Draw(t, "b")
			if !diff.Equal(a, a) || diff.Equal(a, b) != diff.Equal(b, a) {
				t.Fatalf("%v and %v", a, b)
			}
		}
	})
}

// corrupt replaces one value somewhere in fields.
func corrupt(t *rapid.T, fields map[string]any, with any) {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(fields)), func(name string) bool { return name == "apiVersion" || name == "kind" })
	if len(names) == 0 {
		fields["extra"] = with
		return
	}
	name := rapid.SampledFrom(names).Draw(t, "field")
	deeper := rapid.IntRange(0, 7).Draw(t, "deeper") < 6
	switch value := fields[name].(type) {
	case map[string]any:
		if deeper {
			corrupt(t, value, with)
			return
		}
	case []any:
		if deeper && len(value) > 0 {
			wrapper := map[string]any{"item": value[0]}
			corrupt(t, wrapper, with)
			value[0] = wrapper["item"]
			return
		}
	}
	fields[name] = with
}

func TestCorruptObjectsNeitherPanicNorLeak(t *testing.T) {
	cases, kinds := readRecorded(t, "cases.jsonl"), recordedKinds(t)
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
			desired, live := c.Desired.DeepCopy(), c.Live.DeepCopy()
			corrupt(t, live.Object, jsonValue(2).Draw(t, "live"))
			corrupt(t, desired.Object, jsonValue(2).Draw(t, "desired"))
			corrupt(t, desired.Object, "hunter22")
			kind, _ := kinds.Kind(t.Context(), desired.GroupVersionKind())
			opts := diff.Options{Manager: c.Manager, Kind: kind}
			for name := range desired.Object {
				opts.SecretPaths = append(opts.SecretPaths, name)
			}
			if rapid.Bool().Draw(t, "unmasked") {
				opts.SecretPaths = nil
			}
			result, err := diff.Compare(desired, live, opts)
			if err != nil && !strings.Contains(err.Error(), "managedFields") {
				t.Fatal(err)
			}
			if text, _ := json.Marshal(result); opts.SecretPaths != nil && strings.Contains(string(text)+result.String(), "hunter22") {
				t.Fatalf("leaked: %s", text)
			}
		}
	})
}
