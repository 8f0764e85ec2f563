package explore

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest/internal/outcome"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// journal is what happened in a run.
type journal struct {
	unfired plan
	fired   plan
	step    int
	counts  map[point]int // by a point with no nth

	openings  []opening
	recovery  int         // the first opening after the last disturbance
	busy      []time.Time // when something changed, or was disturbed
	requests  int
	lines     []line
	secrets   redact.Values
	resources map[schema.GroupKind]schema.GroupResource

	checkpoints []outcome.Checkpoint
	failure     *failure
	aborted     error
}

// opening is a point, and the ways to disturb it.
type opening struct {
	point
	mishaps []mishap
	at      time.Time
}

func newJournal(p plan) journal {
	return journal{unfired: slices.Clone(p), counts: map[point]int{}, resources: map[schema.GroupKind]schema.GroupResource{}}
}

// reach notes a point, and returns the mishaps that are planned for it.
func (j *journal) reach(what string, possible ...mishap) (planned []mishap) {
	p := point{step: j.step, what: what}
	j.counts[p]++
	p.nth = j.counts[p]
	j.openings = append(j.openings, opening{p, possible, time.Now()})
	for _, m := range possible {
		if slices.Contains(j.unfired, disturbance{m, p}) {
			planned = append(planned, m)
			j.fire(disturbance{m, p})
		}
	}
	return planned
}

func (j *journal) fire(d disturbance) {
	j.unfired = slices.DeleteFunc(j.unfired, func(other disturbance) bool { return other == d })
	j.fired, j.recovery = append(j.fired, d), len(j.openings)
	if d.mishap != stale && d.mishap != crashAfter { // they are told when they strike
		j.tell(d.mishap, d.what)
	}
}

func (j *journal) tell(m mishap, what string) {
	j.lines = append(j.lines, line{role: disturbanceLine, step: j.step, text: m.tell(what)})
}

// options returns the ways to disturb a run, from one of its openings on. It
// leaves out what a controller asks while it is idle, which is the same each time.
func (j *journal) options(from int) (options plan) {
	for _, o := range j.openings[from:] {
		next, _ := slices.BinarySearchFunc(j.busy, o.at.Add(-time.Second), time.Time.Compare)
		if next == len(j.busy) || j.busy[next].Sub(o.at) > time.Second {
			continue
		}
		for _, m := range o.mishaps {
			options = append(options, disturbance{m, o.point})
		}
	}
	return options
}
