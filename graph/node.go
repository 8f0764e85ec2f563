package graph

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/graph/internal/template"
	"github.com/bulkhead/bulkhead/internal/object"
)

// run takes a node whose dependencies have finished to its state.
func (s *step) run() {
	r := s.own()
	defer func() {
		if value := recover(); value != nil {
			r.state, r.err, r.roots = Failed, panicError(value), nil
		}
		if r.err != nil {
			r.err = s.redacted(s.node.id, r.err)
		}
	}()
	s.remember(s.walk.parent.secrets, s.walk.parent.data)
	r.state, r.err = s.advance()
	if r.state == Excluded {
		s.limitChanges() // the engine applies it with no children
	}
}

func (s *step) own() *run { return &s.walk.runs[s.node.index] }

func stateOf(rank template.Rank, err error) (State, error) {
	switch rank {
	case template.OK:
		return Ready, nil
	case template.Excluded:
		return Excluded, nil
	case template.Failed:
		return Failed, err
	}
	return Waiting, err
}

// stateAfter is the state for the error of a Go function or the executor.
func (s *step) stateAfter(err error) (State, error) {
	if s.node.optional && meta.IsNoMatchError(err) {
		s.own().note = "its kind is not served"
		return Excluded, nil
	}
	return stateOf(rankOf(err), err)
}

func (s *step) advance() (State, error) {
	n, w := s.node, s.walk
	if err := context.Cause(s.Context); err != nil {
		return Failed, err
	}
	if _, offline := w.executor.(offliner); n.needsSet() && !w.isReal && !offline {
		return Failed, errNeedsEngine
	}
	looksBack := w.farewell && !n.onDelete
	if looksBack && !n.isWitness {
		return Excluded, nil
	} else if looksBack && w.isReal && (n.typ == TemplateNode || n.typ == FuncNode || n.typ == ExternalNode) {
		return s.lookBack()
	}

	// The guard comes first: a node that is switched off waits for nothing.
	rank, err := s.guard()
	switch {
	case rank == template.Excluded:
		s.own().switchedOff = true
		return Excluded, nil
	case n.onDelete && !w.farewell:
		return s.promise(rank)
	case n.once != nil && rank == template.OK:
		if over, state, err := s.recall(); over {
			return state, err
		}
	}
	if roots := s.rootCauses(); len(roots) > 0 {
		return s.waitFor(roots, rank)
	} else if rank != template.OK {
		return stateOf(rank, err)
	}
	state, err := s.act()
	if !looksBack {
		return s.overdue(state, err)
	} else if s.own().value != nil {
		return Ready, nil
	}
	return state, err
}

func (s *step) waitFor(roots []*node, guard template.Rank) (State, error) {
	if s.node.onDelete && s.isMoot(roots) {
		return Excluded, nil
	}
	if s.node.once != nil && s.node.isList && guard == template.OK {
		s.recordWhileWaiting()
	}
	if s.node.typ == ValueNode && guard == template.OK {
		s.gated = false // outputs read whatever was observed, through values too
		s.compute()     //nolint:errcheck // the node waits either way
	}
	s.own().roots = roots
	return Waiting, s.waitingFor(roots)
}

func (s *step) act() (State, error) {
	switch s.node.typ {
	case ValueNode:
		return stateOf(s.compute())
	case ReferenceNode:
		return s.read()
	case ExternalNode:
		return s.ensure()
	}
	children, rank, err := s.render()
	switch {
	case rank != template.OK && meta.IsNoMatchError(err): // from Live
		return s.stateAfter(err)
	case rank != template.OK:
		return stateOf(rank, err)
	case s.node.typ == PatchNode:
		return s.patch(children)
	case s.node.once != nil:
		return s.runOnce(children)
	}
	return s.apply(children)
}

// guard gives Excluded if any condition is false, whatever is wrong with the others.
func (s *step) guard() (rank template.Rank, err error) {
	consider := func(holds bool, newRank template.Rank, newErr error) {
		if newRank == template.OK && !holds {
			newRank = template.Excluded
		}
		if newRank > rank {
			rank, err = newRank, newErr
		}
	}
	for _, condition := range s.node.guards {
		holds := s.holds(condition)
		newRank, newErr := s.Take()
		consider(holds, newRank, newErr)
	}
	for _, include := range s.node.includeIf {
		if rank != template.Excluded {
			holds, newErr := call(s, include)
			consider(holds, rankOf(newErr), newErr)
		}
	}
	return rank, err
}

func (s *step) rootCauses() []*node {
	var roots []*node
	for _, dep := range s.node.deps {
		if r := &s.walk.runs[dep.index]; len(r.roots) > 0 {
			roots = append(roots, r.roots...)
		} else if s.walk.holdsBack(r) {
			roots = append(roots, dep)
		}
	}
	return sortedNodes(roots)
}

// waitingFor tells the first cause without wrapping it: that error is not this node's.
func (s *step) waitingFor(roots []*node) error {
	text := "waiting for " + s.walk.runs[roots[0].index].err.Error()
	if len(roots) > 1 {
		text += fmt.Sprintf(" (and for %d more)", len(roots)-1)
	}
	return errors.New(text)
}

func (s *step) compute() (template.Rank, error) {
	r, value := s.own(), s.evaluate(s.node.template)
	rank, err := s.Take()
	r.lacksField = rank == template.Missing
	if rank != template.OK {
		return rank, err
	}
	r.value, r.secrets = value, taint.Bounded(s.node.template.Secrets(s.Secrets))
	return template.OK, nil
}

func (s *step) read() (State, error) {
	query, rank, err := s.renderQuery()
	if rank != template.OK {
		return stateOf(rank, err)
	}
	live, err := s.walk.executor.Read(s.Context, s.node.id, query)
	if len(live) > 0 || err == nil && s.node.isList {
		s.observe(live)
	}
	if err != nil {
		return s.stateAfter(err)
	}
	if s.node.deadline != nil {
		s.content = &content{public: object.DigestJSON(query.Namespace, query.Name, fmt.Sprint(query.Selector))}
	}
	if !s.node.isList && s.own().value == nil {
		return s.lacks(identity{query.Kind.GroupKind(), query.Namespace, query.Name})
	}
	return s.readiness()
}

// lacks is the state of a node whose object is known not to exist.
func (s *step) lacks(missing identity) (State, error) {
	err := fmt.Errorf("%s does not exist", missing)
	if s.node.optional {
		s.own().note = err.Error()
		return Excluded, nil
	}
	return Waiting, err
}

// observe gives the node its value, unless an object is missing: part of a list would pass for all of it.
func (s *step) observe(objects []*unstructured.Unstructured) {
	r := s.own()
	r.objects, r.observation = objects, observation{secrets: r.rendered}
	if slices.Contains(objects, nil) {
		return
	}
	items := make([]any, len(objects))
	for i, live := range objects {
		items[i] = lang.WithDoubles(live.Object, s.node.numbers)
	}
	r.secrets = s.secretsIn(objects)
	if s.node.isList {
		r.data, r.secrets = items, taint.List(r.secrets)
	} else {
		r.data = items[0]
	}
	r.value = celconv.FromNative(r.data)
}

// secretsIn returns the secret parts that any of the node's objects has.
func (s *step) secretsIn(objects []*unstructured.Unstructured) *taint.Set {
	holdsSecret := slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool {
		return isSecretKind(s.node.soleKind()) || isSecretKind(o.GroupVersionKind())
	})
	switch {
	case !holdsSecret:
		return s.own().rendered
	case len(objects) == 1:
		return taint.Union(s.own().rendered, s.node.secretData(objects[0].GetName()))
	}
	return taint.Union(s.own().rendered, s.node.secretData(""))
}
