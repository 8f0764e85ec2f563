// Package outputs writes a pass's outputs to the parent: only what changed,
// and so that a value which the server refuses takes no other with it.
package outputs

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
)

const (
	// conflictTries is how often a write is tried on a parent that keeps changing.
	conflictTries = 4
	// refusalMemory is how long a refused value is not sent again.
	refusalMemory = 5 * time.Minute
)

// Output is one field of the parent.
type Output struct {
	Path  []string // from the parent's root
	Value any      // nil removes the field
	Known bool     // else the field keeps its value
}

// Request is what one pass wants saved.
type Request struct {
	Client  *kube.Client
	Address kube.Address
	Manager string
	Parent  *unstructured.Unstructured
	// Typed says that Parent came through a Go type, which may have dropped zero values.
	Typed   bool
	Outputs []Output
	// Complete says that Outputs are all there are, so other fields of Manager's are removed.
	Complete bool
	// Refused is told of each output that the server will not take, before EditStatus runs again.
	Refused func(index int, err error)
	// EditStatus finishes the status, which has the outputs.
	EditStatus func(parent *unstructured.Unstructured, status map[string]any)
}

// Saved is the outcome of a Request.
type Saved struct {
	Parent     *unstructured.Unstructured // the newest seen
	RetryAfter time.Duration
	Err        error
}

// Memory keeps one parent from being sent the same thing in vain. The zero value is ready.
type Memory struct {
	refusals map[string]*refusal // by output path
	// futile has, by section, a patch that is known to change nothing.
	futile   map[section]string
	failures int
}

type refusal struct {
	value        string
	err          error
	since, until time.Time
}

// Save writes labels and annotations, and then the status.
func (m *Memory) Save(ctx context.Context, r Request) Saved {
	s := &saver{Memory: m, Request: r}
	s.Outputs = slices.Clone(r.Outputs)
	s.recallRefusals()
	err := errors.Join(s.save(ctx, metadataSection), s.save(ctx, statusSection))
	if m.failures++; err == nil {
		m.failures = 0
	} else if !kube.IsMistake(err) && !apierrors.IsNotFound(err) {
		s.retryAfter = kube.Sooner(s.retryAfter, kube.Backoff(m.failures))
	}
	return Saved{s.Parent, s.retryAfter, err}
}

type saver struct {
	*Memory
	Request
	retryAfter time.Duration
}

func (s *saver) save(ctx context.Context, sec section) error {
	at := s.Address
	if sec == statusSection {
		at.Subresource = "status"
	}
	validation := metav1.FieldValidationStrict
	var dropped error
	for conflicts := 0; ; {
		patch := s.patch(sec)
		if patch == nil || s.futile[sec] == text(patch) {
			return nil
		}
		saved, err := s.Client.Patch(ctx, at, s.Manager, validation, s.Parent, map[string]any{string(sec): patch})
		switch {
		case err == nil:
			s.wrote(sec, saved)
			return dropped
		case apierrors.IsConflict(err) && conflicts < conflictTries:
			conflicts++
			live, err := s.Client.Get(ctx, s.Address)
			if kube.IsObjectMissing(err) || err == nil && live.GetUID() != s.Parent.GetUID() {
				return nil
			} else if err != nil {
				return err
			}
			s.Parent = live
		case apierrors.IsNotFound(err):
			return fmt.Errorf("it is gone, or has no status subresource: %w", err)
		case !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err):
			return err
		case s.blame(sec, err, true):
		case dropped == nil && kube.Mentions(err.Error(), "unknown field"):
			// The schema lacks a field that is no output, such as the conditions. Save the rest.
			dropped, validation = err, metav1.FieldValidationIgnore
		case !s.blame(sec, err, false):
			return err
		}
	}
}

func (s *saver) wrote(sec section, saved *unstructured.Unstructured) {
	s.Parent = saved
	delete(s.futile, sec)
	if rest := s.patch(sec); rest != nil { // the server stores it in its own way
		if s.futile == nil {
			s.futile = map[section]string{}
		}
		s.futile[sec] = text(rest)
	} else if sec == metadataSection {
		// Templates can read these, and a caller that only watches the generation would not come back.
		s.retryAfter = kube.Sooner(s.retryAfter, kube.Backoff(0))
	}
}

// blame drops the changed outputs, or just those that a refusal names, and reports whether there were any.
func (s *saver) blame(sec section, err error, onlyNamed bool) bool {
	var named []int
	for i, output := range s.Outputs {
		changed := output.Known && output.Path[0] == string(sec) && text(output.Value) != text(valueAt(s.Parent.Object, output.Path))
		if changed && (!onlyNamed || names(err.Error(), output)) {
			named = append(named, i)
		}
	}
	for _, i := range named {
		path, value, now := strings.Join(s.Outputs[i].Path, "."), text(s.Outputs[i].Value), time.Now()
		r := &refusal{value, fmt.Errorf("output %s: %w", path, err), now, now.Add(refusalMemory)}
		if last := s.refusals[path]; last != nil && last.value == value {
			r.since = last.since
		}
		// The parent's CRD may just have changed, and admission may change its mind.
		if age := now.Sub(r.since); age < kube.SchemaDelay || !kube.IsMistake(err) {
			r.until = now.Add(min(max(age, time.Second), 10*time.Second))
		}
		if s.refusals == nil {
			s.refusals = map[string]*refusal{}
		}
		s.refusals[path] = r
		s.refuse(i, r)
	}
	return len(named) > 0
}

// names reports whether a server's message is about an output.
func names(message string, output Output) bool {
	if output.Path[0] == string(metadataSection) {
		return kube.Mentions(message, text(output.Path[len(output.Path)-1]), text(output.Value))
	}
	for length := len(output.Path); length > 1; length-- {
		path := strings.Join(output.Path[:length], ".")
		// An ancestor counts only if it is itself the unknown field.
		if kube.Mentions(message, `"`+path+`"`) || length == len(output.Path) && kube.Mentions(message, path+":", path+".", path+"[", path+" ") {
			return true
		}
	}
	return false
}

func (s *saver) recallRefusals() {
	for i, output := range s.Outputs {
		path := strings.Join(output.Path, ".")
		if r := s.refusals[path]; r != nil && (!output.Known || r.value != text(output.Value)) {
			delete(s.refusals, path)
		} else if r != nil && time.Now().Before(r.until) {
			s.refuse(i, r)
		}
	}
}

func (s *saver) refuse(i int, r *refusal) {
	s.Outputs[i].Known = false
	s.Refused(i, r.err)
	if r.until.Sub(r.since) < refusalMemory || !kube.IsMistake(r.err) {
		s.retryAfter = kube.Sooner(s.retryAfter, max(time.Until(r.until), time.Millisecond))
	}
}
