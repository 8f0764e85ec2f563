package diff

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead/bulkhead/internal/defaults"
	"github.com/bulkhead/bulkhead/schemas"
)

// identical reports whether two JSON values are the same to the letter.
func identical(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, identical)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, identical)
	}
	return whole(a) == whole(b)
}

// whole returns a whole float as the integer that JSON cannot tell it from.
func whole(value any) any {
	if f, ok := value.(float64); ok && f == math.Trunc(f) && math.Abs(f) < math.MaxInt64 {
		return int64(f)
	}
	return value
}

// sameScalar reports whether the server would store applied as live.
func sameScalar(applied, live any, s *schemas.Schema) bool {
	if s == nil || s.Storage == schemas.Verbatim {
		return identical(applied, live)
	}
	if s.Storage == schemas.GoValue {
		if applied == nil {
			applied = zeroOf(s)
		}
		if live == nil {
			live = zeroOf(s)
		}
	}
	if identical(applied, live) {
		return true
	}
	if s.Format == "quantity" {
		a, aOK := defaults.Quantity(applied)
		b, bOK := defaults.Quantity(live)
		return aOK && bOK && a.String() == b.String()
	}
	a, aOK := applied.(string)
	b, bOK := live.(string)
	return aOK && bOK && sameText(a, b, s.Format)
}

func sameText(applied, live, format string) bool {
	switch format {
	case "byte":
		a, aErr := base64.StdEncoding.DecodeString(applied)
		b, bErr := base64.StdEncoding.DecodeString(live)
		return aErr == nil && bErr == nil && bytes.Equal(a, b)
	case "duration":
		a, aErr := time.ParseDuration(applied)
		b, bErr := time.ParseDuration(live)
		return aErr == nil && bErr == nil && a == b
	case "date-time":
		a, aErr := time.Parse(time.RFC3339, applied)
		b, bErr := time.Parse(time.RFC3339, live)
		if !strings.Contains(live, ".") { // a MicroTime always shows its fraction
			a = a.Truncate(time.Second)
		}
		return aErr == nil && bErr == nil && a.Equal(b)
	}
	return false
}

// zeroOf is the JSON of a Go type's zero value.
func zeroOf(s *schemas.Schema) any {
	switch s.Format {
	case "quantity":
		return "0"
	case "duration":
		return "0s"
	case "date-time":
		return "0001-01-01T00:00:00Z"
	}
	switch s.Type {
	case schemas.String:
		return ""
	case schemas.Boolean:
		return false
	case schemas.Integer, schemas.Number, schemas.IntOrString:
		return int64(0)
	case schemas.List:
		return []any{}
	}
	return map[string]any{}
}

// misfit says why the server would refuse value for its type, or returns "".
func misfit(value any, s *schemas.Schema) string {
	if s == nil || s.Type == schemas.Any || value == nil {
		return ""
	}
	var got schemas.Type
	fits := false
	switch whole(value).(type) {
	case map[string]any:
		got, fits = schemas.Object, s.Type == schemas.Map
	case []any:
		got = schemas.List
	case string:
		got, fits = schemas.String, s.Type == schemas.IntOrString
	case bool:
		got = schemas.Boolean
	case int64:
		got, fits = schemas.Integer, s.Type == schemas.IntOrString || s.Type == schemas.Number
	case float64:
		got, fits = schemas.Number, s.Format == "quantity"
	}
	if fits || got == s.Type {
		return ""
	}
	return fmt.Sprintf("the schema wants %s, not %s", s.Type, got)
}
