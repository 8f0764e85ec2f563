package graph_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead/graph"
)

// walkOrRefuse compiles and walks a graph under small limits. It returns nil if the graph has problems.
func walkOrRefuse(t *testing.T, spec graph.Spec, exec graph.Executor) *graph.Result {
	g, err := graph.Compile(t.Context(), spec, graph.Options{DecodeSecretData: true, Limits: graph.Limits{Cost: 100_000, CompileCost: 1_000_000}})
	if err != nil {
		wantProblems(t, err)
		return nil
	}
	g.Outputs()
	result := g.Walk(t.Context(), parentWith(t, sampleSpec), exec, graph.WalkOptions{})
	for _, n := range result.Nodes {
		if text := fmt.Sprint(n.Err); n.State == "" || strings.Contains(text, "panic at") || strings.Contains(text, "internal error") {
			t.Fatal(n)
		}
		result.Objects(n.ID) // copies, which panics unless the data is JSON
	}
	return result
}

func wantProblems(t *testing.T, err error) {
	if problems, _ := errors.AsType[graph.Problems](err); len(problems) == 0 {
		t.Fatalf("%v is no list of problems", err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyKey)
	f.Add(`resources: [{id: a, value: {"k${1}": "${cel.bind(v, [1], v + v).map(i, {'a': i})}"}}, {id: b, value: "${a.k1[0].?a}"}]`)
	f.Add(`{resources: [{id: s, template: {apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: "${'a'.replace('a', 'b')}"}}}], status: {a: ["${size(s.data)}"]}}`)
	f.Fuzz(func(t *testing.T, yaml string) {
		if spec, err := graph.Parse("f", []byte(yaml)); err != nil {
			wantProblems(t, err)
		} else {
			walkOrRefuse(t, spec, graph.Offline{})
		}
	})
}

// FuzzCompile puts one expression among typed nodes and a Secret, whose value must never show.
func FuzzCompile(f *testing.F) {
	for _, source := range []string{
		`string(sec.data.pw) + base64.encode(sec.data["pw"])`, `pod.status.phase != null || null == pod.spec`,
		`schema.spec.tags.transformMapEntry(k, v, {v: k}).merge({}).map(k, [k]).flatten().sort()`,
		`cel.bind(v, {schema.spec.id: []}, {v: v}).size()`, `"%s %.2f".format([pod.?metadata.labels.orValue({}), 1.5]).findAll(r"\b\w+|(?i)a{2,3}", 2)`,
		`quantity("1e3").add(2).compareTo(quantity("5Mi"))`, `[url("/a?b").getQuery(), semver("1.0.0"), cidr("::/0").ip()]`,
		`lists.range(9).sortBy(i, -i).distinct().slice(1, 3)[?0].optMap(i, i in [1])`, `json.unmarshal(json.marshal(pod)).deepMerge({"a": omit()})`,
		`healthy([pod]) ? timestamp(0).getHours("UTC") : math.greatest(1, 2u)`, `sets.contains([sec.data], [{}])`, `int(sec.data.pw)`,
	} {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		nodes := graph.Build(graph.Reference("sec", "{apiVersion: v1, kind: Secret, metadata: {name: db}}"),
			graph.Template("pod", "{apiVersion: v1, kind: Pod, metadata: {name: pod}}"),
			graph.Value("v", "${"+source+"}"), widget("w", "${v}"))
		exec := secretCluster(t, func(string, []graph.Child) error { return nil })
		result := walkOrRefuse(t, graph.Build(nodes, graph.Status("v", "${v}")), exec)
		if result == nil {
			result = walkOrRefuse(t, nodes, exec)
		}
		if text := fmt.Sprintf("%+v", result); strings.Contains(text, password) || strings.Contains(text, encoded) {
			t.Fatalf("the result holds the Secret's value: %s", text)
		}
	})
}
