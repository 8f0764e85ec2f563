package graph

import (
	"context"
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/bulkhead/bulkhead/graph/internal/template"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// call runs a user's function under the walk's deadline, and notes whether it
// is worth calling again. One that outlasts the deadline is left behind, which
// is why it gets a step of its own.
func call[T any](s *step, fn func(context.Context, Deps) (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	own, done := s.walk.newStep(s.node), make(chan outcome, 1)
	run := func(ctx context.Context) {
		result := outcome{err: errors.New("the function ended its goroutine")}
		defer func() {
			if cause := recover(); cause != nil {
				result.err = panicError(cause)
			}
			done <- result
		}()
		result.value, result.err = fn(ctx, Deps{own})
	}

	var result outcome
	if limit := s.walk.opts.Timeout; limit <= 0 {
		run(s.Context)
		result = <-done
		s.learnFrom(own)
	} else {
		ctx, cancel := context.WithTimeoutCause(s.Context, limit, fmt.Errorf("the function did not return within %v", limit))
		defer cancel()
		own.Context = ctx
		go run(ctx)
		select {
		case result = <-done:
			s.learnFrom(own)
		case <-ctx.Done():
		}
		if ctx.Err() != nil {
			result = outcome{err: context.Cause(ctx)}
		}
	}
	s.walk.noteRetry(result.err)
	return result.value, result.err
}

// learnFrom takes over what a function that has returned was given.
func (s *step) learnFrom(own *step) {
	s.handled.AddAll(&own.handled)
	s.given = append(s.given, own.given...)
}

// noteRetry records the error of a user's function. Nothing in the cluster
// tells when its cause has passed, unless it only waits for another node.
func (w *walk) noteRetry(err error) {
	if _, forNode := errors.AsType[*template.Unavailable](err); err == nil || forNode {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if wait, _ := errors.AsType[waitError](err); wait.duration > 0 {
		w.retryAfter = retry.Sooner(w.retryAfter, wait.duration)
	} else {
		w.retry = true
	}
}

// panicError must be called while panicking. It names the line, not the whole stack, as it may end up in a status.
func panicError(value any) error {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for {
		if frame, more := frames.Next(); !more || !strings.HasPrefix(frame.Function, "runtime.") {
			return fmt.Errorf("panic at %s:%d: %v", path.Base(frame.File), frame.Line, value)
		}
	}
}
