package tap

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/bulkhead/bulkhead/clustertest/internal/wire"
)

// stream is the body of a watch, which a fault can hold up or end.
type stream struct {
	*transport
	call    *wire.Call
	ctx     context.Context
	cut     func()
	release func()
	body    io.ReadCloser
}

var errCut = errors.New("a fault ended the watch")

func (t *transport) watch(call *wire.Call) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(call.HTTP.Context())
	s := &stream{transport: t, call: call, ctx: ctx, cut: func() { cancel(errCut) }}
	detach := context.AfterFunc(t.life, s.cut)
	s.release = func() {
		detach()
		cancel(nil)
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.streams, s)
	}
	// It is listed before it is sent, so that no fault can fall in between.
	t.mu.Lock()
	t.streams[s] = t.subject
	t.mu.Unlock()

	sent := *call
	sent.HTTP = call.HTTP.WithContext(ctx)
	resp, err := t.send(&sent)
	if err != nil {
		s.release()
		if errors.Is(context.Cause(ctx), errCut) && t.life.Err() == nil {
			return t.watch(call) // to meet the fault that has just come
		}
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		// An error's body is short, and is read to its end whatever faults come.
		t.mu.Lock()
		t.streams[s] = false
		t.mu.Unlock()
		resp.Body = Closer{resp.Body, s.release}
		return resp, nil
	}
	t.count(1, 0)
	s.body, resp.Body = resp.Body, Closer{s, s.release}
	return resp, nil
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.body.Read(p)
	if s.subject {
		if held := s.await(s.ctx, func(f *Fault) bool { return f.hangs(s.call) || f.Effect == Lag && f.covers(s.call, "watch") }); held != nil {
			n, err = 0, held
		}
	}
	if errors.Is(context.Cause(s.ctx), errCut) || s.life.Err() != nil {
		return 0, io.EOF
	}
	if n > 0 {
		s.count(1, 0)
	}
	return n, err
}

func (s *stream) Close() error { return s.body.Close() }

// Closer is a body that does something more when it is closed.
type Closer struct {
	io.ReadCloser
	After func()
}

// Close closes the body, and then calls After.
func (c Closer) Close() error {
	defer c.After()
	return c.ReadCloser.Close()
}
