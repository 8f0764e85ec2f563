package conformance

import (
	"fmt"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

func names(list object) (names []string) {
	items, _ := list.Object["items"].([]any)
	for _, item := range items {
		names = append(names, (&unstructured.Unstructured{Object: item.(map[string]any)}).GetName())
	}
	return names
}

// await repeats a request, unrecorded, until a real server's own caches have caught up.
func (s *session) await(code int, method, path, body string) {
	s.Helper()
	controlplane.Eventually(s, patience, func() error {
		resp := s.send(method, path, "application/json", body)
		defer resp.Body.Close()
		if resp.StatusCode != code {
			return fmt.Errorf("%s %s: %s, want %d", method, path, resp.Status, code)
		}
		return nil
	})
}

func TestResourceVersionsGrow(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		last := 1
		grows := func(obj object, atLeast int) {
			s.Helper()
			version, err := strconv.Atoi(obj.GetResourceVersion())
			if err != nil || version < last+atLeast {
				s.Errorf("version %q after %d", obj.GetResourceVersion(), last)
			}
			last = version
		}
		grows(s.list(200, k.kind, ""), 1)
		grows(s.apply(201, k.kind, "x", "", k.one), 1)
		grows(s.apply(200, k.kind, "x", "", k.two), 1)
		grows(s.list(200, k.kind, "labelSelector=none"), 0)
		s.delete(200, k.kind, "x", "")
		grows(s.list(200, k.kind, ""), 1)
	})
}

func TestLists(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		s.apply(201, k.kind, "c", "", k.one)
		s.apply(201, k.kind, "a", "labels: {tier: web}", k.one)
		s.apply(201, k.kind, "b", "labels: {tier: db}", k.one)
		for query, want := range inOrder(map[string][]string{
			"":                                  {"a", "b", "c"},
			"labelSelector=tier":                {"a", "b"},
			"labelSelector=tier+notin+(web)":    {"b", "c"},
			"fieldSelector=metadata.name%3Db":   {"b"},
			"fieldSelector=metadata.name!%3Db":  {"a", "c"},
			"fieldSelector=metadata.name%3Dnot": nil,
		}) {
			s.equal(names(s.list(200, k.kind, query)), want)
		}
		s.list(400, k.kind, "labelSelector=a+in")

		page := s.list(200, k.kind, "limit=2")
		s.delete(200, k.kind, "c", "")
		s.apply(201, k.kind, "d", "", k.one)
		rest := s.list(200, k.kind, "limit=2&continue="+url.QueryEscape(page.GetContinue()))
		s.equal(append(names(page), names(rest)...), []string{"a", "b", "c"})
		s.equal(rv(rest), rv(page))
		s.equal(names(s.list(200, k.kind, "resourceVersionMatch=Exact&resourceVersion="+page.GetResourceVersion())), []string{"a", "b", "c"})
	})
}

func TestWatches(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		s.apply(201, k.kind, "old", "", k.one)
		from := "resourceVersion=" + s.list(200, k.kind, "").GetResourceVersion()
		byLabel, byName := s.watch(k.kind, from+"&labelSelector=tier%3Dweb"), s.watch(k.kind, from+"&fieldSelector=metadata.name%3Db")

		s.apply(201, k.kind, "a", "labels: {tier: web}", k.one)
		s.apply(200, k.kind, "a", "labels: {tier: web}", k.one)
		s.apply(201, k.kind, "b", "", k.one)
		s.apply(200, k.kind, "a", "labels: {tier: web}", k.two)
		s.apply(200, k.kind, "a", "labels: {tier: db}", k.two)
		s.apply(200, k.kind, "b", "labels: {tier: web}", k.one)
		s.delete(200, k.kind, "b", "")

		byLabel.expect("ADDED a", "MODIFIED a", "DELETED a", "ADDED b", "DELETED b")
		byName.expect("ADDED b", "MODIFIED b", "DELETED b")
		s.watch(k.kind, from).expect("ADDED a", "ADDED b", "MODIFIED a", "MODIFIED a", "MODIFIED b", "DELETED b")
		s.watch(k.kind, "fieldSelector=metadata.name%3Dold").expect("ADDED old")
		s.watch(k.kind, from+"&labelSelector=none&timeoutSeconds=1").expectEnd()
	})
}

func TestStreamingLists(t *testing.T) {
	t.Parallel()
	streaming := func(t testing.TB) *controlplane.Plane {
		if shared := controlplane.Shared(t); shared.Since(t, 34) {
			return shared
		}
		// They are on by default since 1.34.
		return controlplane.Private(t, controlplane.Options{Flags: map[string]string{"feature-gates": "WatchList=true"}})
	}
	conformOn(t, streaming, func(s *session) {
		for _, k := range []sample{{kind: configMaps, one: "data: {a: one}"}, {kind: widgets, one: "spec: {size: 1}"}} {
			s.apply(201, k.kind, "old", "", k.one)
			s.watch(k.kind, "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true").expect("ADDED old", "BOOKMARK")
		}
	})
}

func inOrder[V any](cases map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, key := range slices.Sorted(maps.Keys(cases)) {
			if !yield(key, cases[key]) {
				return
			}
		}
	}
}
