package celconv_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"

	"github.com/bulkhead/bulkhead/celconv"
)

func TestMain(m *testing.M) {
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "2000") != nil {
		panic("rapid's flags have changed")
	}
	m.Run()
}

// drawValue returns a CEL value, and adds to bad the path of each part that has no JSON form.
func drawValue(t *rapid.T, special []ref.Val, path string, depth int, bad map[string]bool) ref.Val {
	kinds := 12
	if depth == 4 {
		kinds = 9
	}
	switch rapid.IntRange(0, kinds-1).Draw(t, "kind") {
	case 0:
		return types.Int(rapid.Int64().Draw(t, "int"))
	case 1:
		number := rapid.Uint64().Draw(t, "uint")
		bad[path] = number > math.MaxInt64
		return types.Uint(number)
	case 2:
		return types.Double(rapid.Float64().Filter(func(f float64) bool { return f != 0 }).Draw(t, "double"))
	case 3:
		return types.String(rapid.String().Draw(t, "string"))
	case 4:
		return types.Bytes(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))
	case 5:
		return types.Timestamp{Time: time.Unix(0, rapid.Int64().Draw(t, "timestamp"))}
	case 6:
		return types.Duration{Duration: time.Duration(rapid.Int64().Draw(t, "duration"))}
	case 7:
		return rapid.SampledFrom(special).Draw(t, "special")
	case 8:
		bad[path] = true
		return rapid.SampledFrom([]ref.Val{types.Double(math.NaN()), types.Double(math.Inf(-1)), types.IntType, types.NewErr("no"),
			types.NewUnknown(1, nil), types.String("\xff"), celconv.FromNative(map[int]int{1: 1})}).Draw(t, "bad")
	case 9:
		return types.OptionalOf(drawValue(t, special, path, depth+1, bad))
	case 10:
		items := make([]ref.Val, rapid.IntRange(0, 3).Draw(t, "items"))
		for i := range items {
			items[i] = drawValue(t, special, fmt.Sprintf("%s[%d]", path, i), depth+1, bad)
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	}
	entries := map[ref.Val]ref.Val{}
	for i := range rapid.IntRange(0, 3).Draw(t, "entries") {
		key := fmt.Sprint("k", i)
		entries[types.String(key)] = drawValue(t, special, strings.TrimPrefix(path+"."+key, "."), depth+1, bad)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, entries)
}

func TestAnyValueConvertsOrSaysWhere(t *testing.T) {
	var special []ref.Val
	for _, source := range []string{"null", "true", "0.0", "optional.none()", `quantity("1.5Gi")`, `url("/a")`, `ip("::1")`, `cidr("::/0")`, `semver("1.0.0")`} {
		special = append(special, eval(t, source, nil))
	}
	rapid.Check(t, func(t *rapid.T) {
		bad := map[string]bool{}
		native, err := celconv.ToNative(drawValue(t, special, "", 0, bad))
		if failure, ok := errors.AsType[*celconv.Error](err); ok && bad[failure.Path] {
			return
		} else if err != nil {
			t.Fatalf("error is %v, and the bad parts are %v", err, bad)
		}
		for path, isBad := range bad {
			if isBad {
				t.Fatalf("%q was converted", path)
			}
		}
		first, err := json.Marshal(runtime.DeepCopyJSONValue(native))
		if err != nil {
			t.Fatal(err)
		}
		var back any
		if err := kjson.Unmarshal(first, &back); err != nil {
			t.Fatal(err)
		}
		if second, _ := json.Marshal(back); !bytes.Equal(first, second) {
			t.Fatalf("%s came back as %s", first, second)
		}
	})
}
