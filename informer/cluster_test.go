package informer

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// catalog serves discovery: the core group has the given resources, and the group "stuck" never answers.
func catalog(resources string, triggers responder) fault {
	return func(_ string, r *http.Request) *http.Response {
		switch path := r.URL.Path; {
		case path == "/apis":
			return answer(200, `{"groups":[{"name":"stuck"}]}`)
		case path == "/apis/stuck":
			return delay(time.Hour)(r)
		case path == "/api/v1":
			return answer(200, `{"resources":[`+resources+`]}`)
		case strings.Contains(path, ".k8s.io/"):
			return triggers(r)
		}
		return nil
	}
}

const thingResource = `{"name":"things","kind":"Thing","verbs":["list","watch"]}`

func TestWatchAllPollsWhileItCannotWatchForKinds(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		var j journal
		s.put("a", "1", "red")
		s.set(catalog(thingResource, refuse(403, "no")))
		c, err := r.WatchAll(ClusterOptions{WatchOptions: WatchOptions{
			OnEvent: func(e Event) { j.add(e.Type) },
			OnHealth: func(h Health) {
				if h.State == Failing {
					j.add(h.Target, h.Cause)
				}
			},
		}})
		if err != nil {
			t.Fatal(err)
		}
		j.expect(t, "ADDED") // at once, though another group hangs
		time.Sleep(time.Minute)
		j.expect(t, "*.stuck Unavailable")

		s.set(catalog("", refuse(403, "no")))
		time.Sleep(blindInterval + 2*time.Second)
		j.expect(t, "DELETED", "Thing Stopped")
		if _, err := c.Get(schema.GroupKind{Kind: "Thing"}, "", "a"); err == nil || !strings.Contains(err.Error(), "NotServed") {
			t.Errorf("a withdrawn kind: %v", err)
		}

		s.set(catalog(thingResource, refuse(403, "no")))
		time.Sleep(blindInterval + 2*time.Second)
		j.expect(t, "ADDED")

		c.Release()
		if synctest.Wait(); len(r.Health()) != 0 {
			t.Errorf("after Release: %v", r.Health())
		}
	})
}

func TestWatchAllDoesNotPollWhileItCanWatchForKinds(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		var j journal
		serve := catalog(thingResource, func(r *http.Request) *http.Response {
			if r.URL.Query().Has("watch") {
				return stream(r, func(out io.Writer) error { return s.watch(r, out) })
			}
			return s.list(r)
		})
		s.set(func(verb string, r *http.Request) *http.Response {
			if !r.URL.Query().Has("watch") {
				j.add(r.URL.Path)
			}
			if r.URL.Path == "/apis" {
				return answer(200, `{"groups":[]}`)
			}
			return serve(verb, r)
		})
		c, _ := r.WatchAll(ClusterOptions{})
		time.Sleep(time.Minute)
		j.take()
		time.Sleep(time.Hour)
		j.expect(t)
		if missing := c.Missing(); len(missing) != 0 {
			t.Errorf("missing: %v", missing)
		}
	})
}
