package graph

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph/internal/template"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/lifecycle"
	"github.com/bulkhead/bulkhead/internal/object"
)

const (
	// mostRuns is how many items of one node the ledger is sure to have room for.
	mostRuns = 200
	// longestFailure bounds the words that are kept of a run that failed.
	longestFailure = 200
)

// runKey digests the node's key. It reads nodes that are not ready too: a run that is over stays so.
func (s *step) runKey() (string, template.Rank, error) {
	if secret := s.node.key.Secrets(s.Secrets); secret != nil {
		return "", template.Failed, leakError{"a key", secret.Origin()} // by way of a Go function, or Compile would have seen it
	}
	s.gated = false
	key, _ := s.Render(s.node.key)
	s.gated = true
	rank, err := s.Take()
	if s.node.onDelete { // no run from before this deletion counts, nor one of a parent that this is a copy of
		return object.DigestJSON(key, s.walk.parentMetadata()["uid"]), rank, err
	}
	return object.DigestJSON(key), rank, err
}

// slot is where the ledger has an object's run. It leaves out the parent's namespace, as a template may.
func (s *step) slot(o *unstructured.Unstructured) string {
	if !s.node.isList {
		return ""
	}
	id := identityOf(o)
	if id.namespace == s.walk.parentMetadata()["namespace"] {
		id.namespace = ""
	}
	return id.String()
}

func (w *walk) parentMetadata() map[string]any {
	parent, _ := w.parent.data.(map[string]any)
	return object.Map(parent, "metadata")
}

// recordWhileWaiting notes the runs of a list that end while it cannot be rendered, as their objects may be gone by then.
func (s *step) recordWhileWaiting() {
	key, rank, _ := s.runKey()
	members, err := s.members(false)
	if rank != template.OK || err != nil {
		return
	}
	entry, _ := s.entry() // record meets one that cannot be read
	bySlot := map[string]*unstructured.Unstructured{}
	for slot := range entry.Runs {
		bySlot[slot] = nil
	}
	for _, m := range members {
		if m.Run == key {
			bySlot[s.slot(m.Object)] = m.Object
		}
	}
	var slots []string
	var live []*unstructured.Unstructured
	for slot, o := range bySlot {
		slots, live = append(slots, slot), append(live, o)
	}
	_, _ = s.record(key, slots, live) // the set tries again
}

// recall finishes a node of one object whose run is over. That takes no rendering, and so no ready dependency.
func (s *step) recall() (over bool, state State, err error) {
	key, rank, _ := s.runKey()
	if rank != template.OK || s.node.isList {
		return false, "", nil
	}
	members, err := s.members(false)
	if err != nil {
		return false, "", nil //nolint:nilerr // the run meets it again
	}
	entry, _ := s.entry() // record reports one that cannot be read
	if state, _ := s.awaitEarlierRuns(key, entry, 0); state != Ready {
		return false, "", nil
	}
	var live *unstructured.Unstructured
	var staying []Child
	if i := slices.IndexFunc(members, func(m lifecycle.Member) bool { return m.Run == key }); i >= 0 {
		live = members[i].Object
		staying = []Child{{Object: stubOf(live), SecretPaths: members[i].SecretPaths}}
	}
	runs, err := s.record(key, []string{""}, []*unstructured.Unstructured{live})
	if err != nil {
		state, err = stateOf(rankOf(err), err)
		return true, state, err
	} else if len(runs) == 0 {
		return false, "", nil
	}
	if live != nil {
		if staying[0].Policy, err = s.policyOf(live); err != nil {
			return true, Failed, fmt.Errorf("PolicyFor: %w", err)
		}
	}
	s.walk.set.Direct(s.node.id, lifecycle.WriteMode{Run: key, Ended: []bool{true}})
	if _, err := s.walk.executor.Apply(s.Context, s.node.id, staying); err != nil {
		state, err = stateOf(rankOf(err), err)
		return true, state, err
	}
	state, err = s.conclude([]string{""}, []*unstructured.Unstructured{live}, runs)
	return true, state, err
}

func stubOf(o *unstructured.Unstructured) *unstructured.Unstructured {
	metadata := map[string]any{"name": o.GetName()}
	if o.GetNamespace() != "" {
		metadata["namespace"] = o.GetNamespace()
	}
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": o.GetAPIVersion(), "kind": o.GetKind(), "metadata": metadata}}
}

// runOnce applies the children whose run is not over, once no earlier run is under way.
func (s *step) runOnce(children []Child) (State, error) {
	key, rank, err := s.runKey()
	if rank != template.OK {
		return stateOf(rank, err)
	} else if len(children) > mostRuns {
		return Failed, fmt.Errorf("it has %d items, and the limit with once is %d", len(children), mostRuns)
	}
	s.content = &content{public: key}
	entry, err := s.entry()
	if err != nil {
		return Failed, err
	}
	how, slots, open := lifecycle.WriteMode{Run: key, Ended: make([]bool, len(children))}, make([]string, len(children)), 0
	for i, child := range children {
		slots[i] = s.slot(child.Object)
		_, how.Ended[i] = entry.Runs[slots[i]].Recall(key)
		if !how.Ended[i] {
			open++
		}
	}
	if state, err := s.awaitEarlierRuns(key, entry, open); state != Ready {
		return state, err
	}
	s.walk.set.Direct(s.node.id, how)
	live, applyErr := s.applyAll(children)
	if live == nil {
		return s.stateAfter(applyErr)
	}
	runs, err := s.record(key, slots, s.ofRun(key, live))
	if err != nil {
		return s.stateAfter(err)
	} else if applyErr != nil && len(runs) < len(slots) {
		return s.stateAfter(applyErr)
	}
	return s.conclude(slots, live, runs)
}

// ofRun leaves out the objects that are still another run's, as when their replacement was refused.
func (s *step) ofRun(key string, live []*unstructured.Unstructured) []*unstructured.Unstructured {
	if !s.walk.isReal {
		return live
	}
	members, _ := s.members(false) // with none, nothing is recorded yet
	own := make([]*unstructured.Unstructured, len(live))
	for i, o := range live {
		if o != nil && slices.ContainsFunc(members, func(m lifecycle.Member) bool { return m.Run == key && identityOf(m.Object) == identityOf(o) }) {
			own[i] = o
		}
	}
	return own
}

// awaitEarlierRuns is Ready if no run of another key is under way. Before one starts, it asks the server.
func (s *step) awaitEarlierRuns(key string, entry ledger.Entry, open int) (State, error) {
	for _, confirm := range []bool{false, true} {
		members, err := s.members(confirm)
		if err != nil {
			return s.stateAfter(err)
		}
		started := 0
		for _, m := range members {
			if m.Run == key {
				if !s.isRecorded(entry, m) {
					started++
				}
			} else if state, _ := s.judge(m.Object); state == NotReady && !s.isRecorded(entry, m) && !s.walk.opts.AssumeReady {
				return NotReady, fmt.Errorf("%s is an earlier run, and has not ended; delete it if it never will", identityOf(m.Object))
			}
		}
		if started >= open {
			break
		}
	}
	return Ready, nil
}

func (s *step) isRecorded(entry ledger.Entry, m lifecycle.Member) bool {
	_, over := entry.Runs[s.slot(m.Object)].Recall(m.Run)
	return over
}

// record writes down the runs that have ended, and returns those of the slots that have. An object may be nil.
func (s *step) record(key string, slots []string, live []*unstructured.Unstructured) (map[string]ledger.Run, error) {
	entry, err := s.entry()
	if err != nil {
		return nil, err
	}
	ended, kept := map[string]ledger.Run{}, map[string]ledger.Run{}
	for i, slot := range slots {
		last, known := entry.Runs[slot]
		if known {
			kept[slot] = last
		}
		run, over := last.Recall(key)
		if !over && live[i] != nil {
			state, err := s.judge(live[i])
			run, over = last.Then(ledger.Run{Key: key}), state == Ready || hasGivenUp(err)
			if hasGivenUp(err) {
				text := s.handled.Text(err.Error())
				run.Failure = strings.ToValidUTF8(text[:min(len(text), longestFailure)], "")
			}
		}
		if over && live[i] != nil {
			run.Fields = s.fieldsToKeep(live[i])
		}
		if over {
			ended[slot], kept[slot] = run, run
		}
	}
	return ended, s.store(kept)
}

// store gives up what there is no room for: that a run is over matters more than what came of it.
func (s *step) store(runs map[string]ledger.Run) error {
	save := func(trim func(*ledger.Run)) error {
		for slot, run := range runs {
			trim(&run)
			runs[slot] = run
		}
		return s.amend(func(e *ledger.Entry) { e.Runs = runs })
	}
	err := save(func(*ledger.Run) {})
	if errors.Is(err, ledger.ErrFull) {
		err = save(func(run *ledger.Run) { run.Earlier = nil })
	}
	if errors.Is(err, ledger.ErrFull) {
		s.walk.warn(s.node, "the fields that other nodes read do not fit in the ledger, and go with the object")
		err = save(func(run *ledger.Run) { run.Fields = nil })
	}
	return err
}

func (s *step) keyName() string {
	if x := s.node.key.Expr(); x != nil {
		return template.Quote(x)
	}
	return "its key"
}

// remembered is what is left of a run's object.
func remembered(run ledger.Run) *unstructured.Unstructured {
	left := &unstructured.Unstructured{Object: map[string]any{}}
	maps.Copy(left.Object, run.Fields)
	return left
}

// conclude gives the node its value and its state. The ledger stands in for an object that has gone.
func (s *step) conclude(slots []string, live []*unstructured.Unstructured, runs map[string]ledger.Run) (State, error) {
	objects := slices.Clone(live)
	for i, slot := range slots {
		if run, over := runs[slot]; over && objects[i] == nil {
			objects[i] = remembered(run)
		}
	}
	s.observe(objects)
	for _, slot := range slots {
		if failure := runs[slot].Failure; failure != "" {
			return Failed, fmt.Errorf("%s; it stays failed until %s changes", failure, s.keyName())
		}
	}
	for i, slot := range slots {
		if _, over := runs[slot]; !over && objects[i] == nil {
			return NotReady, errNoObject
		} else if !over {
			if state, err := s.judge(objects[i]); state != Ready {
				return state, err
			}
			return NotReady, errors.New("its run is not recorded yet")
		}
	}
	s.own().note = "it has run for this key"
	return Ready, nil
}
