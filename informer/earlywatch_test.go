package informer

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// slowPages fills a server, and makes each page after the first take two seconds.
func slowPages(s *server, watches responder) {
	for i := range 3 * pageSize {
		s.put(fmt.Sprintf("t%04d", i), "uid", "red")
	}
	s.set(func(verb string, r *http.Request) *http.Response {
		if verb == "watch" && watches != nil {
			return watches(r)
		} else if r.URL.Query().Has("continue") {
			return delay(2 * time.Second)(r)
		}
		return nil
	})
}

func TestAChangeIsHeardWhileALongFirstListComes(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		slowPages(s, nil)
		var mu sync.Mutex
		var heard []string
		initial := 0
		l := lease(t, r, things, WatchOptions{OnEvent: func(e Event) {
			mu.Lock()
			defer mu.Unlock()
			if e.Initial {
				initial++
			} else {
				heard = append(heard, fmt.Sprint(e.Type, " ", e.Object.GetName(), " ", e.Object.Object["color"]))
			}
		}})
		after(t, time.Second, l, Syncing, "")
		s.put("t0000", "uid", "blue")
		s.record("DELETED", "t0001", "uid", "red")
		after(t, 0, l, Syncing, "")
		if h := l.Health(); h.Listed != pageSize || !h.LastSync.IsZero() {
			t.Errorf("%d are listed, and the last sync was at %v", h.Listed, h.LastSync)
		}
		if changed, err := l.Get("", "t0000"); err != nil || changed.Object["color"] != "blue" {
			t.Errorf("the changed object is %v, %v", changed, err)
		}
		for _, name := range []string{"t0001", "t0002", "never"} {
			if _, err := l.Get("", name); !errors.As(err, new(*UnknownError)) {
				t.Errorf("%s must be unknown, but is %v", name, err)
			}
		}

		after(t, time.Minute, l, Healthy, "")
		all, _ := l.List()
		mu.Lock()
		defer mu.Unlock()
		if len(all.Items) != 3*pageSize-1 || all.Items[0].Object["color"] != "blue" || l.Health().Listed != 0 {
			t.Errorf("%d objects, the first %v", len(all.Items), all.Items[0])
		}
		if !slices.Equal(heard, []string{"ADDED t0000 blue"}) || initial != 3*pageSize-2 {
			t.Errorf("heard %v, beside %d initial ones", heard, initial)
		}
	})
}

func TestALongListNeedsNoEarlyWatch(t *testing.T) {
	bubble(t, func(t *testing.T, r *Registry, s *server) {
		slowPages(s, func(r *http.Request) *http.Response {
			if s.count("watch") == 1 {
				return refuse(500, "not now")(r)
			}
			return nil
		})
		l := lease(t, r, things, WatchOptions{})
		after(t, time.Second, l, Syncing, "")
		s.put("t0000", "uid", "blue")
		after(t, time.Minute, l, Healthy, "")
		if changed, err := l.Get("", "t0000"); err != nil || changed.Object["color"] != "blue" {
			t.Errorf("the changed object is %v, %v", changed, err)
		}
	})
}
