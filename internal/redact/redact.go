// Package redact removes known secret values from text.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mask stands in for a secret value.
const Mask = "***"

// Values shorter than this are masked only as whole words: a secret "1" must
// not turn every number in a message into noise.
const shortValue = 6

// Values is a set of secrets. The zero value is empty. It is not safe for concurrent use.
type Values struct{ secrets []string }

// Add records every scalar inside a JSON value.
func (v *Values) Add(value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		for _, item := range value {
			v.Add(item)
		}
	case []any:
		for _, item := range value {
			v.Add(item)
		}
	default:
		if text := strings.TrimSpace(fmt.Sprint(value)); text != "" {
			v.secrets = append(v.secrets, fmt.Sprint(value), text)
		}
	}
}

// AddSecret records the values of an object, decoded too, if it is a Secret.
func (v *Values) AddSecret(object map[string]any) {
	if !IsSecret(object) {
		return
	}
	v.Add(object["stringData"])
	v.Add(object["data"])
	data, _ := object["data"].(map[string]any)
	for _, value := range data {
		text, _ := value.(string)
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			v.Add(string(decoded))
		}
	}
}

// IsSecret reports whether object is a core Secret.
func IsSecret(object map[string]any) bool {
	return object["kind"] == "Secret" && object["apiVersion"] == "v1"
}

// Text masks each secret as it is, quoted by Go or JSON, and in base64.
func (v *Values) Text(text string) string {
	var spellings []string
	for _, secret := range v.secrets {
		quoted := strconv.Quote(secret)
		asJSON, _ := json.Marshal(secret) // a string always marshals
		spellings = append(spellings, secret, quoted[1:len(quoted)-1], string(asJSON[1:len(asJSON)-1]),
			base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	// Longest first, so that a secret which contains another goes whole.
	slices.SortFunc(spellings, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, spelling := range slices.Compact(spellings) {
		if len(spelling) < shortValue {
			text = maskWord(text, spelling)
		} else {
			text = strings.ReplaceAll(text, spelling, Mask)
		}
	}
	return text
}

func maskWord(text, word string) string {
	var out strings.Builder
	done := 0
	for from := 0; ; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return out.String() + text[done:]
		}
		start, end := from+i, from+i+len(word)
		if inWord(text, start-1) || inWord(text, end) {
			from = start + 1
			continue
		}
		out.WriteString(text[done:start] + Mask)
		done, from = end, end
	}
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return c >= '0' && c <= '9' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
}
