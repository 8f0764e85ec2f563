package graph

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/celconv"
	"github.com/bulkhead/bulkhead/graph/internal/lang"
	"github.com/bulkhead/bulkhead/graph/internal/template"
)

// readiness judges the objects that a node has observed.
func (s *step) readiness() (State, error) {
	n, r := s.node, s.own()
	if r.value == nil {
		return NotReady, errors.New("an object does not exist yet")
	}
	for _, object := range r.objects {
		if err := n.unsettled(object); err != nil {
			return NotReady, fmt.Errorf("%s %w", identityOf(object), err)
		}
	}
	for _, check := range n.checks {
		if state, err := s.checkAll(check); state != Ready {
			return state, err
		}
	}
	for _, ready := range n.readyIf {
		s.remember(r.secrets, r.data)
		for _, object := range r.objects {
			if ok, err := ready(object.Object); err != nil {
				return Failed, fmt.Errorf("ReadyIf: %w", err)
			} else if !ok {
				return NotReady, fmt.Errorf("%s does not pass ReadyIf", identityOf(object))
			}
		}
	}
	return Ready, nil
}

// checkAll evaluates a readyWhen entry: for every object if it reads each, else once.
func (s *step) checkAll(check *template.Template) (State, error) {
	perObject := false
	check.Reads(func(name string) { perObject = perObject || name == eachVariable })
	if !perObject {
		return s.checkOnce(check)
	}
	r := s.own()
	s.locals = []local{{eachVariable, observation{secrets: r.secrets.Item()}}}
	for i, item := range r.data.([]any) {
		s.locals[0].value = celconv.FromNative(item)
		if state, err := s.checkOnce(check); state != Ready {
			return state, fmt.Errorf("%s: %w", identityOf(r.objects[i]), err)
		}
	}
	return Ready, nil
}

func (s *step) checkOnce(check *template.Template) (State, error) {
	holds := s.holds(check)
	switch rank, err := s.Take(); {
	case rank == template.Failed:
		return Failed, err
	case err != nil:
		return NotReady, err
	case holds:
		return Ready, nil
	case check.Expr() == nil:
		return NotReady, fmt.Errorf("%s is false", lang.FormatPath(check.Path))
	}
	return NotReady, fmt.Errorf("%s: %s is false", lang.FormatPath(check.Path), template.Quote(check.Expr()))
}

// unsettled gives the reasons for which no object is ready, whatever its checks say.
func (n *node) unsettled(object *unstructured.Unstructured) error {
	metadata, _ := object.Object["metadata"].(map[string]any)
	status, _ := object.Object["status"].(map[string]any)
	if metadata["deletionTimestamp"] != nil {
		return errors.New("is being deleted")
	}
	if generation, ok := integer(metadata["generation"]); ok && !n.anyGeneration {
		for _, holder := range []map[string]any{status, condition(status, "Ready")} {
			if observed, ok := integer(holder["observedGeneration"]); ok && observed < generation {
				return fmt.Errorf("is at generation %d, and its status at %d", generation, observed)
			}
		}
	}
	if len(n.checks)+len(n.readyIf) == 0 && isDefinitionKind(object.GroupVersionKind()) && condition(status, "Established")["status"] != "True" {
		return errors.New("is not established")
	}
	return nil
}

func integer(value any) (int64, bool) {
	switch number := value.(type) {
	case int64:
		return number, true
	case float64:
		return int64(number), true
	}
	return 0, false
}

func condition(status map[string]any, name string) map[string]any {
	conditions, _ := status["conditions"].([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == name {
			return condition
		}
	}
	return nil
}
