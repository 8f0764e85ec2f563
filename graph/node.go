package graph

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/taint"
	"github.com/bulkhead/bulkhead/graph/internal/template"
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

func (s *step) advance() (State, error) {
	if err := context.Cause(s.Context); err != nil {
		return Failed, err
	}
	// The guard comes first: a node that is switched off waits for nothing.
	rank, err := s.guard()
	if rank == template.Excluded {
		return Excluded, nil
	}
	if roots := s.rootCauses(); len(roots) > 0 {
		if s.node.typ == ValueNode && rank == template.OK {
			s.gated = false // outputs read whatever was observed, through values too
			s.compute()     //nolint:errcheck // the node waits either way
		}
		s.own().roots = roots
		return Waiting, s.waitingFor(roots)
	}
	switch {
	case rank != template.OK:
		return stateOf(rank, err)
	case s.node.typ == ValueNode:
		return stateOf(s.compute())
	case s.node.typ == ReferenceNode:
		rank, err = s.read()
	default:
		rank, err = s.apply()
	}
	if rank != template.OK {
		return stateOf(rank, err)
	}
	return s.readiness()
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
	if r.lacksField = rank == template.Missing; rank != template.OK {
		return rank, err
	}
	r.value, r.secrets = value, taint.Bounded(s.node.template.Secrets(s.Secrets))
	return template.OK, nil
}

func (s *step) apply() (template.Rank, error) {
	render := s.renderTemplate
	if s.node.typ == FuncNode {
		render = s.callFunc
	}
	children, rank, err := render()
	if rank == template.OK {
		err = checkChildren(children)
		rank = rankOf(err)
	}
	if rank == template.Failed && s.node.typ == FuncNode {
		s.walk.noteRetry(err) // what it returned may be no object
	}
	if rank != template.OK {
		return rank, err
	}
	for _, child := range children {
		if isSecretKind(child.Object.GroupVersionKind()) {
			s.remember(s.node.secretData(child.Object.GetName()), child.Object.Object)
		}
	}
	live, err := s.walk.executor.Apply(s.Context, s.node.id, children)
	if len(live) == len(children) {
		s.observe(live)
	} else if err == nil {
		err = fmt.Errorf("the executor returned %d objects for %d children", len(live), len(children))
	}
	return rankOf(err), err
}

func (s *step) read() (template.Rank, error) {
	query, rank, err := s.renderQuery()
	if rank != template.OK {
		return rank, err
	}
	live, err := s.walk.executor.Read(s.Context, s.node.id, query)
	if len(live) > 0 || err == nil && s.node.isList {
		s.observe(live)
	}
	if err == nil && !s.node.isList && s.own().value == nil {
		return template.Missing, fmt.Errorf("%s does not exist", identity{query.Kind.GroupKind(), query.Namespace, query.Name})
	}
	return rankOf(err), err
}

// observe gives the node its value, unless an object is missing: part of a list would pass for all of it.
func (s *step) observe(objects []*unstructured.Unstructured) {
	r := s.own()
	r.objects, r.secrets = objects, r.rendered
	items, holdsSecret := make([]any, len(objects)), false
	for i, object := range objects {
		if object == nil {
			return
		}
		items[i] = lang.WithDoubles(object.Object, s.node.numbers)
		holdsSecret = holdsSecret || isSecretKind(s.node.soleKind()) || isSecretKind(object.GroupVersionKind())
	}
	if holdsSecret && len(objects) == 1 {
		r.secrets = taint.Union(r.secrets, s.node.secretData(objects[0].GetName()))
	} else if holdsSecret {
		r.secrets = taint.Union(r.secrets, s.node.secretData(""))
	}
	if s.node.isList {
		r.data, r.secrets = items, taint.List(r.secrets)
	} else {
		r.data = items[0]
	}
	r.value = celconv.FromNative(r.data)
}
