package compose

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/bulkhead/bulkhead/graph"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	u := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), &u.Object); err != nil {
		t.Fatal(err)
	}
	return u
}

func withPatch(patch string) string {
	return `{spec: {compositeTypeRef: {apiVersion: a.io/v1, kind: X}, resources: [
		{name: a-b, base: {apiVersion: a.io/v1, kind: Child, spec: {list: [1], text: "${1 + 1}"}}, patches: [` + patch + `]}]}}`
}

func TestWhatIsNotSupportedIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		`{spec: {mode: Pipeline, pipeline: []}}`:                        `not supported: spec.pipeline; spec.mode: "Pipeline"`,
		`{spec: {resources: [{readinessChecks: []}], patchSets: []}}`:   "spec.patchSets, spec.resources[0].readinessChecks",
		`{spec: {resources: 3}}`:                                        "spec.resources",
		`{spec: {resources: [{name: a}]}}`:                              "spec.resources[0]: it needs",
		`{spec: {resources: [{base: {metadata: {generateName: a}}}]}}`:  "generateName is not supported",
		withPatch(`{fromFieldPath: a, transforms: []}`):                 "spec.resources[0].patches[0].transforms",
		withPatch(`{fromFieldPath: a, policy: {mergeOptions: {}}}`):     "policy.mergeOptions",
		withPatch(`{fromFieldPath: a, policy: {fromFieldPath: Maybe}}`): `"Maybe" is not supported`,
		withPatch(`{type: CombineFromComposite}`):                       `type: "CombineFromComposite"`,
		withPatch(`{}`):                                                  `fromFieldPath: "" is not a field path`,
		withPatch(`{fromFieldPath: a..b}`):                               "is not a field path",
		withPatch(`{fromFieldPath: a, toFieldPath: "b[*].c"}`):           "toFieldPath: the wildcard",
		withPatch(`{type: ToCompositeFieldPath, fromFieldPath: spec.a}`): `toFieldPath: "spec.a" is not supported`,
	} {
		if _, err := compile(t.Context(), object(t, text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\nwant %q, have %v", text, want, err)
		}
	}
}

func TestPatches(t *testing.T) {
	composite := object(t, `{apiVersion: a.io/v1, kind: X, metadata: {name: x, labels: {a.io/b: c}}, spec: {code: "${2 + 2}", ports: [80]}}`)
	const back = "type: ToCompositeFieldPath, "
	for patch, want := range map[string]string{
		`fromFieldPath: spec.code`:                                          "map[code:${2 + 2} list:[1] text:${1 + 1}]",
		`fromFieldPath: "spec.ports[0]", toFieldPath: "spec.list[1].a"`:     "list:[1 map[a:80]]",
		`fromFieldPath: "metadata.labels[a.io/b]", toFieldPath: spec.b`:     "map[b:c ",
		`fromFieldPath: spec.code, toFieldPath: "spec[${x}]"`:               "map[${x}:${2 + 2} ",
		`fromFieldPath: spec.none`:                                          "Ready <nil> map[list:[1] text:${1 + 1}]",
		`fromFieldPath: spec.none, policy: {fromFieldPath: Required}`:       "Waiting resource_a_b: the composite has no spec.none",
		`fromFieldPath: spec.code, toFieldPath: "spec.list[9999999]"`:       "would leave a gap",
		`fromFieldPath: spec.code, toFieldPath: spec.text.a`:                "is not an object",
		back + `fromFieldPath: spec.list, toFieldPath: status.a.b`:          "[status a b] Set [1]",
		back + `fromFieldPath: spec.list, toFieldPath: metadata.labels.a`:   "is not a string",
		back + `fromFieldPath: status.a`:                                    "[status a] Unknown",
		back + `fromFieldPath: status.a, policy: {fromFieldPath: Required}`: "[status a] Failed",
	} {
		g, err := compile(t.Context(), object(t, withPatch("{"+patch+"}")))
		if err != nil {
			t.Fatalf("%s: %v", patch, err)
		}
		result := g.Walk(t.Context(), composite, graph.Offline{}, graph.WalkOptions{})
		have := fmt.Sprintln(result.Nodes[0].State, result.Nodes[0].Err)
		if child := result.Object("resource_a_b"); child != nil {
			have += fmt.Sprintln(child.Object["spec"])
		}
		for _, output := range result.Outputs {
			have += fmt.Sprintln(output.Path, output.State, output.Value, output.Err)
		}
		if !strings.Contains(strings.ReplaceAll(have, "\n", " "), want) {
			t.Errorf("%s\nwant %q, have %s", patch, want, have)
		}
	}
}

// A name that changed would replace every user's children.
func TestChildNames(t *testing.T) {
	claim := object(t, `{apiVersion: a.io/v1, kind: X, metadata: {name: shop, namespace: one}}`)
	const want = "shop-d397502ef5"
	if have := childName(claim, "db"); have != want {
		t.Errorf("want %s, have %s", want, have)
	}
	if claim.SetNamespace("two"); childName(claim, "db") == want {
		t.Error("claims in two namespaces share a name")
	}
	claim.SetName(strings.Repeat("a.", 100) + "a")
	if problems := validation.IsDNS1123Label(childName(claim, "db")); len(problems) > 0 {
		t.Error(problems)
	}
}
