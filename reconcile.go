package bulkhead

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/informer"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/outputs"
)

// tombstoneLife is how long a finished teardown is remembered, for the passes
// that a lagging cache of parents still starts.
const tombstoneLife = time.Minute

var errNoGraph = errors.New("the engine has no graph")

// Reconcile runs one pass for a parent, typed or unstructured, as the server
// returned it. A parent that is being deleted is torn down.
//
// An error means that the pass could not start. All else is in the result.
// Call again after [Result.RetryAfter], and when the engine wakes the parent.
func (e *Engine) Reconcile(ctx context.Context, object runtime.Object) (result *Result, err error) {
	given, err := kube.Unstructured(object, e.opts.Scheme)
	if err != nil {
		return nil, fmt.Errorf("parent: %w", err)
	}
	ref := applyset.RefOf(given)
	if given.GetResourceVersion() == "" {
		return nil, fmt.Errorf("%s: the parent has no resourceVersion: pass it as the server returned it", ref)
	}
	p, err := e.takeTurn(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer func() {
		<-p.turn
		if cause := recover(); cause != nil { // in one of the caller's callbacks
			result, err = nil, fmt.Errorf("%s: panic: %v", ref, cause)
		}
	}()

	current := p.freshest(given)
	if !e.shard.Matches(labels.Set(current.GetLabels())) {
		e.forget(p)
		return stopped(current, metav1.ConditionUnknown, ReasonOtherShard, "its labels do not match "+e.shard.String()), nil
	}
	if p.tornDown {
		result = stopped(current, metav1.ConditionFalse, ReasonDeleting, "every child is gone")
		result.TornDown = true
		return result, nil
	}
	if result, current, err = e.pass(ctx, p, current); err != nil {
		result = stopped(current, metav1.ConditionFalse, ReasonFailed, err.Error())
	}
	before := current
	if e.opts.SaveOutputs && !result.Syncing && !result.TornDown && ctx.Err() == nil {
		_, untyped := object.(*unstructured.Unstructured)
		current = e.save(ctx, p, current, result, !untyped)
	}
	if current != given {
		p.latest = kube.Pack(current)
	}
	if err != nil {
		return nil, err
	}
	result.ReadyChanged = !result.Syncing && !outputs.HasCondition(before, result.Ready)
	if result.TornDown {
		e.bury(p)
	}
	e.announce(ctx, current, result)
	return result, nil
}

func (e *Engine) takeTurn(ctx context.Context, ref applyset.Ref) (*parent, error) {
	for ctx.Err() == nil {
		p, err := e.parents.get(ref)
		if err != nil {
			return nil, err
		}
		select {
		case p.turn <- struct{}{}:
			if e.parents.withID(p.id) == p {
				return p, nil
			}
			<-p.turn // it was forgotten meanwhile
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// freshest returns the newer of the given parent and the one that our last write returned.
func (p *parent) freshest(given *unstructured.Unstructured) *unstructured.Unstructured {
	if p.uid != given.GetUID() {
		p.uid, p.latest, p.tornDown, p.saved = given.GetUID(), nil, false, outputs.Memory{}
	}
	if p.latest.IsNewerThan(given) {
		return p.latest.Unpack()
	}
	p.latest = nil
	return given
}

// pass does all but save the outputs. It returns the parent as it left it.
func (e *Engine) pass(ctx context.Context, p *parent, current *unstructured.Unstructured) (*Result, *unstructured.Unstructured, error) {
	e.watches.beginPass(p)
	defer e.watches.releaseUnread(p)
	opts := applyset.PassOptions{DryRun: e.opts.ReportOnly}

	if current.GetDeletionTimestamp() != nil {
		result, err := e.tearDown(ctx, &reads{engine: e, parent: p}, current, opts)
		return result, current, err
	}
	if kube.Annotation(current, PausedAnnotation) == "true" || e.opts.Paused != nil && e.opts.Paused(current) {
		return stopped(current, metav1.ConditionUnknown, ReasonPaused, "reconciling is paused"), current, nil
	}
	program, err := e.programFor(ctx, current)
	if err != nil {
		result := stopped(current, metav1.ConditionFalse, ReasonNoGraph, err.Error())
		if unknown, ok := errors.AsType[*informer.UnknownError](err); ok {
			result.RetryAfter = graceLeft(unknown.Health)
			result.Syncing = result.RetryAfter > 0
		}
		return result, current, nil
	}
	return e.walk(ctx, &reads{engine: e, parent: p}, program, current, opts)
}

func (e *Engine) programFor(ctx context.Context, parent *unstructured.Unstructured) (*program, error) {
	program := e.program.Load()
	if e.opts.SelectGraph != nil {
		g, err := e.opts.SelectGraph(ctx, parent)
		if err != nil {
			return nil, err
		}
		if program == nil || program.graph != g {
			program = newProgram(g)
		}
	}
	if program == nil {
		return nil, errNoGraph
	}
	return program, nil
}

// bury keeps only the fact that a parent was torn down, and soon not even that.
func (e *Engine) bury(p *parent) {
	p.tornDown, p.latest = true, nil
	e.watches.beginPass(p)
	e.watches.releaseUnread(p)
	time.AfterFunc(tombstoneLife, func() {
		p.turn <- struct{}{}
		defer func() { <-p.turn }()
		if p.tornDown {
			e.parents.remove(p)
		}
	})
}

func (e *Engine) announce(ctx context.Context, parent *unstructured.Unstructured, result *Result) {
	if log := logr.FromContextOrDiscard(ctx).V(1); log.Enabled() {
		var changes []string
		for _, object := range slices.DeleteFunc(slices.Clone(result.Objects), isUnchanged) {
			changes = append(changes, object.String())
		}
		log.Info("Reconciled", "parent", applyset.RefOf(parent).String(), "reason", result.Ready.Reason, "message", result.Ready.Message, "changes", changes)
	}
	if e.opts.Observer.OnPass != nil {
		e.opts.Observer.OnPass(ctx, parent, result)
	}
}

func isUnchanged(object applyset.ObjectResult) bool { return object.Action == applyset.Unchanged }
