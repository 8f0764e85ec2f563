package decide_test

import (
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
)

func TestWhoseTurnItIs(t *testing.T) {
	// An item is up or down, with * if it is due. An x says that it goes.
	for _, c := range []struct {
		why, items string
		most       int
		want       string
	}{
		{"nothing is due", "up down", 1, ". ."},
		{"the first goes first", "up* up* up*", 1, "x . ."},
		{"then the next", "up up* up*", 1, ". x ."},
		{"as many as are allowed", "up* up* up*", 2, "x x ."},
		{"one that is down stops the rest", "down up* up*", 1, ". . ."},
		{"wherever it stands", "up* up* down", 1, ". . ."},
		{"and uses up one turn", "up* up* down", 2, "x . ."},
		{"a fix lands out of turn", "up* down*", 1, ". x"},
		{"on all that are down", "down* down* up*", 1, "x x ."},
		{"which count once", "down* up* up*", 2, "x x ."},
	} {
		var items []decide.Item
		for word := range strings.FieldsSeq(c.items) {
			items = append(items, decide.Item{Ready: strings.HasPrefix(word, "up"), Due: strings.HasSuffix(word, "*")})
		}
		var got []string
		for _, goes := range decide.Roll(items, c.most) {
			got = append(got, map[bool]string{true: "x", false: "."}[goes])
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: %q with %d gives %v, want %s", c.why, c.items, c.most, got, c.want)
		}
	}
}
