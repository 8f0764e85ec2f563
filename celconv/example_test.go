package celconv_test

import (
	"encoding/json"
	"fmt"
	"log"

	"github.com/google/cel-go/cel"

	"github.com/bulkhead/bulkhead/celconv"
)

func Example() {
	env, err := cel.NewEnv(cel.Variable("spec", cel.DynType), cel.OptionalTypes())
	if err != nil {
		log.Fatal(err)
	}
	ast, issues := env.Compile(`{"env": spec.env.map(k, {"name": k}), "ttl": duration("90s"), "class": spec.?class}`)
	if issues.Err() != nil {
		log.Fatal(issues.Err())
	}
	program, err := env.Program(ast)
	if err != nil {
		log.Fatal(err)
	}
	spec := map[string]any{"env": map[string]any{"B": "2", "A": "1"}}
	value, _, err := program.Eval(map[string]any{"spec": celconv.FromNative(spec)})
	if err != nil {
		log.Fatal(err)
	}

	native, err := celconv.ToNative(value)
	if err != nil {
		log.Fatal(err)
	}
	text, _ := json.Marshal(native)
	fmt.Println(string(text))
	// Output: {"env":[{"name":"A"},{"name":"B"}],"ttl":"1m30s"}
}
