package applyset

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/internal/kube"
)

// concurrency is how many of one node's objects are in flight at once.
const concurrency = 16

// PassOptions configure one pass or teardown.
type PassOptions struct {
	// DryRun only reads, and reports what would be done. It cannot foresee a refusal.
	DryRun bool
	// NoCache reads from the server.
	NoCache bool
	// AllowEmpty lets a pass that wants no object prune every member.
	AllowEmpty bool
}

// Pass brings a set in line with its nodes: Apply each node that can be
// rendered, from any goroutine, and then Finish.
type Pass struct {
	applier *Applier
	opts    *Options
	client  *kube.Client
	mode    PassOptions
	cache   Cache // nil if there is none to use
	fresh   bool  // the cache may lack members, so it only tells which kinds are broken
	memory  *memory

	ref       Ref
	id        string
	given     *unstructured.Unstructured // the parent that the children were made for
	parentUID types.UID
	nodes     []*node
	byID      map[string]*node

	turn      chan struct{} // held to use the next four while nodes run
	parent    *unstructured.Unstructured
	confirmed bool // the server has shown the parent during this pass
	record    record
	recordErr error
	untouched sync.Map // scopes that this pass recorded, and certainly wrote nothing in

	mu        sync.Mutex
	views     map[scope][]*view
	claims    map[Ref]*job
	contested []contest
	result    Result
}

// Begin starts a pass over the given nodes, which are all that the parent has.
func (a *Applier) Begin(ctx context.Context, parent runtime.Object, nodes []Node, opts PassOptions) (*Pass, error) {
	p, err := a.open(parent, opts)
	if err != nil {
		return nil, err
	}
	if err := p.addNodes(nodes); err != nil {
		return nil, err
	}
	if p.cache == nil {
		err := p.reread(ctx)
		if imagined := opts.DryRun && kube.IsObjectMissing(err); err != nil && !imagined {
			return nil, classify(p.ref, err)
		}
		if p.given.GetGeneration() == 0 {
			p.given = p.parent // it only anchors the set, so the caller's copy may be of any age
		}
	}
	if p.parent.GetDeletionTimestamp() != nil {
		return nil, &Error{Ref: p.ref, Reason: Terminating, Err: errors.New("it is being deleted, which calls for a teardown")}
	}
	p.parentUID, p.fresh = p.parent.GetUID(), p.memory.distrust || p.moved()
	return p, nil
}

func (a *Applier) open(parent runtime.Object, opts PassOptions) (*Pass, error) {
	given, err := kube.Unstructured(parent, a.opts.Scheme)
	if err != nil {
		return nil, fmt.Errorf("parent: %w", err)
	}
	p := &Pass{
		applier: a, opts: &a.opts, client: a.client, mode: opts,
		ref: RefOf(given), id: ID(RefOf(given)), given: given, parent: given,
		turn: make(chan struct{}, 1), byID: map[string]*node{}, views: map[scope][]*view{}, claims: map[Ref]*job{},
	}
	if err := kube.CheckName(p.ref.Namespace, p.ref.Name); err != nil {
		return nil, invalid(p.ref, err)
	}
	if !opts.NoCache {
		p.cache = a.opts.Cache
	}
	if p.cache != nil && !opts.DryRun && given.GetResourceVersion() == "" {
		return nil, invalid(p.ref, errors.New("the parent has no resourceVersion: pass it as the server returned it"))
	}
	if opts.DryRun {
		p.memory = newMemory(given.GetUID())
	} else {
		p.memory = a.memoryOf(p.id, given)
	}
	if p.memory.parent.IsNewerThan(given) {
		p.parent = p.memory.parent.Unpack()
	} else {
		p.memory.parent = nil
	}
	p.record, err = readRecord(p.parent, a.opts.Name)
	return p, err
}

// Parent returns the newest version of the parent that the pass has seen, for
// a write that follows Finish. It must not be changed.
func (p *Pass) Parent() *unstructured.Unstructured { return p.parent }

// Apply makes children the complete set of one node's; with none, the node
// wants nothing. One child's failure stops no other.
//
// It returns the live objects in the same order, with nil where there is none;
// they must not be changed. The error is the gravest *Error, and Finish has them all.
func (p *Pass) Apply(ctx context.Context, nodeID string, children []Child) ([]*unstructured.Unstructured, error) {
	n, err := p.start(nodeID)
	if err != nil {
		return nil, err
	}
	jobs := make([]*job, len(children))
	for i, child := range children {
		jobs[i] = &job{node: n, policy: child.Policy, action: Unchanged}
	}
	p.eachJob(jobs, func(i int, j *job) error { return p.prepare(ctx, j, children[i]) })
	for _, j := range jobs {
		p.claim(j)
	}
	p.eachJob(jobs, func(_ int, j *job) error { return p.decide(ctx, j) })

	var scopes []scope
	for _, j := range jobs {
		if j.err == nil && j.action.IsWrite() {
			scopes = append(scopes, j.ref.scope())
		}
	}
	if len(scopes) > 0 && !p.mode.DryRun {
		recordErr := p.cover(ctx, scopes, n.order)
		p.eachJob(jobs, func(_ int, j *job) error { return p.write(ctx, j, recordErr) })
	}
	return p.conclude(n, jobs)
}

func (p *Pass) start(id string) (*node, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.byID[id]
	if n == nil || n.started {
		return nil, fmt.Errorf("node %q: a pass applies each node given to Begin at most once", id)
	}
	n.started = true
	return n, nil
}

// eachJob runs a step of every job that has not failed.
func (p *Pass) eachJob(jobs []*job, step func(int, *job) error) {
	each(len(jobs), func(i int) {
		if j := jobs[i]; j.err == nil {
			j.fail(guarded(func() error { return step(i, j) }))
		}
	})
}

func (p *Pass) conclude(n *node, jobs []*job) ([]*unstructured.Unstructured, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	live := make([]*unstructured.Unstructured, len(jobs))
	var gravest *Error
	failures := 0
	n.rendered = true
	for i, j := range jobs {
		live[i] = j.observed(p.mode.DryRun)
		n.rendered = n.rendered && j.view != nil
		n.results = append(n.results, j.result())
		p.schedule(j)
		if j.err != nil {
			if failures++; gravest == nil || gravest.Reason == Terminating || gravest.Reason == NotServed && j.err.Reason != Terminating {
				gravest = j.err
			}
		}
	}
	n.applied = failures == 0
	switch failures {
	case 0:
		return live, nil
	case 1:
		return live, gravest
	}
	return live, fmt.Errorf("%w (and %d more)", gravest, failures-1)
}

// schedule notes when a job needs another pass.
func (p *Pass) schedule(j *job) {
	if j.err != nil && j.err.Retryable {
		if j.claimed && j.memo.retryAfter() > 0 {
			p.result.retryIn(j.memo.retryAfter())
		} else {
			p.setback()
		}
	}
	if j.claimed && j.memo.fight.isOn() {
		p.result.Warnings = append(p.result.Warnings, j.ref.String()+": "+j.memo.fight.report)
		p.result.retryIn(j.memo.fight.nextLook(j.action == Held))
	}
}

// setback asks for a retry, later with each pass in a row that needs one.
func (p *Pass) setback() { p.result.retryIn(kube.Backoff(p.memory.setbacks + 1)) }

// close counts setbacks and hands over the result.
func (p *Pass) close() *Result {
	if p.memory.setbacks++; p.result.RetryAfter == 0 {
		p.memory.setbacks = 0
	}
	result := p.result
	return &result
}

// inherited returns the labels that children take from the parent.
func (p *Pass) inherited() labels.Set {
	set := labels.Set{}
	for _, key := range p.opts.InheritLabels {
		if value, ok := kube.Map(p.given.Object, "metadata", "labels")[key].(string); ok {
			set[key] = value
		}
	}
	return set
}

// moved reports whether members may carry other inherited labels, which hides
// them from a cache that selects by those.
func (p *Pass) moved() bool {
	return len(p.record.orders) > 0 && p.record.inherited != p.inherited().String()
}

// versionOf returns the kind in the version that the nodes use, if any does.
func (p *Pass) versionOf(kind schema.GroupKind) schema.GroupVersionKind {
	for _, n := range p.nodes {
		for _, known := range n.Kinds {
			if known.GroupKind() == kind {
				return known
			}
		}
	}
	return kind.WithVersion("")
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

// guarded keeps a panic in a caller's callback or object with the one child that met it.
func guarded(step func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return step()
}
