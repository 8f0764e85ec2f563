package main

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead/bench/internal/bare"
	"github.com/bulkhead/bulkhead/e2e/workload"
)

func TestBareClientsFollowTheGraph(t *testing.T) {
	r := newOurRenderer(t.Context(), workload.App(), workload.AppCRD())
	must(t, r.compile())
	must(t, r.render())
	text, err := r.parent.MarshalJSON()
	must(t, err)
	var app bare.App
	must(t, json.Unmarshal(text, &app))

	want, have := map[string]any{}, map[string]any{}
	for _, n := range r.graph.Nodes() {
		want[n.ID] = []any{slices.Sorted(slices.Values(n.DependsOn)), r.result.Object(n.ID).Object}
	}
	for _, n := range bare.Nodes() {
		text, err := n.Render(&app, &bare.Observed{ConfigUID: standInUID, DeploymentUID: standInUID})
		must(t, err)
		var child object
		must(t, child.UnmarshalJSON(text))
		observe(&child)
		have[n.ID] = []any{n.Needs, child.Object}
	}
	if diff := cmp.Diff(want, have); diff != "" {
		t.Errorf("(-graph +bare):\n%s", diff)
	}
}

func TestVerdict(t *testing.T) {
	for _, c := range []struct {
		target  target
		figures figures
		want    string
	}{
		{atMost(15), figures{ours: 15}, "met"},
		{atMost(0), figures{ours: 0.01}, "MISSED"},
		{atMost(15), figures{kro: 107}, "-"},
		{fractionOfKro(5), figures{ours: 1}, "-"},
		{fractionOfKro(5), figures{ours: 3, kro: 10}, "MISSED"},
		{times(floor, 1.25), figures{ours: 5, floor: 4}, "met"},
	} {
		if _, have := (row{target: c.target, figures: c.figures}).verdict(); have != c.want {
			t.Errorf("%s for %v is %q, want %q", c.target.text, c.figures, have, c.want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
