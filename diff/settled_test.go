package diff_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/schemas"
)

func TestTheShortCutAgreesWithTheMerge(t *testing.T) {
	cases, sources := readRecorded(t, "cases.jsonl"), []schemas.Source{recordedKinds(t), schemas.Builtin()}
	cases = slices.DeleteFunc(cases, func(c recorded) bool { return c.Expect == "drift" })
	taken := 0
	rapid.Check(t, func(t *rapid.T) {
		for range 30 {
			c := cases[rapid.IntRange(0, len(cases)-1).Draw(t, "case")]
			desired, live := c.Desired.DeepCopy(), c.Live.DeepCopy()
			corrupt(t, rapid.SampledFrom([]map[string]any{desired.Object, live.Object}).Draw(t, "side"), jsonValue(1).Draw(t, "value"))
			kind, _ := sources[rapid.IntRange(0, 1).Draw(t, "source")].Kind(t.Context(), desired.GroupVersionKind())
			settled, merged, _ := diff.BothWays(desired, live, diff.Options{Manager: c.Manager, Kind: kind})
			if !settled {
				continue
			}
			taken++
			if merged.String() != "" {
				t.Fatalf("%s is called settled, but:\n%s", c.Name, merged)
			}
		}
	})
	if taken == 0 {
		t.Error("the short cut was never taken")
	}
}

func TestWhatIsSettled(t *testing.T) {
	container := func(fields string) string { return pod + "spec: {containers: [{name: m, " + fields + "}]}" }
	for _, c := range []struct {
		desired, live, ours string
		want                bool
	}{
		{"image: a, env: []", "image: a, imagePullPolicy: Always", "f:image: {}", true},
		{"resources: {limits: {cpu: 0.5}}", "resources: {limits: {cpu: 500m}}", "f:resources: {f:limits: {f:cpu: {}}}", true},
		{"image: a", "image: b", "f:image: {}", false},
		{"image: a", "image: a, tty: true", "f:image: {}, f:tty: {}", false},
		{"image: a, tty: true", "image: a, tty: true", "f:image: {}", false},
		{"resources: {claims: []}", "resources: {}", "f:resources: {}", false},
	} {
		live := object(t, container(c.live), `us Apply {f:spec: {f:containers: {'k:{"name":"m"}': {.: {}, f:name: {}, `+c.ours+"}}}}")
		settled, merged, err := diff.BothWays(object(t, container(c.desired)), live, diff.Options{Manager: "us"})
		if err != nil || settled != c.want || (merged.String() == "") != c.want {
			t.Errorf("%s over %s: settled is %v, and the merge finds %q, %v", c.desired, c.live, settled, merged, err)
		}
	}
}
