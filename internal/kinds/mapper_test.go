package kinds

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/internal/kube"
)

const (
	group       = `{"kind":"APIGroup","versions":[{"version":"v1"},{"version":"v2"}],"preferredVersion":{"version":"v2"}}`
	onlyA       = `{"resources":[{"name":"as/status","kind":"A"},{"name":"as","kind":"A","namespaced":true}]}`
	aAndB       = `{"resources":[{"name":"as","kind":"A","namespaced":true},{"name":"bs","kind":"B"}]}`
	hangs, down = "hangs", "down"
)

// server answers by path, after a moment of the bubble's time.
type server struct {
	mu       sync.Mutex
	paths    map[string]string
	requests int
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	s.mu.Lock()
	s.requests++
	body, code := s.paths[r.URL.Path], http.StatusOK
	s.mu.Unlock()
	delay := 10 * time.Millisecond
	switch body {
	case "":
		code = http.StatusNotFound
	case down:
		code = http.StatusServiceUnavailable
	case hangs:
		delay = time.Hour
	}
	select {
	case <-time.After(delay):
		return &http.Response{StatusCode: code, Header: http.Header{"Retry-After": {"30"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
}

func bubble(t *testing.T, paths map[string]string, f func(*testing.T, *Mapper, *server)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{paths: paths}
		client, err := kube.NewREST(&rest.Config{Host: "127.0.0.1", Transport: s})
		if err != nil {
			t.Fatal(err)
		}
		f(t, New(client), s)
	})
}

// look expects a resource such as "v1/as", or "no match", or "failed", and the total of requests so far.
func (s *server) look(t *testing.T, m *Mapper, version, kind, want string, requests int) {
	t.Helper()
	have := "failed"
	mapping, err := m.Lookup(t.Context(), schema.GroupVersionKind{Group: "g", Version: version, Kind: kind})
	if err == nil {
		have = mapping.Resource.Version + "/" + mapping.Resource.Resource
	} else if meta.IsNoMatchError(err) {
		have = "no match"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if have != want || s.requests != requests {
		t.Errorf("%s %s: %s (%v) after %d requests, want %s after %d", version, kind, have, err, s.requests, want, requests)
	}
}

func TestHitsAreFreeAndMissesExpire(t *testing.T) {
	bubble(t, map[string]string{"/apis/g/v1": onlyA}, func(t *testing.T, m *Mapper, s *server) {
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() { s.look(t, m, "v1", "A", "v1/as", 1) })
		}
		callers.Wait()
		s.paths["/apis/g/v1"] = aAndB
		s.look(t, m, "v1", "B", "no match", 1)
		time.Sleep(2 * missMemory)
		s.look(t, m, "v1", "A", "v1/as", 1)
		s.look(t, m, "v1", "B", "v1/bs", 2)
	})
}

func TestAnyVersionPrefersThePreferred(t *testing.T) {
	bubble(t, map[string]string{"/apis/g": group, "/apis/g/v1": aAndB, "/apis/g/v2": onlyA}, func(t *testing.T, m *Mapper, s *server) {
		s.look(t, m, "v1", "A", "v1/as", 1)
		s.look(t, m, "", "A", "v2/as", 3)
		s.look(t, m, "", "B", "v1/bs", 3)
		s.look(t, m, "", "C", "no match", 3)
	})
}

func TestFailureIsNotAbsence(t *testing.T) {
	for _, answer := range []string{down, hangs, "<html>", "{}"} {
		bubble(t, map[string]string{"/apis/g": group, "/apis/g/v1": onlyA, "/apis/g/v2": answer}, func(t *testing.T, m *Mapper, s *server) {
			s.look(t, m, "", "A", "v1/as", 3)
			s.look(t, m, "v2", "B", "failed", 3)
			time.Sleep(2 * missMemory)
			s.paths["/apis/g/v1"] = answer
			s.look(t, m, "", "B", "failed", 6)
			s.look(t, m, "v1", "A", "v1/as", 6)
		})
	}
}

func TestForgetAsksAgainForThatKindOnly(t *testing.T) {
	bubble(t, map[string]string{"/apis/g/v1": aAndB}, func(t *testing.T, m *Mapper, s *server) {
		s.look(t, m, "v1", "B", "v1/bs", 1)
		s.paths["/apis/g/v1"] = onlyA
		m.Forget(schema.GroupKind{Group: "g", Kind: "B"})
		s.look(t, m, "v1", "A", "v1/as", 1)
		s.look(t, m, "v1", "B", "no match", 2)
	})
}

func TestACallerWhoGivesUpFailsNoOther(t *testing.T) {
	bubble(t, map[string]string{"/apis/g/v1": onlyA}, func(t *testing.T, m *Mapper, s *server) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		go func() {
			if _, err := m.Lookup(ctx, schema.GroupVersionKind{Group: "g", Version: "v1", Kind: "A"}); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the hasty caller got %v", err)
			}
		}()
		synctest.Wait()
		s.look(t, m, "v1", "A", "v1/as", 2)
	})
}

func TestNamesCannotLeaveTheirPathSegment(t *testing.T) {
	bubble(t, nil, func(t *testing.T, m *Mapper, s *server) {
		for _, version := range []string{"..", "v1/secrets", "v1?watch=true", "%2e"} {
			s.look(t, m, version, "A", "failed", 0)
		}
	})
}
