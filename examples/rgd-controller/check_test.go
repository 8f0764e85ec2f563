package main

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	const header = "apiVersion: kro.run/v1alpha1\nkind: ResourceGraphDefinition\nmetadata: {name: a}\nspec:\n  schema: {kind: A, apiVersion: v1}\n"
	const nested = header + "  resources: [{id: x, template: {apiVersion: kro.run/v1alpha1, kind: ResourceGraphDefinition, metadata: {name: x}, spec: {scheme: {}}}}]"
	for _, c := range []struct {
		paths       []string
		stdin, want string
		fails       bool
	}{
		{paths: []string{"sample"}, want: "webapp.yaml:1: webapp: ok"},
		{paths: []string{"-"}, stdin: "\ufeff# none\r\n---\r\n" + header, want: "a: ok"},
		{paths: []string{"-"}, stdin: nested, want: "warning: kro.run/v1alpha1 ResourceGraphDefinition is not checked"},
		{paths: []string{"-", "crd.yaml"}, stdin: nested, want: "did you mean schema?", fails: true},
		{paths: []string{"absent.yaml", "-"}, stdin: header, want: "no such file or directory\n-:1: a: ok", fails: true},
		{paths: []string{"crd.yaml"}, fails: true},
		{fails: true},
	} {
		var out strings.Builder
		if err := check(t.Context(), c.paths, strings.NewReader(c.stdin), &out); (err != nil) != c.fails || !strings.Contains(out.String(), c.want) {
			t.Errorf("%v: have %v and %q, want %q", c.paths, err, out.String(), c.want)
		}
	}
}
