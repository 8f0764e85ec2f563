package rawjson

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// FuzzText compares with the decoder that Kubernetes clients use.
func FuzzText(f *testing.F) {
	for _, seed := range []string{
		`{}`, `[]`, `null`, `""`, `-0`, `1.0`, `1e3`, `9223372036854775807`, `9223372036854775808`,
		` { "a" : [ 1 , true,false , null ] ,` + "\r\n\t" + `"b":{"c":{}},"d":-2.5E-1}`,
		`{"k:{\"name\":\"a\"}":{},"\\":"\\\"","}":"],:"}`,
		`["\/", "\u003c\u00e9\u0000", "\ud83d\ude00", "\ud83d", "é😀", "\b\f\n\r\t"]`,
		`{"a":1,"a":2}`,
		`{"b":"<&>\u2028\u007f","a":"\"x\"","B":"\\\"","":[[],{}]}`,
		`{"fieldsV1":{"f:ownerReferences":{"k:{\"uid\":\"1\"}":{}}},"k:{\"uid\":":"a"}`,
		`[{"fieldsV1":{"f:a":{".":{}},"f:?":{}}},{"fieldsV1":{"a":[1,"x",[]],"b":null},"c":2},{"fieldsV1":3},{"fieldsV1":{"f:a":{}}}]`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		data = string([]rune(data)) // servers send UTF-8
		var want any
		var text Text
		if kjson.Unmarshal([]byte(data), &want) != nil || json.Unmarshal([]byte(data), &text) != nil {
			t.Skip("not JSON")
		}
		if diff := cmp.Diff(want, text.Value()); diff != "" {
			t.Fatalf("Value:\n%s", diff)
		}
		if diff := cmp.Diff(want, text.Split().Value()); diff != "" {
			t.Fatalf("Split:\n%s", diff)
		}
		if diff := cmp.Diff([]any{want, want}, []any{text.ReadOnly(), text.Split().ReadOnly()}); diff != "" {
			t.Fatalf("ReadOnly:\n%s", diff)
		}
		standard, _ := json.Marshal(want)
		if got, err := Marshal(want); err != nil || string(got) != string(standard) {
			t.Fatalf("Marshal gives %s and %v, want %s", got, err, standard)
		}
		if s, _ := want.(string); text.String() != s {
			t.Fatalf("String gives %q, want %q", text.String(), s)
		}
		fields := map[string]any{}
		for name, value := range text.Fields() {
			fields[name] = value.Value()
		}
		if object, ok := want.(map[string]any); ok && !cmp.Equal(object, fields) || !ok && len(fields) > 0 {
			t.Fatalf("Fields gives %v", fields)
		}
	})
}

// FuzzChanges reads back an object that is stored as its differences from another.
func FuzzChanges(f *testing.F) {
	const long = "a value that is long enough to share"
	for _, other := range []string{long, "", "a", long + "!", "!" + long, long + long, long[:20], long[10:], long[:15] + "é" + long[20:]} {
		f.Add(long, other)
		f.Add(other, long)
	}
	f.Add(strings.Repeat("a", 300), strings.Repeat("a", 200))
	f.Fuzz(func(t *testing.T, first, second string) {
		var splits []Split
		var objects []any
		for _, value := range []string{first, second} {
			value = string([]rune(value)) // servers send UTF-8
			object := map[string]any{first + "?": []any{int64(len(value))}, "inner": map[string]any{"value": value}, "last": value}
			text, _ := json.Marshal(object)
			splits = append(splits, Text(text).Split())
			objects = append(objects, Text(text).Value())
			if got, found := splits[len(splits)-1].StringAt("inner", "value"); !found || got != value {
				t.Errorf("StringAt gives %q and %v, want %q", got, found, value)
			}
		}
		if diff := cmp.Diff(objects, []any{splits[0].Value(), splits[1].ReadOnly()}); diff != "" {
			t.Error(diff)
		}
	})
}

func TestStringAtFindsOnlyAStringAtThatPath(t *testing.T) {
	split := Text(`{"a":{"number":1,"list":["x"],"map":{"b":"inner"},"empty":""},"b":"outer"}`).Split()
	for path, want := range map[string]bool{"a.empty": true, "b": true, "a.map.b": true, "a.b": false, "a.number": false, "a.list.x": false, "a.map": false, "b.c": false} {
		if value, found := split.StringAt(strings.Split(path, ".")...); found != want {
			t.Errorf("%s: got %q and %v", path, value, found)
		}
	}
}

func TestLikeObjectsShareAllButTheirDifferences(t *testing.T) {
	object := func(name, owner string) Split {
		const text = `{"name":%q,"config":"%s %[1]s %[2]s","size":1,"fieldsV1":{"k:{\"uid\":\"%s\"}":{}}}`
		return Text(fmt.Sprintf(text, name, strings.Repeat("setting ", 100), owner)).Split()
	}
	first := object("a", "0123")
	second := object("bc", "4567")
	if first.model != second.model || len(second.changes) > 40 {
		t.Errorf("the models are %p and %p, and the changes %q", first.model, second.model, second.changes)
	}
}

func TestSpacesMakeNoNewShape(t *testing.T) {
	compact := Text(`{"metadata":{"name":"a","generation":1}}`).Split()
	spaced := Text(`{"metadata": {"name": "bc", "generation": 20}}`).Split()
	if compact.model != spaced.model {
		t.Errorf("the shapes are %s and %s", compact.model.shape, spaced.model.shape)
	}
}

func TestAModelGoesWithTheLastOfItsObjects(t *testing.T) {
	shape := Text(`{"only this test has the name":"a secret"}`).Split().model.shape
	for range 1000 { // a cleanup runs some time after a collection
		runtime.GC()
		models.Lock()
		_, isKept := models.byShape[shape]
		models.Unlock()
		if !isKept {
			return
		}
	}
	t.Error("the model is still kept")
}

func TestMarshalTakesWhatIsNoJSONDataAsTheStandardDoes(t *testing.T) {
	cycle := map[string]any{}
	cycle["next"] = []any{cycle}
	for i, value := range []any{1, "\xff", []string{"a"}, []any(nil), map[string]any(nil), json.Number("1.50"), struct{ A int }{}, math.NaN(), cycle} {
		object := map[string]any{"value": []any{value}}
		want, wantErr := json.Marshal(object)
		if got, err := Marshal(object); string(got) != string(want) || (err == nil) != (wantErr == nil) {
			t.Errorf("value %d: got %s and %v, want %s and %v", i, got, err, want, wantErr)
		}
	}
}

func TestOnlyReadOnlyValuesShareTheirSetsOfFields(t *testing.T) {
	split := Text(`{"fieldsV1":{"f:data":{}}}`).Split()
	address := func(value any) uintptr { return reflect.ValueOf(value.(map[string]any)["fieldsV1"]).Pointer() }
	first, second, own := split.ReadOnly(), split.ReadOnly(), split.Value()
	if address(first) != address(second) || address(own) == address(first) {
		t.Errorf("the sets are at %x and %x, and a caller's own at %x", address(first), address(second), address(own))
	}
}
