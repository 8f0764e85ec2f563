package definition_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/crd"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/manifest"
	"github.com/bulkhead/bulkhead/schemas"
)

func object(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	doc := manifest.Read("test", []byte("apiVersion: v1\nkind: Any\nmetadata: {name: a}\n"+text))[0]
	if doc.Err != nil {
		t.Fatal(doc.Err)
	}
	return doc.Object
}

const web = `{id: web, template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}`

func compile(t *testing.T, fields string) (*definition.Compiled, error) {
	t.Helper()
	spec, err := definition.SpecOf(object(t, "spec: {resources: ["+web+"], schema: {kind: Policy, apiVersion: v1, "+fields+"}}"))
	if err != nil {
		return nil, err
	}
	compiled, _, err := definition.Compile(t.Context(), spec, schemas.Builtin())
	return compiled, err
}

func mustCompile(t *testing.T, fields string) *definition.Compiled {
	t.Helper()
	compiled, err := compile(t, fields)
	if err != nil {
		t.Fatal(err)
	}
	return compiled
}

func TestInferredStatus(t *testing.T) {
	c := mustCompile(t, `spec: {any: object}, status: {state: "${'x'}", a: {count: "${web.spec.replicas}", url: "http://${web.metadata.name}"},
  labels: "${web.metadata.labels}", surge: "${web.spec.strategy.rollingUpdate}", free: "${schema.spec.any.x}", list: ["${web.spec.paused}"]}`)
	if c.CRD.Name != "policies.kro.run" || len(c.Warnings) != 1 {
		t.Errorf("name %s, warnings %q", c.CRD.Name, c.Warnings)
	}
	status := c.CRD.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties
	delete(status, "conditions")
	text, _ := yaml.Marshal(status)
	var have, want any
	err := errors.Join(yaml.Unmarshal(text, &have), yaml.Unmarshal([]byte(`
state: {type: string}
a: {type: object, properties: {count: {type: integer}, url: {type: string}}}
labels: {type: object, additionalProperties: {type: string}}
surge: {type: object, properties: {maxSurge: {x-kubernetes-int-or-string: true}, maxUnavailable: {x-kubernetes-int-or-string: true}}}
free: {x-kubernetes-preserve-unknown-fields: true, nullable: true}
list: {type: array, items: {type: boolean}}`), &want))
	if diff := cmp.Diff(want, have); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestMistakes(t *testing.T) {
	condition := func(entries ...string) string {
		return `status: {conditions: ["${` + strings.Join(entries, `}", "${`) + `}"]}`
	}
	const synced = "runtime.newCondition({type: 'Synced', status: 'True'})"
	for fields, want := range map[string]string{
		"scope: Global, shortNames: [X]":                              "schema.scope: expected Namespaced or Cluster\nschema.shortNames[0]: expected",
		"stauts: {}":                                                  `unknown field "schema.stauts"`,
		`spec: {a: int}, status: {b: "${wbe}"}`:                       "(did you mean web?)",
		`status: {b: "${schema.status}"}`:                             `unknown field "status"`,
		`status: {conditions: "${[]}"}`:                               "status.conditions: expected a list",
		`status: {conditions: [Ready]}`:                               "status.conditions[0]: expected one expression",
		`status: {b: "${runtime.condition(schema, 'Ready')}"}`:        `unknown name "runtime"`,
		condition(slices.Repeat([]string{"[]"}, 501)...):              "the limit is 500 entries",
		condition(synced, synced):                                     `status.conditions[1]: entry 0 has the type "Synced" too`,
		condition("runtime.newCondition({type: 'A'})"):                "a type and a status",
		condition("runtime.newCondition(web)"):                        "a type and a status",
		condition("runtime.newCondition({type: 'A', status: true})"):  `"True", "False" or "Unknown"`,
		condition("runtime.newCondition({type: 'A', state: 'True'})"): "the keys of a condition",
		condition("runtime.condition(schema, 'Synced')"):              "only InstanceManaged",
		condition("[wbe, runtime.condition(schema, 'Ready')]"):        `status.conditions[0], character 4: unknown name "wbe"`,
	} {
		if _, err := compile(t, fields); strings.Count(fmt.Sprint(err), want) != 1 || strings.Contains(fmt.Sprint(err), "IfReady") {
			t.Errorf("%s:\nhave %v\nwant %s", fields, err, want)
		}
	}
}

type unreachable struct{}

func (unreachable) Kind(context.Context, schema.GroupVersionKind) (*schemas.Kind, error) {
	return nil, errors.New("the server is down")
}

func TestUnreadableSchemaIsAWarning(t *testing.T) {
	spec, err := definition.SpecOf(object(t, `spec: {schema: {kind: A, apiVersion: v1},
  resources: [`+web+`, {id: x, template: {apiVersion: a.example.com/v1, kind: X, metadata: {name: x}, any: 1}}]}`))
	if err != nil {
		t.Fatal(err)
	}
	c, lookups, err := definition.Compile(t.Context(), spec, unreachable{})
	if err != nil || !lookups.Failed || fmt.Sprint(c.Warnings) != "[a.example.com/v1 X is not checked: the server is down]" {
		t.Errorf("have %+v, %v", lookups, err)
	}
}

func TestFunctions(t *testing.T) {
	for expression, want := range map[string]string{
		"random.seededString(12, 'seed')": "qakd42wvqakd", "random.seededInt(0, 100, 'seed')": "42",
		"random.seededInt(-9223372036854775807, 9223372036854775807, 'a') != 0": "true",
		"random.seededString(1000000000000, 'a')":                               "from 1 to 4096", "random.seededInt(1, 1, 'a')": "less than",
		"lists.setAtIndex([1, 2], 1, 9)": "[1 9]", "lists.insertAtIndex([1, 2], 2, 9)": "[1 2 9]", "lists.removeAtIndex([1, 2], 0)": "[2]",
		"lists.setAtIndex([1, 2], 2, 9)": "outside a list of 2", "lists.insertAtIndex([1], -1, 9)": "outside a list of 1",
		"random.seededString(dyn('a'), 'a')": "no such overload",
		"runtime.condition({'status': {'conditions': [{'type': 'A', 'status': 'True'}]}}, 'A').status": "True",
		"runtime.condition(web, 'A').reason == ''":                                                     "true",
	} {
		c := mustCompile(t, `status: {v: "${`+expression+`}"}`)
		output := c.Graph.Walk(t.Context(), object(t, ""), nil, graph.WalkOptions{}).Outputs[0]
		if fmt.Sprint(output.Value) != want && !strings.Contains(fmt.Sprint(output.Err), want) {
			t.Errorf("%s: have %v, %v, want %s", expression, output.Value, output.Err, want)
		}
	}
}

// TestCustomConditions runs passes of one instance, each on the status of the last.
func TestCustomConditions(t *testing.T) {
	c := mustCompile(t, `spec: {ready: string, extra: "[]string"}, status: {conditions: [
  "${runtime.newCondition({type: 'Ready', status: schema.spec.ready, reason: runtime.condition(schema, 'ResourcesReady').reason})}",
  "${schema.spec.extra.map(x, runtime.newCondition({type: x, status: 'True', reason: string(1 / size(x))}))}"]}`)
	var status map[string]any
	for _, pass := range []struct{ spec, engine, want string }{
		{"{ready: 'True', extra: [A]}", "Ready", "ACTIVE A=True/1 Ready=True/AllResourcesReady"},
		{"{ready: 'False', extra: [A]}", "Waiting", "IN_PROGRESS A=True/1 Ready=False/NotReady"},
		{"{extra: [A]}", "Ready", "ACTIVE A=True/1 Ready=Unknown/Waiting"},
		{"{ready: 'True', extra: [A, A, B]}", "Ready", "ERROR A=True/1 B=True/1 Ready=False/Failed"},
		{"{ready: maybe, extra: ['']}", "Failed", "ERROR A=True/1 B=True/1 Ready=False/Failed"},
		{"{ready: 'True', extra: [B]}", "Ready", "ACTIVE B=True/1 Ready=True/AllResourcesReady"},
		{"{}", "Deleting", "DELETING B=True/1 Ready=False/Deleting"},
	} {
		instance := object(t, "spec: "+pass.spec)
		instance.Object["status"], status = status, map[string]any{}
		result := &bulkhead.Result{Ready: metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: pass.engine}}
		if pass.engine == bulkhead.ReasonReady {
			result.Ready.Status = metav1.ConditionTrue
		}
		if pass.engine != bulkhead.ReasonDeleting {
			result.Outputs = c.Graph.Walk(t.Context(), instance, nil, graph.WalkOptions{}).Outputs
		}
		c.Conditions.EditStatus(instance, result, result.Ready, status)
		have := fmt.Sprint(status["state"])
		for _, item := range status["conditions"].([]any) {
			fields := item.(map[string]any)
			have += fmt.Sprintf(" %s=%s/%s", fields["type"], fields["status"], fields["reason"])
		}
		if have != pass.want {
			t.Errorf("%s: have %s, want %s", pass.spec, have, pass.want)
		}
	}
}

func TestSchemaChanges(t *testing.T) {
	for _, change := range []struct{ from, to, want string }{
		{"{a: string}", "{a: string, b: 'integer | required=true default=1'}", "{[] []}"},
		{"{a: integer, b: {c: string}}", "{a: float, b: object}", "{[] []}"},
		{`{a: 'string | required=true enum=x maxLength=1'}`, `{a: 'string | enum="x,z" maxLength=2'}`, "{[] []}"},
		{"{a: {b: string}}", "{a: {c: string}}", "{[spec.a.b is removed] []}"},
		{"{a: 'map[string][]float'}", "{a: 'map[string][]integer'}", "{[spec.a[*][*] changes from float to integer] []}"},
		{"{a: object}", "{a: {b: string}}", "{[spec.a changes from a free-form object to an object with fields] []}"},
		{"{a: string}", "{a: string, b: 'string | required=true'}", "{[] [spec.b is now required]}"},
		{"{a: 'integer | maximum=9'}", "{a: 'integer | minimum=1 maximum=8'}", "{[] [spec.a has a higher minimum spec.a has a lower maximum]}"},
		{`{a: 'string | enum="x,z"'}`, "{a: 'string | enum=x pattern=x immutable=true'}", "{[] [spec.a has a new pattern spec.a allows fewer values spec.a has a new validation rule]}"},
		{"{a: '[]string'}", "{a: '[]string | uniqueItems=true'}", "{[] [spec.a must now have unique items]}"},
	} {
		if have := fmt.Sprint(crd.Compare(mustCompile(t, "spec: "+change.from).CRD, mustCompile(t, "spec: "+change.to).CRD)); have != change.want {
			t.Errorf("%s to %s: have %s, want %s", change.from, change.to, have, change.want)
		}
	}
}

func TestCRDKeepsItsRecordAndOthersLabels(t *testing.T) {
	first, second := mustCompile(t, "metadata: {labels: {old: x}}"), mustCompile(t, "metadata: {labels: {new: x}}")
	live, err := crd.Next(nil, first.CRD, crd.Record{Name: "a", UID: "1", Generation: 1, Spec: &first.Spec})
	if err != nil {
		t.Fatal(err)
	}
	live.Labels["theirs"] = "x"
	record := crd.Record{Name: "a", UID: "1", Generation: 2, Spec: &second.Spec, Warnings: []string{"mind"}}
	if live, err = crd.Next(live, second.CRD, record); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]string{"new": "x", "theirs": "x", crd.Label: "true"}, live.Labels) + cmp.Diff(record, crd.RecordOf(live)); diff != "" {
		t.Error(diff)
	}
	if again, err := crd.Next(live, second.CRD, record); again != nil || err != nil {
		t.Errorf("it would be written again: %v", err)
	}
}

func TestStatusOfASelfContainingOrDoubledTypeFitsACRD(t *testing.T) {
	resources := "{id: v0, externalRef: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a}}}"
	for i := range 30 {
		resources += fmt.Sprintf(`, {id: v%d, value: {a: "${v%d}", b: "${v%d}"}}`, i+1, i, i)
	}
	spec, err := definition.SpecOf(object(t, `spec: {resources: [`+resources+`],
  schema: {kind: A, apiVersion: v1, status: {doubled: "${v30}", versions: "${v0.spec.versions}"}}}`))
	if err != nil {
		t.Fatal(err)
	}
	c, _, err := definition.Compile(t.Context(), spec, schemas.Builtin())
	if err != nil {
		t.Fatal(err)
	}
	version := c.CRD.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties["versions"].Items.Schema
	recurring := version.Properties["schema"].Properties["openAPIV3Schema"].Properties["not"]
	if size := c.CRD.Size(); size > 500_000 || version.Properties["name"].Type != "string" || recurring.XPreserveUnknownFields == nil {
		t.Errorf("the CRD has %d bytes, and where its type recurs %.200v", size, recurring.String())
	}
}
