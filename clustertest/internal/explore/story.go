package explore

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest/internal/outcome"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// failure is what the controller did wrong.
type failure struct {
	headline    string // goes on from "the controller"
	detail      string
	differences []outcome.Difference
	subjects    []outcome.ID // beside those of the differences

	step  int
	lines []line
}

type role int

const (
	stepLine role = iota
	writeLine
	disturbanceLine
)

// line is something that happened.
type line struct {
	role role
	step int
	text string
	// These are a write's.
	resource schema.GroupResource
	what     string
}

const (
	mostWrites      = 8
	mostDifferences = 8
	longestValue    = 160
)

// story tells a failure. The secrets are those of other runs, whose values it may quote.
func (j *journal) story(others ...*redact.Values) string {
	mask := func(text string) string {
		for _, secrets := range append(others, &j.secrets) {
			text = secrets.Text(text)
		}
		return text
	}
	f := j.failure
	when := "in " + stepName(f.step)
	if f.step == 0 {
		when = "at start-up"
	}
	if len(j.fired) == 0 {
		when += ", with no disturbance"
	}
	rows := slices.Concat(j.events(), []string{""}, f.findings(mask))
	if len(j.fired) == 0 && len(f.differences) > 0 {
		rows = append(rows, "Undisturbed runs differ. If that is by design, add the place to Scenario.Ignore.")
	}
	text := fmt.Sprintf("%s, the controller %s\n\n  %s", when, f.headline, strings.TrimSpace(strings.Join(rows, "\n  ")))
	return strings.ReplaceAll(text, "\n  \n", "\n\n")
}

// events are the steps, the disturbances, and the last of the writes that matter or lead up to a disturbance.
func (j *journal) events() (rows []string) {
	var lines []line
	for i, l := range j.failure.lines {
		rest := j.failure.lines[i+1:]
		if l.role != writeLine || j.matters(l) || len(rest) > 0 && rest[0].role == disturbanceLine && rest[0].step == l.step {
			lines = append(lines, l)
		}
	}
	lines = slices.Compact(lines)
	surplus := -mostWrites
	for _, l := range lines {
		if l.role == writeLine {
			surplus++
		}
	}
	for i, l := range lines {
		switch continues := i > 0 && lines[i-1].role == l.role && lines[i-1].step == l.step; {
		case l.role == disturbanceLine:
			rows = append(rows, "  ! "+l.text)
		case l.role == stepLine && continues:
			rows[len(rows)-1] = clip(rows[len(rows)-1] + ", " + l.text)
		case l.role == stepLine:
			rows = append(rows, stepName(l.step)+": "+l.text)
		case surplus > 0:
			surplus--
			rows = append(rows, "    ...")
		default:
			rows = append(rows, "    "+l.text)
		}
	}
	return slices.Compact(rows)
}

// matters reports whether a write is from a disturbed step or later, and is to an
// object that was disturbed or came out wrong. If no object is to blame, any is.
func (j *journal) matters(l line) bool {
	if l.step < j.failure.step && (len(j.fired) == 0 || l.step < j.fired[0].step) {
		return false
	}
	subjects := slices.Clone(j.failure.subjects)
	for _, d := range j.failure.differences {
		subjects = append(subjects, d.ID)
	}
	return len(subjects) == 0 ||
		slices.ContainsFunc(j.fired, func(d disturbance) bool { return d.what == l.what }) ||
		slices.ContainsFunc(subjects, func(id outcome.ID) bool {
			return j.resources[id.Kind] == l.resource && (id.Name == "*" || strings.HasSuffix(l.what, " "+id.Name))
		})
}

func (f *failure) findings(mask func(string) string) (rows []string) {
	if f.detail != "" {
		rows = strings.Split(mask(f.detail), "\n")
	}
	for _, d := range f.differences[:min(len(f.differences), mostDifferences)] {
		rows = append(rows, describe(d, mask))
	}
	if len(f.differences) > mostDifferences {
		rows = append(rows, fmt.Sprintf("and %d more", len(f.differences)-mostDifferences))
	}
	return rows
}

// secretPaths are those of a Secret that can hold its values, or ones that it once had.
var secretPaths = regexp.MustCompile(`^(data|stringData|metadata\.annotations)\b`)

func describe(d outcome.Difference, mask func(string) string) string {
	switch {
	case d.Path == "" && d.Want == "1" && d.Got == "0":
		return d.ID.String() + " is missing"
	case d.Path == "" && d.Want == "0":
		return d.ID.String() + " should not exist"
	case d.Path == "":
		return fmt.Sprintf("%s: want %s of them, got %s", d.ID, d.Want, d.Got)
	}
	show := func(value string) string {
		if value != "" && d.ID.Kind == (schema.GroupKind{Kind: "Secret"}) && secretPaths.MatchString(d.Path) {
			return redact.Mask
		}
		return cmp.Or(clip(mask(value)), "nothing")
	}
	return fmt.Sprintf("%s %s: want %s, got %s", d.ID, d.Path, show(d.Want), show(d.Got))
}

func clip(text string) string {
	if len(text) <= longestValue {
		return text
	}
	return strings.ToValidUTF8(text[:longestValue], "") + "..."
}
