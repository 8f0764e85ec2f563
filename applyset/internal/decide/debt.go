package decide

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// A Debt is one in the ledger, with its node. When it is no longer wanted it
// stands among the members, so that the same holds and the same order apply.
type Debt struct {
	Node string
	ledger.Debt
}

const (
	externalKind = "External"
	fieldsOfKind = "fields of "
)

// Subject is what results call the debt.
func (d Debt) Subject() object.Ref {
	if d.IsExternal() {
		return object.Ref{Group: d.Node, Kind: externalKind, Name: d.Name}
	}
	return d.Ref()
}

// Key tells the debt from every object, and from another node's fields on the same one.
func (d Debt) Key() object.Ref {
	key := d.Subject()
	if !d.IsExternal() {
		key.Kind, key.Name = fieldsOfKind+key.Kind, key.Name+" (node "+d.Node+")"
	}
	return key
}

// IsDebt reports whether ref is a debt's Key. A node's id has no dot, and the group of a custom kind has.
func IsDebt(ref object.Ref) bool {
	return strings.HasPrefix(ref.Kind, fieldsOfKind) || ref.Kind == externalKind && !strings.Contains(ref.Group, ".")
}

// Debts returns all that a ledger has, as members.
func Debts(l ledger.Ledger) (members []Member) {
	for _, id := range l.IDs() {
		entry := l.Nodes[id]
		for _, owed := range entry.Debts {
			debt := &Debt{id, owed}
			tag := stored.Tag{Node: id, Order: entry.Order, DependsOn: entry.DependsOn, Keep: owed.Keep}
			members = append(members, Member{Ref: debt.Key(), Object: &unstructured.Unstructured{}, Tag: tag, Debt: debt})
		}
	}
	return members
}

func newSettlement(debt Debt, release bool) Task {
	t := Task{Ref: debt.Subject(), Debt: &debt, stage: disposing, Verdict: Verdict{Action: Deleted, Cause: Unwanted}}
	switch {
	case release:
		t.stage, t.Gone, t.Verdict.Action = done, true, Released
	case !debt.IsExternal():
		t = NewUnpatch(debt, nil)
		t.stage = reading
	}
	return t
}

func (t *Task) dispose(set *Set, now time.Time) Step {
	if t.isCoolingDown(set, now) {
		return Step{Op: Done}
	}
	return Step{Op: Dispose}
}

func (t *Task) observeDisposal(set *Set, err error, now time.Time) {
	if err != nil {
		t.failWithCooldown(set, &Failure{t.Ref, Unavailable, UntilCooledDown, err}, retry.UserCode, now)
		return
	}
	t.stage, t.Gone, t.Memo = done, true, Memo{}
}
