package diff_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/schemas"
)

// recorded is a verdict of kube-apiserver 1.34.3.
type recorded struct {
	Name        string                     `json:"name"`
	Why         string                     `json:"why"`
	Desired     *unstructured.Unstructured `json:"desired"`
	Live        *unstructured.Unstructured `json:"live"`
	Manager     string                     `json:"manager"`
	Expect      string                     `json:"expect"`
	Server      string                     `json:"server"`
	NeedsServer bool                       `json:"needsServer"`
	ApplyWrites bool                       `json:"applyWrites"`
	Rewrites    bool                       `json:"reapplyWrites"`
	Code        int                        `json:"code"`
}

func readRecorded(t testing.TB, file string) (cases []recorded) {
	t.Helper()
	data, err := os.ReadFile("testdata/" + file)
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var c recorded
		if err := utiljson.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func recordedKinds(t testing.TB) schemas.Source {
	t.Helper()
	crds, err := schemas.FromFiles(os.DirFS("testdata"))
	if err != nil {
		t.Fatal(err)
	}
	return schemas.Chain(schemas.Builtin(), crds)
}

func (c recorded) compare(t *testing.T, kinds schemas.Source) diff.Result {
	t.Helper()
	kind, _ := kinds.Kind(t.Context(), c.Desired.GroupVersionKind())
	desired, live := c.Desired.DeepCopy(), c.Live.DeepCopy()
	result, err := diff.Compare(desired, live, diff.Options{Manager: c.Manager, Kind: kind})
	if err != nil {
		t.Fatalf("%s: %v", c.Name, err)
	}
	if changed := cmp.Diff(c.Desired, desired) + cmp.Diff(c.Live, live); changed != "" {
		t.Errorf("%s: an argument changed:\n%s", c.Name, changed)
	}
	return result
}

func TestRecordedVerdicts(t *testing.T) {
	kinds := recordedKinds(t)
	for _, c := range readRecorded(t, "cases.jsonl") {
		result := c.compare(t, kinds)
		if c.Name == "removed-across-api-versions" { // only the server's conversion can tell
			if len(result.Changes) != 1 || !result.Changes[0].Unsure {
				t.Errorf("%s: want one unsure change, got\n%s", c.Name, result)
			}
			continue
		}
		if drift := len(result.Changes) > 0; drift != (c.Expect == "drift") {
			t.Errorf("%s: want %s. %s\n%s", c.Name, c.Expect, c.Why, result)
		}
	}
}

// When the content stays, the server writes only to record a change of ownership.
func TestRecordedOwnership(t *testing.T) {
	kinds := recordedKinds(t)
	for _, c := range readRecorded(t, "cases.jsonl") {
		if c.Server != "clean" || c.Rewrites {
			continue
		}
		// A new claim is stored with no status.phase, and any first update stores the default that readers saw all along.
		moved := c.ApplyWrites && c.Name != "storage-class-empty-kept"
		result := c.compare(t, kinds)
		if moves := len(result.Claimed)+len(result.Released) > 0; moves != moved {
			t.Errorf("%s: the apply wrote: %v; claimed %q, released %q", c.Name, c.ApplyWrites, result.Claimed, result.Released)
		}
	}
}

func TestRecordedVerdictsWithoutCRDs(t *testing.T) {
	// Each rests on an empty value that only a schema tells from nothing.
	hidden := map[string]bool{
		"cr-fieldless-struct-added":              true,
		"cr-empty-list-removed-takes-default":    true,
		"cr-nullable-null-removed-takes-default": true,
	}
	for _, c := range readRecorded(t, "cases.jsonl") {
		result := c.compare(t, schemas.Builtin())
		if got := c.Expect == "drift" && len(result.Changes) == 0; got != hidden[c.Name] {
			t.Errorf("%s: drift is hidden: %v. %s", c.Name, got, c.Why)
		}
		for _, change := range result.Changes {
			if c.Server == "clean" && !change.Unsure && c.Name != "cr-pruned-inside-fieldless-struct" {
				t.Errorf("%s: a false alarm is not marked unsure. %s\n%s", c.Name, c.Why, result)
			}
		}
	}
}

func TestRefusedManifestsAreNotClean(t *testing.T) {
	kinds := recordedKinds(t)
	for _, c := range readRecorded(t, "rejected.jsonl") {
		result := c.compare(t, kinds)
		if c.Code == 500 && !strings.Contains(result.String(), "unsure: the ") {
			t.Errorf("%s: want a change that says what is wrong. %s\n%s", c.Name, c.Why, result)
		}
	}
}
