package decide_test

import (
	"errors"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/object"
)

func TestADebtIsNoObjectAndNoOtherDebt(t *testing.T) {
	bucket := ledger.Debt{Name: "x"}
	seen := map[object.Ref]bool{}
	for _, debt := range []decide.Debt{fieldsOnSecret, {Node: "b", Debt: fieldsOnSecret.Debt}, {Node: "a", Debt: bucket}, {Node: "b", Debt: bucket}} {
		if key := debt.Key(); seen[key] || !decide.IsDebt(key) {
			t.Errorf("%+v has the key %s", debt, key)
		}
		seen[debt.Key()] = true
	}
	for _, ref := range []object.Ref{fieldsOnSecret.Subject(), {Group: "example.com", Kind: "External", Name: "x"}} {
		if decide.IsDebt(ref) {
			t.Errorf("%s passes for a debt", ref)
		}
	}
}

func settlement(debt ledger.Debt, orphan bool) decide.Task {
	members := decide.Debts(ledger.Ledger{Nodes: map[string]ledger.Entry{"a": {Debts: []ledger.Debt{debt}}}})
	return decide.Removals(newSet(), decide.Situation{Members: members, Teardown: true, Orphan: orphan}).Tasks[0]
}

func TestSettlements(t *testing.T) {
	fields, keptFields := fieldsOnSecret.Debt, fieldsOnSecret.Debt
	keptFields.Keep = true
	for _, c := range []struct {
		why    string
		debt   ledger.Debt
		orphan bool
		want   string
	}{
		{"a thing", ledger.Debt{Name: "x"}, false, "dispose => deleted unwanted"},
		{"a kept thing", ledger.Debt{Name: "x", Keep: true}, false, "=> released unwanted"},
		{"an orphan's thing", ledger.Debt{Name: "x"}, true, "=> released unwanted"},
		{"fields", fields, false, "get share => updated unwanted the fields of node a come off"},
		{"kept fields", keptFields, false, "=> released unwanted"},
		{"an orphan's fields", fields, true, "=> released unwanted"},
	} {
		s := &stand{t: t, now: start}
		s.apply("helm", s.secret(`immutable: false`))
		s.patches(`type: a`)
		if task, got := run(settlement(c.debt, c.orphan), start, s.predict); got != c.want || !task.Gone {
			t.Errorf("%s:\nhave %s, %t\nwant %s", c.why, got, task.Gone, c.want)
		}
	}
}

func TestAThingThatCannotBeDeletedIsStillOwed(t *testing.T) {
	var memo decide.Memo
	for _, c := range []struct {
		after time.Duration
		err   error
		want  string
	}{
		{0, errors.New("not empty"), "dispose => failed Unavailable not empty"},
		{0, nil, "=> failed Unavailable not empty"},
		{time.Hour, nil, "dispose => deleted unwanted"},
	} {
		task := settlement(ledger.Debt{Name: "x"}, false)
		task.Memo = memo
		task, got := run(task, start.Add(c.after), func(decide.Step) decide.Answer { return decide.Answer{Err: c.err} })
		if memo = task.Memo; got != c.want || task.Gone != (c.after > 0) {
			t.Errorf("after %v:\nhave %s, %t\nwant %s", c.after, got, task.Gone, c.want)
		}
	}
}
