package graph_test

import (
	"encoding/json"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"

	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/schemas"
)

const sampleSpec = `{id: x, num: -3, zero: 0, none: [], nothing: null, tags: {d: "4", b: "2", a: "1", c: "3"}, ref: {name: base}}`

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`${{"a":[{"b":1}]}}`: `{"a":[{"b":1}]}`,
		`${has(schema.spec.ref) ? [{"name":"r","value": schema.spec.ref}] : []}`: `[{"name":"r","value":{"name":"base"}}]`,
		`${uint(7)}`:         `7`,
		`${[b"x"]}`:          `["eA=="]`,
		`${duration("90s")}`: `"1m30s"`,
		`${timestamp("2020-01-01T01:00:00.5+01:00")}`:                                                          `"2020-01-01T00:00:00.5Z"`,
		`${[quantity("1024Mi"), url("https://a/b?c"), ip("::0:1"), cidr("10.0.0.0/8"), semver("1.2.3-rc.1")]}`: `["1Gi","https://a/b?c","::1","10.0.0.0/8","1.2.3-rc.1"]`,

		`echo $${HOME} $HOME $(pwd) ${schema.spec.id}`: `"echo ${HOME} $HOME $(pwd) x"`,
		`${"${HOME}"}`:                          `"${HOME}"`,
		`${"$"}${"{1}"}`:                        `"${1}"`,
		`${"{" + schema.spec.id}`:               `"{x"`,
		`${'}"' + """}'"x""" + r'\' + '''}'''}`: `"}\"}'\"x\\}"`,
		"${1 // not } yet\n + 1}":               `2`,
		"${[80,443]}\n":                         `[80,443]`,
		" ${schema.spec.id}\n":                  `" x\n"`,
		`${1}/${true}/${2.5}/${1e21}/${3u}`:     `"1/true/2.5/1000000000000000000000/3"`,
		`a${schema.spec.?id}`:                   `"ax"`,

		`${schema.spec.?class}`: `absent`,
		`${omit()}`:             `absent`,
		`${null}`:               `null`,
		`${{"a": schema.spec.?class, "b": null, "c": [omit(), 1], "d": {"e": omit()}}}`: `{"b":null,"c":[1],"d":{}}`,

		`${schema.spec.tags.map(k, k)}`:                                                                             `["a","b","c","d"]`,
		`${{"z":1,"y":2,"x":3,"w":4}.map(k, k)}`:                                                                    `["w","x","y","z"]`,
		`${schema.spec.tags.transformMap(k, v, v).transformList(k, v, v)}`:                                          `["1","2","3","4"]`,
		`${schema.spec.tags.merge({"0": "z"}).map(k, k)}`:                                                           `["0","a","b","c","d"]`,
		`${[{3:0,1:0,2:0}].map(m, m.map(k, k))}`:                                                                    `[[1,2,3]]`,
		`${math.abs(schema.spec.num)}`:                                                                              `3`,
		`${cel.bind(v, schema.spec.num, v + v)}`:                                                                    `-6`,
		`${cel.bind(l, schema.spec.none, [l + [1], l + [2], l])}`:                                                   `[[1],[2],[]]`,
		`${{"a":{"b":1,"l":[1]}}.deepMerge({"a":{"c":2,"l":[2]}})}`:                                                 `{"a":{"b":1,"c":2,"l":[2]}}`,
		`${{"a":{"b":1}}.merge({"a":{"c":2}})}`:                                                                     `{"a":{"c":2}}`,
		`${json.marshal({"b": [1, b"x"], "a": null}) + json.encode([1,2])}`:                                         `"{\"a\":null,\"b\":[1,\"eA==\"]}[1,2]"`,
		`${json.unmarshal('[9007199254740993, 1]')}`:                                                                `[9007199254740993,1]`,
		`${json.unmarshal('{"a":1}').a + 0.5}`:                                                                      `1.5`,
		`${"%x %x %x".format([hash.fnv64a("a"), hash.md5("a"), hash.sha256("a")]).substring(0, 58)}`:                `"af63dc4c8601ec8c 0cc175b9c0f1b6a831c399e269772661 ca978112"`,
		`${[sets.contains([1,2],[1]), [3,1].sort(), [1,2].sum(), "a1".find("[0-9]"), "ab".matches("^a"), 1 < 1.5]}`: `[true,[1,3],3,"1",true,true]`,
		`${["a","b"].join("-").replace("-", "+").split("+").sortBy(s, s).reverse()}`:                                `["b","a"]`,
		`${[optional.ofNonZeroValue(schema.spec.none).orValue("d"), schema.spec.tags["a"], "a" in schema.spec.tags, schema.spec.ref == {"name": "base"}]}`: `["d","1",true,true]`,
	} {
		t.Run(source, func(t *testing.T) {
			result := walk(t, sampleSpec, nil, widget("w", source))
			wantStates(t, result, states{"w": graph.Ready})
			got := []byte("absent")
			if value, present := result.Object("w").Object["spec"].(fields)["v"]; present {
				got, _ = json.Marshal(value)
			}
			wantEqual(t, string(got), want)
		})
	}
}

func TestBadValueFailsItsNodeAlone(t *testing.T) {
	for source, want := range map[string]string{
		`${{1: "a"}}`:                  "a map key is of type int",
		`${{"a": [1.0 / 0.0]}}`:        "a[0]: NaN and infinity",
		`${18446744073709551615u}`:     "overflows",
		`${type(1)}`:                   "type type has no JSON form",
		`${10 / schema.spec.zero}`:     "division by zero",
		`x${schema.spec.tags}`:         "a map cannot be part of a string",
		`x${schema.spec.nothing}`:      "null cannot be part of a string",
		`x${schema.spec.?class}`:       "orValue",
		`${schema.spec.id.length}`:     "schema.spec.id is of type string",
		`${json.unmarshal("{} junk")}`: "text follows",
		`${healthy(schema.spec)}`:      "not a Kubernetes object",
	} {
		t.Run(source, func(t *testing.T) {
			result := walk(t, sampleSpec, nil, widget("bad", source), widget("good", "x"))
			wantStates(t, result, states{"bad": graph.Failed, "good": graph.Ready})
			wantError(t, result.Node("bad").Err, "bad: template.spec.v: ", want)
		})
	}
}

// This also pins the texts by which cel-go's errors for missing data are recognised.
func TestMissingDataWaitsAndIsNamed(t *testing.T) {
	for source, want := range map[string]string{
		`${schema.spec.db.host}`:                        "schema.spec.db is not set",
		`${true ? schema.spec.tags["x.y"] : ""}`:        `schema.spec.tags["x.y"] is not set`,
		`${schema.spec.none[0]}`:                        "schema.spec.none[0] is not set",
		`${schema.spec.nothing.a}`:                      "schema.spec.nothing.a is not set",
		`${schema.spec.tags[schema.spec.id]}`:           "no such key: x",
		`${schema.spec.?class.value()}`:                 "${schema.spec.?class.value()}",
		`${[schema.spec.ref].map(r, r.namespace_name)}`: "no such key: namespace_name",
	} {
		t.Run(source, func(t *testing.T) {
			result := walk(t, sampleSpec, nil, widget("w", source))
			wantStates(t, result, states{"w": graph.Waiting})
			wantError(t, result.Node("w").Err, want)
		})
	}
}

func TestKeys(t *testing.T) {
	node := func(labels string) graph.Spec {
		return graph.Template("c", "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: "+labels+"}}")
	}
	result := walk(t, sampleSpec, nil, node(`{"t-${schema.spec.id}": a, "${schema.spec.?class}": b, "${1}": c, "$${x}": d}`))
	wantEqual(t, result.Object("c").GetLabels(), map[string]string{"t-x": "a", "1": "c", "${x}": "d"})

	result = walk(t, sampleSpec, nil, node(`{"${schema.spec.id}": a, x: b}`))
	wantError(t, result.Node("c").Err, `template.metadata.labels: the key "x" occurs twice`)
}

func TestValueNodeKeepsWhiteSpaceAsAFieldDoes(t *testing.T) {
	result := walk(t, "{}", nil, graph.Value("text", "${'a'}\n"), graph.Value("number", "${1}\n"), widget("w", "${[text, number]}"))
	wantEqual(t, result.Object("w").Object["spec"], fields{"v": []any{"a\n", int64(1)}})
}

func TestParentDataIsNeverEvaluated(t *testing.T) {
	result := walk(t, `{v: "${1/0}"}`, nil, graph.Value("v", "${schema.spec.v}"), widget("a", "${v}"), widget("b", "-${a.spec.v}"))
	wantEqual(t, result.Object("b").Object["spec"], fields{"v": "-${1/0}"})
}

func TestSchemaTypesHoldAtRunTime(t *testing.T) {
	number := &schemas.Schema{Type: schemas.Number}
	spec := &schemas.Schema{Type: schemas.Object, Fields: map[string]*schemas.Schema{
		"ratio": number, "ratios": {Type: schemas.List, Elem: number},
		"extra": {Type: schemas.Object, Open: true},
		"ref":   {Type: schemas.Object, Fields: map[string]*schemas.Schema{"name": {Type: schemas.String}}},
	}}
	g := compile(t, graph.Options{ParentSchema: &schemas.Schema{Type: schemas.Object, Fields: map[string]*schemas.Schema{"spec": spec}}},
		graph.Value("when", `${timestamp("2020-01-01T00:00:00Z")}`),
		graph.Value("names", fields{"web": "${schema.metadata.name}-web", "ports": []int{80}}),
		widget("w", `${[schema.spec.ratio * 1.5, schema.spec.ratios.sum(), schema.spec.extra.a.b, when.getFullYear(), names.web, names.ports[0] + 1]}`),
		widget("asMap", `${[true ? schema.spec.ref : {}, schema.spec.ref.map(k, k), schema.spec.?ref.orValue({})]}`))
	result := g.Walk(t.Context(), parentWith(t, "{ratio: 2, ratios: [1, 0.5], extra: {a: {b: deep}}, ref: {name: r}}"), nil, graph.WalkOptions{})
	wantEqual(t, result.Object("w").Object["spec"], fields{"v": []any{3.0, 1.5, "deep", int64(2020), "shop-web", int64(81)}})
	wantEqual(t, result.Object("asMap").Object["spec"], data(t, "{v: [{name: r}, [name], {name: r}]}"))
}

func TestCallersExtendTheLanguage(t *testing.T) {
	g := compile(t, graph.Options{CEL: []cel.EnvOption{
		cel.Variable("region", cel.StringType),
		cel.Function("text.twice", cel.Overload("twice", []*cel.Type{cel.StringType}, cel.StringType,
			cel.UnaryBinding(func(s ref.Val) ref.Val { return s.(types.String) + s.(types.String) }))),
		cel.Function("explode", cel.Overload("explode", nil, cel.StringType,
			cel.FunctionBinding(func(...ref.Val) ref.Val { panic("boom") }))),
	}}, widget("text", "${text.twice(region)}"), widget("bad", "${explode()}"))
	result := g.Walk(t.Context(), nil, nil, graph.WalkOptions{Variables: fields{"region": "eu"}})
	wantStates(t, result, states{"text": graph.Ready, "bad": graph.Failed})
	wantEqual(t, result.Object("text").Object["spec"], fields{"v": "eueu"})
	wantError(t, result.Node("bad").Err, "bad: ", "boom")
}
