package bulkhead_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	readers     = 40
	readsByName = `resources:
- {id: source, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.metadata.name}", namespace: "${schema.spec.from}"}}}
- {id: echo, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {version: "${source.metadata.labels.version}"}}}`
)

// secretTraffic counts the open watches of referenced Secrets, and notes each request that could bring another's data.
type secretTraffic struct {
	watches atomic.Int64
	mu      sync.Mutex
	broad   []string
}

func (s *secretTraffic) observe(w *world, answer func(r *http.Request, isShared bool) *http.Response) {
	w.intercept(func(r *http.Request) *http.Response {
		if !strings.HasSuffix(r.URL.Path, "/secrets") {
			return nil
		}
		isWatch, isShared := r.URL.Query().Has("watch"), !r.URL.Query().Has("fieldSelector")
		if isShared && (!isWatch || !strings.Contains(r.Header.Get("Accept"), "PartialObjectMetadata")) {
			s.mu.Lock()
			s.broad = append(s.broad, r.URL.String())
			s.mu.Unlock()
		}
		response := answer(r, isShared)
		if isWatch && response == nil {
			s.watches.Add(1)
			context.AfterFunc(r.Context(), func() { s.watches.Add(-1) })
		}
		return response
	})
}

func (s *secretTraffic) has(watches int64) check {
	return func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return holds(s.watches.Load() == watches && len(s.broad) == 0, "%d watches, want %d; too broad: %v", s.watches.Load(), watches, s.broad)()
	}
}

// startReaders spreads the Secrets over some namespaces, and returns a way to change them all.
func (w *world) startReaders(namespaces int) (setVersion func(string)) {
	namespaceOf := func(i int) string { return fmt.Sprint("NS-", i%namespaces) }
	for i := range namespaces {
		w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: ` + namespaceOf(i) + `}}`)
	}
	w.run(readsByName)
	for i := range readers {
		w.setApp(fmt.Sprint("p", i), `{from: `+namespaceOf(i)+`}`)
	}
	return func(version string) {
		w.t.Helper()
		for i := range readers {
			w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: p%d, namespace: %s, labels: {version: %s}}}`, i, namespaceOf(i), version))
		}
		for i := range readers {
			w.until(w.has(fmt.Sprint("ConfigMap p", i), "data.version", version))
		}
	}
}

func TestManyReferencesByNameShareAWatch(t *testing.T) {
	for name, c := range map[string]struct {
		namespaces int
		refuses    func(path string) bool
		watches    int64
	}{
		"in one namespace":     {1, func(string) bool { return false }, 17},
		"with namespaced RBAC": {1, func(path string) bool { return !strings.Contains(path, "/namespaces/") }, 17},
		"one in each":          {readers, func(string) bool { return false }, 17},
		"with rights by name":  {2, func(string) bool { return true }, readers},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				var traffic secretTraffic
				traffic.observe(w, func(r *http.Request, isShared bool) *http.Response {
					if isShared && c.refuses(r.URL.Path) {
						return refusal(403, "Forbidden", "secrets is forbidden")
					}
					return nil
				})
				setVersion := w.startReaders(c.namespaces)
				setVersion("first")
				setVersion("second")
				w.until(traffic.has(c.watches))
				w.silent()
				for i := range readers {
					w.delete(fmt.Sprintf("Secret NS-%d/p%d", i%c.namespaces, i))
				}
				for i := range readers {
					w.until(w.says(fmt.Sprint("p", i), "does not exist"))
					w.delete(fmt.Sprint("App p", i))
				}
				w.until(traffic.has(0))
			})
		})
	}
}

func TestASharedWatchMissesNothingInAnOutageAndIsSilentAfterwards(t *testing.T) {
	inMemory(t, func(w *world) {
		var traffic secretTraffic
		traffic.observe(w, func(*http.Request, bool) *http.Response { return nil })
		setVersion := w.startReaders(1)
		setVersion("first")
		lift := w.Fail("Secret", 503, 1<<30)
		time.Sleep(15 * time.Minute)
		w.now(holds(!strings.Contains(fmt.Sprint(w.engine.Health()), "p39: Healthy"), "a reference is healthy with no watch"))
		time.AfterFunc(10*time.Second, lift)
		setVersion("second")
		w.within(15*time.Minute, traffic.has(17))
		w.still()
		w.ResetRequests()
		time.Sleep(2 * time.Hour)
		w.now(holds(w.sent() == w.sent("watch "), "it is not silent:\n%s", w.Requests()))
	})
}

func TestASharedWatchGivesWayToABusyKind(t *testing.T) {
	inMemory(t, func(w *world) {
		var traffic secretTraffic
		traffic.observe(w, func(*http.Request, bool) *http.Response { return nil })
		setVersion := w.startReaders(1)
		setVersion("first")
		for i := range 2410 { // over a hundred for each name that it serves
			w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: busy, namespace: NS-0, labels: {n: n%d}}}`, i))
		}
		w.until(traffic.has(readers))
		setVersion("second")
	})
}
