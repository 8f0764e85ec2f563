package conditions

import (
	"errors"
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"

	"github.com/bulkhead/bulkhead/graph"
)

// An entry may read the built-in conditions, which are only known after the
// walk that evaluates it. So such a list is evaluated for both outcomes, as two
// outputs, and [Custom.EditStatus] keeps the one that came true.
const (
	listKey        = "conditions"
	listIfReadyKey = "conditionsIfReady"

	openNotReady = "${cel.bind(" + Namespace + ", false, "
	openReady    = "${cel.bind(" + Namespace + ", true,  "
)

// The list is parsed before the graph is compiled, and so outside the graph's limits.
const (
	maxEntries = 500
	maxBytes   = 256 << 10
)

// Custom is a definition's own list of conditions. The zero value is no list.
type Custom struct {
	sources       []string
	readsBuiltins bool
	declaresReady bool
}

// Parse reads the list from a definition's status.
func Parse(status map[string]any) (Custom, error) {
	var custom Custom
	if status[listIfReadyKey] != nil {
		return custom, fmt.Errorf("status.%s: the name is reserved", listIfReadyKey)
	}
	entries, isList := status[listKey].([]any)
	if !isList && status[listKey] != nil {
		return custom, errors.New("status.conditions: expected a list of expressions")
	}
	if len(entries) > maxEntries || len(fmt.Sprint(entries...)) > maxBytes {
		return custom, fmt.Errorf("status.conditions: the limit is %d entries and %d KiB", maxEntries, maxBytes>>10)
	}
	var problems []error
	declaredBy := map[string]int{}
	for i, entry := range entries {
		text, _ := entry.(string)
		source, opens := strings.CutPrefix(strings.TrimSpace(text), "${")
		source, closes := strings.CutSuffix(source, "}")
		found, err := inspect(source)
		if !opens || !closes {
			err = errors.New("expected one expression, such as ${runtime.newCondition({type: 'Synced', status: 'True'})}")
		}
		for _, name := range found.types {
			if first, taken := declaredBy[name]; taken && first != i {
				err = fmt.Errorf("entry %d has the type %q too", first, name)
			}
			declaredBy[name] = i
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("status.conditions[%d]: %w", i, err))
			continue
		}
		custom.sources = append(custom.sources, source)
		custom.readsBuiltins = custom.readsBuiltins || found.readsBuiltins
	}
	if len(problems) > 0 {
		return Custom{}, errors.Join(problems...)
	}
	_, custom.declaresReady = declaredBy[ready]
	return custom, nil
}

func inspect(source string) (found survey, err error) {
	env, err := cel.NewEnv(cel.OptionalTypes(), found.macros())
	if err != nil {
		return found, err
	}
	if _, issues := env.Parse(source); issues.Err() != nil {
		return found, errors.New(issues.Errors()[0].Message)
	}
	return found, nil
}

// AddOutputs puts what evaluates the list into a graph's status, in place of the list itself.
func (c Custom) AddOutputs(status map[string]any) {
	list := func(opening string) (entries []any) {
		for _, source := range c.sources {
			entries = append(entries, opening+source+"\n)}")
		}
		return entries
	}
	delete(status, listKey)
	if len(c.sources) > 0 {
		status[listKey] = list(openNotReady)
	}
	if c.readsBuiltins {
		status[listIfReadyKey] = list(openReady)
	}
}

// IsOutput reports whether an output is one of [Custom.AddOutputs].
func IsOutput(path []string) bool {
	return len(path) == 2 && path[0] == "status" && (path[1] == listKey || path[1] == listIfReadyKey)
}

// AsWritten restates a graph's problems for the list as its author wrote it.
func AsWritten(problems graph.Problems) (restated graph.Problems) {
	for _, p := range problems {
		if p.Node == "" && strings.HasPrefix(p.Path, "status."+listIfReadyKey+"[") {
			continue
		}
		if p.Node == "" && strings.HasPrefix(p.Path, "status."+listKey+"[") {
			p.Position = max(p.Position-len(openNotReady)+len("${"), 0)
		}
		restated = append(restated, p)
	}
	return restated
}
