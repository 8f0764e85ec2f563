package applyset

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// concurrency is how many of one node's objects are in flight at once.
const concurrency = 16

// PassOptions configure one pass or teardown.
type PassOptions struct {
	// DryRun only reads, and reports what would be done. It cannot foresee a refusal.
	DryRun bool
	// AllowEmpty lets a pass that wants no object prune every member.
	AllowEmpty bool
	// Cluster is where the children and references are. The default is [Applier.Cluster].
	Cluster *Cluster
	// Epoch gives all that has failed a fresh try when it changes, as a new graph should.
	Epoch int64

	// Nodes are for a teardown, which needs them only to run OnDelete nodes and to delete external resources.
	Nodes []Node
	// PreDelete is called by a teardown until the OnDelete nodes are through. It walks the graph with the executor.
	PreDelete func(ctx context.Context, executor contract.Executor)
}

// Pass brings a set in line with its nodes. Walk a graph with it as the executor, or
// Apply each node that can be rendered, from any goroutine. Then call Finish.
type Pass struct {
	*driver
	references *references
	allowEmpty bool
	// unrecorded says that the parent came with no inventory: it is new, or has lost it.
	unrecorded bool
	// earlier has what was done before this round.
	earlier Result

	// repairable is the memory's, as of the first node that waits.
	repairable func() map[string][]decide.Key
	// opening guards hasLedger. It is no mutex, since it is held across a request.
	opening   chan struct{}
	hasLedger bool

	mu sync.Mutex
	// basis has the objects that children are rendered from, with nil for those that were absent.
	basis map[Ref]*unstructured.Unstructured
	// patched has the effects that have put a Secret's value on an object.
	patched map[Ref][]ledger.Effect
	// extra is what no object's result accounts for.
	extra report
}

// Begin starts a pass over the given nodes, which are all that the parent has.
func (p *Parent) Begin(ctx context.Context, nodes []Node, opts PassOptions) (*Pass, error) {
	opts.Nodes = nodes
	p.applier.deletions.forget(p.set.ID) // it may have been made again under that name
	return p.begin(ctx, opts, false)
}

func (p *Parent) begin(ctx context.Context, opts PassOptions, preDelete bool) (*Pass, error) {
	pass, err := p.newPass(opts)
	if err != nil {
		return nil, err
	}
	b := pass.parent
	err = b.snapshot().inventoryErr
	if err == nil && pass.reader.cache == nil {
		err = b.refreshIfAny(ctx)
	}
	b.preDelete = preDelete
	if err == nil {
		_, err = pass.checkCluster(ctx) // before a predecessor's children are looked for
	}
	if err == nil {
		err = pass.inherit(ctx)
	}
	if err != nil {
		return nil, errorAbout(p.set.Parent, err)
	}
	if !b.check(b.mayGetChildren) {
		return nil, &Error{Ref: p.set.Parent, Reason: Terminating, Err: errors.New("it is being deleted, which calls for a teardown")}
	}
	pass.describeSet()
	if preDelete || pass.usesState() {
		pass.needLedger(ctx)
	}
	pass.notePatchedSecrets()
	pass.unrecorded = !p.set.HasInventory(b.Current())
	if err := pass.enterCluster(ctx); err != nil {
		return nil, errorAbout(p.set.Parent, err)
	}
	if pass.unrecorded {
		b.noteSearch(ctx)
	}
	pass.reader.distrustsCache = pass.memory.read().cacheMissedMember || pass.hasMoved()
	return pass, nil
}

// needLedger reads the state object, the first time that it is called.
func (p *Pass) needLedger(ctx context.Context) {
	p.opening <- struct{}{}
	defer func() { <-p.opening }()
	switch {
	case p.hasLedger:
	case p.parent.preDelete:
		p.openLedgerOfDeleted(ctx)
	default:
		p.parent.openLedger(ctx, p.reader.cache, p.dryRun && p.nodes.arePlain())
	}
	p.hasLedger = true
}

// usesState reports whether the parent has a teardown to come, or a node with something to remember.
func (p *Pass) usesState() bool {
	return p.applier.opts.Finalizer || p.set.IsRemote || !p.nodes.arePlain()
}

func (p *Parent) newPass(opts PassOptions) (*Pass, error) {
	nodes, err := newNodeTable(opts.Nodes)
	if err != nil {
		return nil, err
	}
	cluster := cmp.Or(opts.Cluster, p.applier.cluster)
	if opts.DryRun || p.isDry {
		p = p.forDryRun()
	} else if cluster.cache != nil && p.given.GetResourceVersion() == "" {
		return nil, errorOf(decide.Terminal(p.set.Parent, errors.New("the parent has no resourceVersion: pass it as the server returned it")))
	}
	d := &driver{applier: p.applier, cluster: cluster, parent: newBookkeeper(p), memory: p.memory, nodes: nodes, dryRun: p.isDry}
	d.parent.declared = nodes.childKinds()
	d.set = decide.Set{Set: p.set, Epoch: opts.Epoch, IsRemote: cluster.remote != nil}
	if d.set.IsRemote && cluster.client != nil {
		p.memory.edit(func(n *notes) { n.remoteBreaker = cluster.breaker })
	}
	d.reader = newReader(cluster, p)
	d.underWay = p.memory.inFlight.collect()
	d.removed = map[types.UID]bool{}
	pass := &Pass{driver: d, allowEmpty: opts.AllowEmpty, repairable: sync.OnceValue(p.memory.repairable)}
	pass.opening = make(chan struct{}, 1)
	pass.references = &references{pass: pass}
	return pass, nil
}

// describeSet fills in what members take from the parent.
func (p *Pass) describeSet() {
	live := p.parent.Current()
	source := p.parent.basis.content
	if source.GetResourceVersion() == "" && source.GetGeneration() == 0 { // it only names the set
		source = live
	}
	set := &p.set
	set.ParentAPIVersion = source.GetAPIVersion()
	set.ParentUID = live.GetUID()
	set.ParentInput = decide.Input(source)
	set.OwnerReferences = p.applier.opts.OwnerReferences
	set.HasOnDelete = slices.ContainsFunc(p.nodes.all, func(n *node) bool { return n.OnDelete })
	set.Labels = map[string]any{marks.PartOf: set.ID, marks.Manager: set.Manager}
	inherited := labels.Set{}
	for _, key := range p.applier.opts.InheritLabels {
		set.Labels[key] = object.Map(source.Object, "metadata", "labels")[key]
		if value, ok := set.Labels[key].(string); ok {
			inherited[key] = value
		}
	}
	p.inherited = inherited.String()
}

// hasMoved reports whether members may carry other inherited labels, which hides them from a cache that selects by those.
func (p *Pass) hasMoved() bool {
	inventory := p.parent.snapshot().inventory
	return len(inventory.Depths) > 0 && inventory.Inherited != p.inherited
}

// Parent returns the newest version of the parent that the pass has seen, for
// a write that follows Finish. It must not be changed.
func (p *Pass) Parent() *unstructured.Unstructured { return p.parent.Current() }

func (p *Pass) wakeFor(wake retry.Wake) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.extra.wakeFor(wake)
}

// hasCome reports whether a time has come, and else asks for a pass then.
func (p *Pass) hasCome(t time.Time) bool {
	const farthest = 1000 * time.Hour // a longer wait is taken in steps, so that no sum overflows
	wait := min(time.Until(t), farthest)
	if wait > 0 {
		p.wakeFor(retry.At(time.Now().Add(wait)))
	}
	return wait <= 0
}

// worded returns the error of a request about ref as an *Error, and sees to the next pass.
func (p *Pass) worded(ref Ref, err error) error {
	if _, isWorded := errors.AsType[*Error](err); isWorded || err == nil {
		return err
	}
	f := sorted(ref, err)
	p.wakeFor(f.Wake())
	return errorOf(f)
}

// conclude makes a result of a report.
func (p *Pass) conclude(r *report) *Result {
	p.awaitUnpatches(r)
	r.include(p.earlier)
	r.include(p.memory.inFlight.takeAnswers())
	r.Polled = p.references.conclude()
	unlock := p.parent.lock()
	if p.parent.book.isPolled {
		r.Polled = append(r.Polled, stored.StateKind.GroupKind())
	}
	r.Warnings = append(r.Warnings, p.parent.book.losses...)
	unlock()
	p.memory.shrink()
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Warnings = slices.Compact(slices.Sorted(slices.Values(append(r.Warnings, p.extra.Warnings...))))
	wake := r.wake.And(p.extra.wake).And(retry.At(p.nextProbe()))
	if p.dryRun {
		wake = asFailure(wake)
	}
	r.RetryAfter = p.parent.schedule.add(wake, false)
	return &r.Result
}

// each calls do with 0 to count-1, several at a time.
func each(count int, do func(int)) {
	if count == 1 {
		do(0)
		return
	}
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i := range count {
		group.Go(func() error { do(i); return nil })
	}
	_ = group.Wait() // nothing above returns an error
}
