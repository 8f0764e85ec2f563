package simpleschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// mark applies the markers that follow a type.
func (f *field) mark(text string) error {
	markers, err := scan(text)
	if err != nil {
		return err
	}
	unique := false
	for _, m := range markers {
		if types := typesFor(m.key); types != nil && !slices.Contains(types, f.Type) {
			err = fmt.Errorf("it needs the type %s", strings.Join(types, " or "))
		} else if m.key == "uniqueItems" {
			unique, err = boolean(m.value)
		} else {
			err = f.apply(m)
		}
		if err != nil {
			return fmt.Errorf("marker %s: %w", m.key, err)
		}
	}
	if unique && f.XListType == nil {
		f.XListType = new("set")
	}
	switch keyed := f.XListType != nil && *f.XListType == "map"; {
	case unique && *f.XListType != "set":
		return fmt.Errorf("uniqueItems=true contradicts listType=%s", *f.XListType)
	case keyed != (len(f.XListMapKeys) > 0):
		return errors.New("listType=map and listMapKey need each other")
	}
	return nil
}

// typesFor returns the OpenAPI types that take a marker, or nil for all.
func typesFor(key string) []string {
	switch key {
	case "pattern", "minLength", "maxLength":
		return []string{"string"}
	case "minItems", "maxItems", "uniqueItems", "listType", "listMapKey":
		return []string{"array"}
	case "enum":
		return []string{"string", "integer"}
	}
	return nil
}

func (f *field) apply(m marker) (err error) {
	switch m.key {
	case "required":
		f.required, err = boolean(m.value)
	case "default":
		f.Default, err = f.literal(m.value)
	case "description":
		f.Description = m.value
	case "minimum":
		f.Minimum, err = number(m.value)
	case "maximum":
		f.Maximum, err = number(m.value)
	case "minLength":
		f.MinLength, err = count(m.value)
	case "maxLength":
		f.MaxLength, err = count(m.value)
	case "minItems":
		f.MinItems, err = count(m.value)
	case "maxItems":
		f.MaxItems, err = count(m.value)
	case "enum":
		f.Enum, err = f.members(m.value)
	case "pattern":
		f.Pattern = m.value
		_, err = regexp.Compile(m.value)
	case "listType":
		f.XListType = &m.value
		if !slices.Contains([]string{"atomic", "set", "map"}, m.value) {
			err = errors.New("expected atomic, set or map")
		}
	case "listMapKey":
		f.XListMapKeys = append(f.XListMapKeys, m.value)
		if m.value == "" {
			err = errors.New("expected the name of a field")
		}
	case "immutable":
		var immutable bool
		immutable, err = boolean(m.value)
		if immutable {
			f.XValidations = append(f.XValidations, apiext.ValidationRule{Rule: "self == oldSelf", Message: "field is immutable"})
		}
	case "validation":
		f.XValidations = append(f.XValidations, apiext.ValidationRule{Rule: m.value, Message: "validation failed"})
		if strings.TrimSpace(m.value) == "" {
			err = errors.New("expected a CEL rule")
		}
	default:
		err = errors.New("there is no such marker")
	}
	return err
}

// literal reads a value of the field's type.
func (f *field) literal(text string) (*apiext.JSON, error) {
	var value any
	var err error
	switch f.Type {
	case "string":
		value = text
	case "boolean":
		value, err = boolean(text)
	case "number":
		value, err = number(text)
	case "integer":
		if value, err = strconv.ParseInt(text, 10, 64); err != nil {
			err = fmt.Errorf("%q is not an integer", text)
		}
	default:
		opening := map[string]string{"array": "[", "object": "{"}[f.Type]
		value = json.RawMessage(text)
		if !json.Valid([]byte(text)) || !strings.HasPrefix(strings.TrimSpace(text), opening) {
			err = fmt.Errorf("%q is not a JSON %s", text, f.Type)
		}
	}
	if err != nil {
		return nil, err
	}
	raw, err := json.Marshal(value)
	return &apiext.JSON{Raw: raw}, err
}

func (f *field) members(text string) ([]apiext.JSON, error) {
	var members []apiext.JSON
	for member := range strings.SplitSeq(text, ",") {
		member = strings.TrimSpace(member)
		if member == "" {
			return nil, errors.New("a member is empty")
		}
		value, err := f.literal(member)
		if err != nil {
			return nil, err
		}
		members = append(members, *value)
	}
	return members, nil
}

func boolean(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is not true or false", text)
	}
	return value, nil
}

func number(text string) (*float64, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return nil, fmt.Errorf("%q is not a number", text)
	}
	return &value, nil
}

func count(text string) (*int64, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < 0 {
		return nil, fmt.Errorf("%q is not a whole number from 0 up", text)
	}
	return &value, nil
}
