package diff

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

// String shows each change as its path, then the old value after "-" and the
// new one after "+". Text of several lines shows only the part that differs.
// If the content would stay, it shows any change of ownership.
func (r Result) String() string { return r.render(palette{}) }

// Colored is String with ANSI colours.
func (r Result) Colored() string {
	return r.render(palette{path: "\x1b[1m", old: "\x1b[31m", new: "\x1b[32m", reset: "\x1b[0m"})
}

type palette struct{ path, old, new, reset string }

func (r Result) render(colors palette) string {
	var out strings.Builder
	write := func(color, prefix string, lines ...string) {
		for _, line := range lines {
			out.WriteString(color + prefix + printable(line) + colors.reset + "\n")
		}
	}
	for _, change := range r.Changes {
		before, after := change.lines()
		write(colors.path, "", change.Path+change.notes())
		write(colors.old, "  - ", before...)
		write(colors.new, "  + ", after...)
	}
	if len(r.Changes) == 0 {
		write(colors.path, "would start owning ", r.Claimed...)
		write(colors.path, "would stop owning ", r.Released...)
	}
	return out.String()
}

func (c Change) notes() string {
	var notes []string
	if c.Op == Reorder {
		notes = append(notes, "order")
	}
	if len(c.Managers) > 0 {
		notes = append(notes, "managed by "+strings.Join(c.Managers, ", "))
	}
	if c.Unsure {
		notes = append(notes, "unsure: "+c.Reason)
	}
	if len(notes) == 0 {
		return ""
	}
	return " (" + strings.Join(notes, "; ") + ")"
}

func (c Change) lines() (before, after []string) {
	oldText, _ := c.Old.(string)
	newText, _ := c.New.(string)
	if strings.Contains(oldText, "\n") && strings.Contains(newText, "\n") && oldText != newText {
		return differingLines(strings.Split(oldText, "\n"), strings.Split(newText, "\n"))
	}
	if c.Op != Add {
		before = []string{spell(c.Old)}
	}
	if c.Op != Remove {
		after = []string{spell(c.New)}
	}
	return before, after
}

func differingLines(a, b []string) (before, after []string) {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return a, b
}

func spell(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSuffix(out.String(), "\n")
}

// printable keeps a cluster's data from driving the terminal.
func printable(line string) string {
	if strings.ContainsFunc(line, func(r rune) bool { return r != '\t' && !strconv.IsPrint(r) }) {
		return strconv.Quote(line)
	}
	return line
}
