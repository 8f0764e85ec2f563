package graph_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/bulkhead/bulkhead/graph"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestExactlyTheDependentsOfFailedNodesWait(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		var parts []graph.Spec
		var refused []string
		want, causes := states{}, map[string][]string{}
		for i := range rapid.IntRange(1, 15).Draw(t, "nodes") {
			id, source := fmt.Sprintf("n%02d", i), ""
			var options []graph.NodeOption
			for j := range i {
				dep := fmt.Sprintf("n%02d", j)
				switch rapid.IntRange(0, 7).Draw(t, "edge") {
				case 3:
					source += "${" + dep + ".metadata.name}"
				case 4:
					options = append(options, graph.DependsOn(dep))
				default:
					continue
				}
				if causes[id] = append(causes[id], causes[dep]...); want[dep] == graph.Failed {
					causes[id] = append(causes[id], dep)
				}
			}
			want[id] = graph.Failed
			switch rapid.IntRange(0, 7).Draw(t, "fault") {
			case 3:
				refused = append(refused, id)
			case 4:
				source += "${1 / 0}"
			default:
				want[id] = graph.Ready
			}
			if slices.Sort(causes[id]); len(causes[id]) > 0 {
				want[id], causes[id] = graph.Waiting, slices.Compact(causes[id])
			}
			parts = append(parts, widget(id, source, options...))
		}
		result := walk(outer, "{}", refusing(refused...), rapid.Permutation(parts).Draw(t, "order")...)
		for _, n := range result.Nodes {
			if slices.Sort(n.BlockedBy); n.State != want[n.ID] || !slices.Equal(n.BlockedBy, causes[n.ID]) {
				t.Fatalf("%s is %s for %v, want %s for %v", n.ID, n.State, n.BlockedBy, want[n.ID], causes[n.ID])
			}
		}
	})
}

func drawMap(t *rapid.T, depth int) string {
	forms := []string{"schema.spec.m", `{"q": "1", "p": "2", "o": "3", "n": "4"}`, "M.merge(M)", "M.deepMerge(M)", "json.unmarshal(json.marshal(M))",
		"M.transformMap(k, v, k + v)", "M.transformMapEntry(k, v, {k + 'x': v})", "{'keys': M.map(k, k).join(), 'text': '%s'.format([M])}",
		"cel.bind(m, M, m.filter(k, k != 'p').transformMapEntry(i, k, {string(i): m[k]}))"}
	if depth == 0 {
		forms = forms[:2]
	}
	pieces := strings.Split(strings.NewReplacer("M.", "§.", "(M)", "(§)", "[M]", "[§]", " M,", " §,").Replace(rapid.SampledFrom(forms).Draw(t, "form")), "§")
	source := pieces[0]
	for _, piece := range pieces[1:] {
		source += "dyn(" + drawMap(t, depth-1) + ")" + piece
	}
	return source
}

func TestRenderingTwiceGivesTheSameBytes(outer *testing.T) {
	rapid.Check(outer, func(t *rapid.T) {
		g := compile(outer, graph.Options{}, widget("w", "${"+drawMap(t, 3)+".transformList(k, v, [k, v])}"))
		m := fields{}
		for key, value := range rapid.MapOf(rapid.StringN(1, 3, -1), rapid.String()).Draw(t, "m") {
			m[key] = value
		}
		render := func() string {
			result := g.Walk(outer.Context(), &object{Object: fields{"spec": fields{"m": m}}}, nil, graph.WalkOptions{})
			text, err := json.Marshal(result.Object("w"))
			if err != nil || result.Node("w").Err != nil {
				t.Fatal(err, result.Node("w").Err)
			}
			return string(text)
		}
		if first, second := render(), render(); first != second {
			t.Fatalf("%s, then %s", first, second)
		}
	})
}
