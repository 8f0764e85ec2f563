package informer

import (
	"context"
	"sync"
	"time"
)

// tasks are a registry's goroutines. They can be asked for at any time, and
// run between start and stop.
type tasks struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	started bool
	early   []func()
	running int
	idle    chan struct{} // closed when the last has ended, after stop
}

func newTasks() *tasks {
	ctx, cancel := context.WithCancel(context.Background())
	return &tasks{ctx: ctx, cancel: cancel, idle: make(chan struct{})}
}

// spawn reports false if f will never run.
func (t *tasks) spawn(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.ctx.Err() != nil:
		return false
	case t.started:
		t.runLocked(f)
	default:
		t.early = append(t.early, f)
	}
	return true
}

func (t *tasks) runLocked(f func()) {
	t.running++
	go func() {
		defer t.done()
		f()
	}()
}

func (t *tasks) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running--
	if t.running == 0 {
		close(t.idle)
	}
}

func (t *tasks) start() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.started = true
	t.running++ // until stop
	for _, f := range t.early {
		t.runLocked(f)
	}
	t.early = nil
}

// stop reports whether every goroutine ended within the limit.
func (t *tasks) stop(limit time.Duration) bool {
	t.cancel()
	t.done()
	select {
	case <-t.idle:
		return true
	case <-time.After(limit):
		return false
	}
}

// sleep returns after d, on a signal, or when ctx ends.
func sleep(ctx context.Context, d time.Duration, signal <-chan struct{}) {
	select {
	case <-signal:
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// notify signals a channel with room for one, and never blocks.
func notify(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
