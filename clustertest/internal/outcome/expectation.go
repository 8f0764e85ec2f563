package outcome

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Expectation is what every run of a story must come to. It is immutable.
type Expectation struct {
	steps []expected
	// Of the kinds that get random names, only some objects have a name that can be relied on.
	randomlyNamed map[schema.GroupKind]bool
	reliable      map[ID]bool
}

type expected struct {
	state     State
	deletions map[ID]int // how many are allowed
	excuses   []excuse
}

// excuse covers the differences at or below a path.
type excuse struct {
	id        ID
	path      string // "" is the whole object
	valueOnly bool   // the field must still be there
}

func (x excuse) covers(d Difference) bool {
	return d.ID == x.id && within(d.Path, x.path) && (!x.valueOnly || d.Want != "" && d.Got != "")
}

func (x expected) excused(d Difference) bool {
	return slices.ContainsFunc(x.excuses, func(e excuse) bool { return e.covers(d) })
}

// Learn takes two undisturbed runs that had different uids, generated names and
// clocks. Whatever differs between them is chance, and is not compared.
func Learn(first, second []Checkpoint) *Expectation {
	e := &Expectation{randomlyNamed: map[schema.GroupKind]bool{}, reliable: map[ID]bool{}}
	for step := range first {
		for id := range union(first[step].State, second[step].State) {
			if first[step].State[id] != nil && second[step].State[id] != nil {
				e.reliable[id] = true
			} else {
				e.randomlyNamed[id.Kind] = true
			}
		}
	}
	for step := range first {
		x := expected{state: e.rename(first[step].State), deletions: e.count(first[step].Deleted)}
		other := e.rename(second[step].State)
		for _, d := range Compare(x.state, other) {
			chance := excuse{d.ID, d.Path, d.Path != "" && d.Want != "" && d.Got != ""}
			if !chance.valueOnly {
				chance.path = sharedAncestor(d.Path, pooled(x.state[d.ID]), pooled(other[d.ID])) // its keys are random
			}
			x.excuses = append(x.excuses, chance)
		}
		e.steps = append(e.steps, x)
	}
	return e
}

// Hurried is the expectation for runs in which a step comes early, given the run
// in which it came earliest. What differs there depends on how far the controller
// had got, such as the last image that was ready, and is not compared.
func (e *Expectation) Hurried(early int, earliest []Checkpoint) *Expectation {
	hurried := *e
	hurried.steps = slices.Clone(e.steps)
	for step := early; step < len(e.steps); step++ {
		x := &hurried.steps[step]
		x.excuses, x.deletions = slices.Clone(x.excuses), maps.Clone(x.deletions)
		for _, d := range e.Differences(step, earliest[step].State) {
			x.excuses = append(x.excuses, excuse{id: d.ID, path: d.Path})
		}
		if step == early {
			for id, n := range e.steps[step-1].deletions {
				x.deletions[id] += n
			}
		}
		for id, n := range e.count(earliest[step].Deleted) {
			x.deletions[id] = max(x.deletions[id], n)
		}
	}
	return &hurried
}

func (e *Expectation) name(id ID) ID {
	if e.randomlyNamed[id.Kind] && !e.reliable[id] {
		id.Name = "*"
	}
	return id
}

func (e *Expectation) rename(state State) State {
	renamed := State{}
	for id, objects := range state {
		renamed[e.name(id)] = append(renamed[e.name(id)], objects...)
	}
	return renamed
}

// count leaves out new objects with generated names: deleting a duplicate is the way to mend it.
func (e *Expectation) count(deletions []Deletion) map[ID]int {
	counts := map[ID]int{}
	for _, d := range deletions {
		if d.Old || !e.name(d.ID).generated() {
			counts[e.name(d.ID)]++
		}
	}
	return counts
}

// Differences returns how a state is not the one expected after a step.
func (e *Expectation) Differences(step int, state State) []Difference {
	return slices.DeleteFunc(Compare(e.steps[step].state, e.rename(state)), e.steps[step].excused)
}

// Lost returns the objects that should have lasted through a step, and were deleted.
func (e *Expectation) Lost(step int, deletions []Deletion) (lost []ID) {
	x := e.steps[step]
	for id, n := range e.count(deletions) {
		if n > x.deletions[id] && x.state[id] != nil && !x.excused(Difference{ID: id}) {
			lost = append(lost, id)
		}
	}
	slices.SortFunc(lost, ID.compare)
	return lost
}

// Observed reports whether an object's status should be of its current generation after a step.
func (e *Expectation) Observed(step int, id ID) bool {
	objects := e.steps[step].state[e.name(id)]
	return len(objects) > 0 && !slices.ContainsFunc(objects, func(f Fields) bool { return f["status.observedGeneration"] != current })
}

// Chance lists what is not compared.
func (e *Expectation) Chance() (places []string) {
	for _, x := range e.steps {
		for _, chance := range x.excuses {
			places = append(places, strings.TrimSpace(chance.id.String()+" "+chance.path))
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}
