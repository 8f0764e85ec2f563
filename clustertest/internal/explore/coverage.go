package explore

import (
	"fmt"
	"strings"
)

// coverage says what a search has tried, and what it could not judge.
func (s *search) coverage() string {
	rows := []string{fmt.Sprintf("tried %d of %d single disturbances and %d combinations, with seed %d", s.triedSingles, s.singles, s.combinations, s.Seed)}
	if s.triedSingles < s.singles {
		rows = append(rows, fmt.Sprintf("%s=%d tries them all", RunsVariable, s.singles))
	}
	note := func(plans []plan, why string) {
		if len(plans) > 0 {
			rows = append(rows, fmt.Sprintf("%d not judged, as %s; the first: %s", len(plans), why, quote(plans[0].String())))
		}
	}
	note(s.unreached, "the run never came to its disturbance")
	note(s.cutShort, "a step failed")
	note(s.stuck, "fake time could not pass")
	note(s.flaky, "the run failed only once")
	switch s.strictness {
	case holdsWrites:
		rows = append(rows, "the controller holds a lock while it reads, so the order of reads was left to chance")
	case holdsNothing:
		rows = append(rows, "the controller holds a lock while it writes, so the order of requests was left to chance")
	}
	if chance := s.expect.Chance(); len(chance) > 0 {
		rows = append(rows, "not compared, as undisturbed runs differ there: "+strings.Join(chance, ", "))
	}
	return strings.Join(rows, "\n")
}
