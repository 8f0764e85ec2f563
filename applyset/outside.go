package applyset

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/lifecycle"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// patch is Apply for a node that puts fields on others' objects. Each is in the ledger before it is written.
func (p *Pass) patch(ctx context.Context, n *node, children []Child) ([]*unstructured.Unstructured, error) {
	l, err := p.ledger()
	if err != nil {
		return nil, err
	}
	entry, writes := l.Nodes[n.ID], make([]write, len(children))
	eachWrite(writes, func(i int, w *write) error { return p.preparePatch(ctx, n, children[i], entry, w) })
	var wanted ledger.Entry
	for i := range writes {
		switch w := &writes[i]; {
		case w.task.Debt == nil:
		case wanted.Find(w.task.Debt.Debt) >= 0:
			w.fail(decide.Mistaken(w.task.Ref, errors.New("it is patched twice")))
		case w.task.Live != nil || entry.Find(w.task.Debt.Debt) >= 0:
			wanted.Debts = append(wanted.Debts, w.task.Debt.Debt)
		}
	}
	err = hosted{p}.Amend(ctx, func(l *ledger.Ledger) { n.owe(l, wanted.Debts...) })
	if err != nil {
		return nil, err
	}
	if n.mode.Rolling != nil {
		writes = append(writes, p.unpatches(ctx, n, entry, wanted)...)
	}
	p.decideSteps(ctx, writes)
	p.carryOutAll(ctx, n, writes)
	p.noteUnpatched(n, writes[:len(children)])
	return p.end(n, writes, len(children))
}

// noteUnpatched names the targets that a node has not got to, so that the fields which it had
// under a former id stay on. That cannot go for a conflict, which those very fields may cause.
func (p *Pass) noteUnpatched(n *node, writes []write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range writes {
		if v := w.task.Verdict; v.Action == decide.Held || v.Failure != nil && v.Failure.Reason != decide.NotOwned {
			n.Names = append(n.Names, w.task.Ref)
		}
	}
}

func (p *Pass) preparePatch(ctx context.Context, n *node, child Child, entry ledger.Entry, w *write) error {
	content, mapping, err := p.identify(ctx, child, &w.task.Ref)
	if err != nil {
		return err
	}
	ref := w.task.Ref
	debt := ledger.Debt{APIVersion: content.GetAPIVersion(), Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name, Keep: child.Policy.Keep}
	i := entry.Find(debt)
	debt.Secret = len(child.SecretPaths) > 0 && !redact.IsSecret(content.Object) || i >= 0 && entry.Debts[i].Secret
	live, err := p.target(ctx, decide.Debt{Node: n.ID, Debt: debt})
	if err != nil {
		return err
	}
	w.view = &view{scope: ref.Scope(), mapping: mapping}
	w.task = decide.NewPatch(decide.Child{Ref: ref, Content: content.Object, SecretPaths: child.SecretPaths}, decide.Debt{Node: n.ID, Debt: debt}, live)
	w.task.Memo = p.memory.memo(w.task.Key())
	return nil
}

// target returns the object that a debt is about, with our own last write.
func (p *Pass) target(ctx context.Context, debt decide.Debt) (*unstructured.Unstructured, error) {
	live, err := p.hooks.Read(ctx, debt.GroupVersionKind(), debt.Namespace, debt.Name)
	if err != nil {
		f := decide.Classify(debt.Ref(), err)
		f.Until = decide.UntilWatched
		return nil, f
	}
	return p.memory.newest(debt.Key(), live), nil
}

// unpatches are the writes that take a rolling node's fields off, last first. They
// stand among the wanted ones, since a target may be unready for a while afterwards.
func (p *Pass) unpatches(ctx context.Context, n *node, entry, wanted ledger.Entry) []write {
	former := slices.DeleteFunc(slices.Clone(entry.Debts), func(d ledger.Debt) bool { return d.Keep || d.IsExternal() || wanted.Find(d) >= 0 })
	slices.Reverse(former)
	writes := make([]write, len(former))
	eachWrite(writes, func(i int, w *write) error {
		debt := decide.Debt{Node: n.ID, Debt: former[i]}
		w.task, w.view = p.locateDebt(ctx, decide.NewUnpatch(debt, nil))
		if w.view == nil {
			return nil
		}
		live, err := p.target(ctx, debt)
		w.task = w.task.Anew(live)
		w.task.Memo = p.memory.memo(debt.Key())
		return err
	})
	return writes
}

// locateDebt gives the task of settling a debt its address, or ends it and gives none.
func (p *Pass) locateDebt(ctx context.Context, t decide.Task) (decide.Task, *view) {
	if t.Debt.IsExternal() || t.Gone {
		return t, &view{}
	}
	kind := t.Debt.GroupVersionKind()
	mapping, err := p.applier.opts.Mapper.Lookup(ctx, kind)
	if meta.IsNoMatchError(err) {
		mapping, err = p.applier.opts.Mapper.Lookup(ctx, kind.GroupKind().WithVersion(""))
	}
	switch {
	case meta.IsNoMatchError(err): // the object went with its kind
		return t.Settled(), nil
	case err != nil:
		return t.Fail(decide.Classify(t.Ref, err)), nil
	}
	return t.InVersion(mapping.GroupVersionKind.GroupVersion().String()), &view{scope: t.Ref.Scope(), mapping: mapping}
}

// keepThing is Apply for an external node, which has made its own call.
func (p *Pass) keepThing(n *node, thing *lifecycle.Thing) ([]*unstructured.Unstructured, error) {
	if thing == nil {
		return p.end(n, nil, 0)
	}
	debt := decide.Debt{Node: n.ID, Debt: ledger.Debt{Name: thing.Name}}
	t := decide.Task{Ref: debt.Subject(), Debt: &debt, Verdict: decide.Verdict{Action: decide.Unchanged}}
	if thing.New {
		t.Verdict.Action, t.Verdict.Cause = decide.Created, decide.New
	} else if thing.Called {
		t.Verdict.Action, t.Verdict.Cause = decide.Updated, decide.Changed
	}
	return p.end(n, []write{{task: t}}, 0)
}

// wantedDebts returns the node of each debt that one still stands by.
func (p *Pass) wantedDebts() map[object.Ref]string {
	wanted := map[object.Ref]string{}
	for _, n := range p.nodes {
		for _, w := range n.outside {
			if w.task.Debt != nil && (!w.task.Gone || w.lingers) {
				wanted[w.task.Key()] = n.ID
			}
		}
	}
	return wanted
}
