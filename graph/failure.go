package graph

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/health"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/template"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/ledger"
	"github.com/bulkhead/bulkhead/internal/object"
)

// givenUp is the error of an object that has failed, and not of the check that tells so.
type givenUp struct{ error }

func (e givenUp) Unwrap() error { return e.error }

func hasGivenUp(err error) bool {
	_, is := errors.AsType[givenUp](err)
	return is
}

// failure returns why objects that are not known to be ready have failed, or nil.
func (s *step) failure() error {
	n, r := s.node, s.own()
	if s.walk.opts.AssumeReady { // the objects have their status from before the change
		return nil
	}
	for _, live := range r.objects {
		if n.asksHealth(live) || n.isRun(live) {
			if culprit, verdict := s.worstOf([]*unstructured.Unstructured{live}); verdict.State == health.Failed {
				return hasFailed(culprit, verdict)
			}
		}
	}
	for _, condition := range n.failures {
		if !reads(condition, eachVariable) {
			if err := s.failsWhen(condition, r.objects); err != nil {
				return err
			}
			continue
		}
		for i, item := range r.data.([]any) {
			s.locals = []local{{eachVariable, observation{value: celconv.FromNative(item), secrets: r.secrets.Item()}}}
			if err := s.failsWhen(condition, r.objects[i:i+1]); err != nil {
				return err
			}
		}
	}
	return nil
}

// failsWhen takes a field that is not there for no failure.
func (s *step) failsWhen(condition *template.Template, objects []*unstructured.Unstructured) error {
	holds := s.holds(condition)
	if rank, err := s.Take(); rank == template.Failed {
		return err
	} else if !holds {
		return nil
	}
	err := fmt.Errorf("%s is true", lang.FormatPath(condition.Path))
	if condition.Expr() != nil {
		err = fmt.Errorf("%s: %s is true", lang.FormatPath(condition.Path), template.Quote(condition.Expr()))
	}
	culprit, verdict := s.worstOf(objects)
	if culprit == nil && len(objects) == 1 {
		culprit = objects[0]
	}
	if culprit != nil {
		err = withWords(fmt.Errorf("%w: %s", err, identityOf(culprit)), verdict)
	}
	return givenUp{err}
}

func reads(t *template.Template, variable string) (does bool) {
	t.Reads(func(name string) { does = does || name == variable })
	return does
}

// content digests what a node has rendered. Only the public digest may be stored.
type content struct{ public, whole string }

func contentOf(children []Child) *content {
	var public, whole []any
	for _, child := range children {
		data := child.Object.DeepCopy().Object
		blank := func(paths ...string) {
			for _, text := range paths {
				if path, err := fieldpath.Parse(text); err == nil {
					path.Blank(data)
				}
			}
		}
		blank(child.Policy.Ignore...)
		whole = append(whole, object.DigestJSON(data))
		blank(child.SecretPaths...)
		if isSecretKind(child.Object.GroupVersionKind()) {
			blank("data", "stringData")
		}
		public = append(public, object.DigestJSON(data))
	}
	return &content{object.DigestJSON(public...), object.DigestJSON(whole...)}
}

// overdue fails a node that has not become ready in time. One that did not get as far as its objects has no content.
func (s *step) overdue(state State, cause error) (State, error) {
	if s.node.deadline == nil || s.content == nil || state == Ready || state == Excluded {
		return state, cause
	}
	limit := *s.node.deadline
	if s.walk.opts.AssumeReady {
		s.own().note = fmt.Sprintf("it has %v to become ready", limit)
		return state, cause
	}
	entry, err := s.entry()
	memo := s.walk.set.Memo(s.node.id)
	if err == nil && (entry.Content != s.content.public || memo.Content != "" && memo.Content != s.content.whole) {
		entry.Since = ledger.Time(s.walk.opts.Now)
		err = s.amend(func(e *ledger.Entry) { e.Content, e.Since = s.content.public, entry.Since })
	}
	if err != nil { // the set tries again
		return state, cause
	}
	memo.Content = s.content.whole
	if state == Failed || !s.walk.after(entry.Since.Add(limit)) {
		return state, cause
	}
	return Failed, fmt.Errorf("not ready within its deadline of %v: %w", limit, cause)
}
