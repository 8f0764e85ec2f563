package informer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

var things = Target{Kind: schema.GroupVersionKind{Group: "g", Version: "v1", Kind: "Thing"}}

// A server offers one kind in a bubble's time, for the faults that a real one
// cannot be made to have and for outages of an hour.
type server struct {
	mu       sync.Mutex
	objects  map[string]string
	events   []string // event i has version i+2
	changed  chan struct{}
	cut      chan struct{}
	fault    fault
	requests map[string]int
}

// A fault answers a "discovery", "list" or "watch" request, or returns nil to let it pass.
type fault func(verb string, r *http.Request) *http.Response

func newServer() *server {
	return &server{objects: map[string]string{}, changed: make(chan struct{}), cut: make(chan struct{}), requests: map[string]int{}}
}

func (s *server) put(name, uid, color string) {
	s.record("MODIFIED", name, uid, color)
}

func (s *server) record(event, name, uid, color string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	text := fmt.Sprintf(`{"metadata":{"name":%q,"uid":%q,"resourceVersion":"%d","labels":{"color":%q}},"color":%[4]q}`, name, uid, len(s.events)+2, color)
	if s.objects[name] = text; event == "DELETED" {
		delete(s.objects, name)
	}
	s.events = append(s.events, fmt.Sprintf(`{"type":%q,"object":%s}`, event, text))
	close(s.changed)
	s.changed = make(chan struct{})
}

// set changes the fault, and breaks the open watches. Requests that hang go on hanging.
func (s *server) set(f fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = f
	close(s.cut)
	s.cut = make(chan struct{})
}

func (s *server) count(verbs ...string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, verb := range verbs {
		n += s.requests[verb]
	}
	return n
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	verb := "list"
	if r.URL.Query().Has("watch") {
		verb = "watch"
	} else if !strings.HasSuffix(r.URL.Path, "/things") {
		verb = "discovery"
	}
	s.mu.Lock()
	s.requests[verb]++
	fault := s.fault
	s.mu.Unlock()
	if fault != nil {
		if response := fault(verb, r); response != nil {
			return response, nil
		}
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	switch verb {
	case "discovery":
		return answer(200, `{"resources":[{"name":"things","kind":"Thing","namespaced":true}]}`), nil
	case "list":
		return s.list(r), nil
	}
	return stream(r, func(out io.Writer) error { return s.watch(r, out) }), nil
}

func (s *server) list(r *http.Request) *http.Response {
	s.mu.Lock()
	defer s.mu.Unlock()
	limit, _ := strconv.Atoi(r.URL.Query().Get("limit"))
	var items []string
	var next string
	for _, name := range slices.Sorted(maps.Keys(s.objects)) {
		if limit > 0 && len(items) == limit {
			next = name
			break
		}
		if name >= r.URL.Query().Get("continue") {
			items = append(items, s.objects[name])
		}
	}
	return answer(200, fmt.Sprintf(`{"items":[%s],"kind":"ThingList","metadata":{"resourceVersion":"%d","continue":%q}}`,
		strings.Join(items, ","), len(s.events)+1, next))
}

func (s *server) watch(r *http.Request, out io.Writer) error {
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds"))
	end := time.After(time.Duration(seconds) * time.Second)
	s.mu.Lock()
	cut := s.cut
	s.mu.Unlock()
	for {
		s.mu.Lock()
		events, changed := s.events[version-1:], s.changed
		s.mu.Unlock()
		select {
		case <-cut:
			return io.ErrUnexpectedEOF
		default:
		}
		version += len(events)
		_, _ = io.WriteString(out, strings.Join(events, "\n"))
		select {
		case <-changed:
		case <-cut:
		case <-end:
			return nil
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
}

func answer(code int, body string) *http.Response {
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}
}

func stream(r *http.Request, write func(io.Writer) error) *http.Response {
	response := answer(200, "")
	reader, writer := io.Pipe()
	response.Body = reader
	context.AfterFunc(r.Context(), func() { writer.CloseWithError(r.Context().Err()) })
	go func() { writer.CloseWithError(write(writer)) }()
	return response
}

func status(code int, message string) string {
	data, _ := json.Marshal(metav1.Status{TypeMeta: metav1.TypeMeta{Kind: "Status", APIVersion: "v1"},
		Status: metav1.StatusFailure, Code: int32(code), Message: message, Details: &metav1.StatusDetails{}})
	return string(data)
}

type responder func(*http.Request) *http.Response

func on(verbs string, f responder) fault {
	return func(verb string, r *http.Request) *http.Response {
		if !strings.Contains(verbs, verb) {
			return nil
		}
		return f(r)
	}
}

func refuse(code int, message string) responder {
	return func(*http.Request) *http.Response {
		response := answer(code, status(code, message))
		response.Header.Set("Retry-After", "30")
		return response
	}
}

func say(body string) responder {
	return func(*http.Request) *http.Response { return answer(200, body) }
}

func delay(d time.Duration) responder {
	return func(r *http.Request) *http.Response {
		sleep(r.Context(), d, nil)
		return nil
	}
}

// start runs a registry until the test ends. A bubble fails if a goroutine outlives that.
func start(t testing.TB, cfg *rest.Config, opts Options) *Registry {
	t.Helper()
	cfg.Host = cmp.Or(cfg.Host, "127.0.0.1")
	r, err := New(cfg, opts)
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- r.Start(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

func bubble(t *testing.T, f func(*testing.T, *Registry, *server)) {
	synctest.Test(t, func(t *testing.T) {
		s := newServer()
		f(t, start(t, &rest.Config{Transport: s}, Options{}), s)
	})
}

func lease(t testing.TB, r *Registry, target Target, opts WatchOptions) *Lease {
	t.Helper()
	l, err := r.Watch(target, opts)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// after lets the bubble's time pass, and expects a health.
func after(t *testing.T, d time.Duration, l *Lease, state State, cause Cause) {
	t.Helper()
	time.Sleep(d)
	synctest.Wait()
	if h := l.Health(); h.State != state || h.Cause != cause {
		t.Fatalf("after %v: %s, want %s (%s)", d, h, state, cause)
	}
}
