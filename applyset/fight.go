package applyset

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead/bulkhead/diff"
)

// A fight is this many repairs of one path, each undone within the gap.
const (
	fightRounds = 5
	fightGap    = 10 * time.Second
)

// A fight tracks the repairs of an object, which slow down if they never last.
type fight struct {
	paths  []string
	report string
	rounds int
	last   time.Time
}

// after returns the fight that the given drift continues or starts.
func (f *fight) after(drift []diff.Change, otherManagers []string) *fight {
	var paths, rivals []string
	for _, change := range drift {
		paths, rivals = append(paths, change.Path), append(rivals, change.Managers...)
	}
	if f == nil || f.isOver() || !slices.ContainsFunc(paths, func(path string) bool { return slices.Contains(f.paths, path) }) {
		f = &fight{}
	}
	if len(rivals) == 0 {
		rivals = otherManagers // removing a field leaves no trace in managedFields
	}
	slices.Sort(rivals)
	rival := strings.Join(slices.Compact(rivals), " or ")
	if rival == "" {
		rival = "another writer"
	}
	f.paths, f.report = paths, fmt.Sprintf("%s keeps reverting %s, so repairs are slowed", rival, strings.Join(paths, ", "))
	return f
}

func (f *fight) repaired() { f.rounds, f.last = f.rounds+1, time.Now() }

// restsUntil is when the next repair is allowed: after 2 s, doubling up to about 4 minutes.
func (f *fight) restsUntil() time.Time {
	if f.rounds < fightRounds {
		return f.last
	}
	return f.last.Add(2 * time.Second << min(f.rounds-fightRounds, 7))
}

func (f *fight) isResting() bool { return time.Now().Before(f.restsUntil()) }

func (f *fight) isOver() bool { return time.Since(f.restsUntil()) > fightGap }

func (f *fight) isOn() bool { return f != nil && f.rounds >= fightRounds && !f.isOver() }

// nextLook is the wait until a held repair is due, or else until the report can be withdrawn.
func (f *fight) nextLook(held bool) time.Duration {
	if held {
		return until(f.restsUntil())
	}
	return until(f.restsUntil().Add(fightGap))
}
