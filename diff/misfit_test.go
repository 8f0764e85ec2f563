package diff_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead/diff"
)

// Each of these would make structured-merge-diff refuse the whole object, or overlook an item.
func TestMisfits(t *testing.T) {
	const (
		ownA    = `'k:{"name":"A"}': {.: {}, f:name: {}, f:value: {}}`
		ownMain = `f:containers: {'k:{"name":"m"}': {.: {}, f:name: {}, f:env: {` + ownA + `}}}`
		envPath = "spec.containers[name=m].env"
	)
	env := func(items string) string { return pod + "spec: {containers: [{name: m, env: " + items + "}]}" }
	for _, c := range []struct {
		name, desired, live, ours string
		want                      []string
	}{
		{name: "an unknown field stays",
			desired: pod + "spec: {hostname: b}", live: pod + "spec: {hostname: a, future: {a: [1]}}", ours: "f:hostname: {}",
			want: []string{`replace spec.hostname ["a","b"] owned`}},
		{name: "an unknown list merges as managedFields records it",
			desired: pod + "spec: {future: [{name: A, value: b}]}", live: pod + "spec: {future: [{name: X}, {name: A, value: a}]}",
			ours: "f:future: {" + ownA + "}", want: []string{`replace spec.future[name=A].value ["a","b"] owned`}},
		{name: "an unknown field that we no longer want",
			desired: pod + "spec: {hostname: a}", live: pod + "spec: {hostname: a, future: 1}", ours: "f:hostname: {}, f:future: {}",
			want: []string{"remove spec.future [1,null] unsure owned"}},
		{name: "a wrong type stays",
			desired: pod + "spec: {hostname: a}", live: pod + "spec: {hostname: a, volumes: 1, priority: {a: b}, affinity: [a]}"},
		{name: "a wrong type is replaced",
			desired: env("[{name: A, value: a}]"), live: env("{A: a}"), ours: ownMain,
			want: []string{"replace " + envPath + ` [{"A":"a"},[{"name":"A","value":"a"}]] owned`}},
		{name: "items of a wrong type keep their places",
			desired: env("[{name: A, value: b}]"), live: env("[1, {name: A, value: a}, null, [a], 1, {value: nameless}]"), ours: ownMain,
			want: []string{"replace " + envPath + `[name=A].value ["a","b"] owned`}},
		{name: "a set with an object in it",
			desired: pod + "metadata: {finalizers: [a]}", live: pod + "metadata: {finalizers: [{a: b}]}",
			want: []string{`add metadata.finalizers[=a] [null,"a"]`}},
		{name: "another's duplicates stay",
			desired: env("[{name: A, value: b}]"), live: env("[{name: X}, {name: A, value: a}, {name: X, value: x}]"), ours: ownMain,
			want: []string{"replace " + envPath + `[name=A].value ["a","b"] owned`}},
		{name: "our duplicates become one",
			desired: env("[{name: A, value: a}]"), live: env("[{name: A, value: a}, {name: A, value: b}]"), ours: ownMain,
			want: []string{"remove " + envPath + `[name=A] [{"name":"A","value":"b"},null] owned`}},
		{name: "duplicates that we want and have",
			desired: env("[{name: A, value: a}, {name: A, value: b}]"), live: env("[{name: A, value: a}, {name: A, value: b}]")},
		{name: "duplicates that we want",
			desired: env("[{name: A, value: a}, {name: A, value: b}]"), live: env("[{name: X}, {name: A, value: a}]"), ours: ownMain,
			want: []string{"add " + envPath + `[name=A] [null,{"name":"A","value":"b"}] unsure owned`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			live := object(t, c.live, "us Apply {f:spec: {"+c.ours+"}}")
			if c.ours == "" {
				live = object(t, c.live)
			}
			result, err := diff.Compare(object(t, c.desired), live, diff.Options{Manager: "us"})
			if d := cmp.Diff(c.want, summary(result)); err != nil || d != "" {
				t.Errorf("%v\n%s", err, d)
			}
		})
	}
}

func TestAnItemWithoutItsOptionalKey(t *testing.T) {
	const claim = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\n"
	own := func(device string) string { return `'k:{"device":"` + device + `","driver":"d","pool":"p"}': {}` }
	live := object(t, claim+"status: {devices: [{driver: d, pool: p, device: a}, {driver: d, pool: p, device: b}]}",
		"us Apply/status {f:status: {f:devices: {"+own("a")+", "+own("b")+"}}}")
	result, err := diff.Compare(object(t, claim+"status: {devices: [{driver: d, pool: p, device: a}]}"), live, diff.Options{Manager: "us", Subresource: "status"})
	want := []string{`remove status.devices[device=b,driver=d,pool=p] [{"device":"b","driver":"d","pool":"p"},null] owned`}
	if d := cmp.Diff(want, summary(result)); err != nil || d != "" {
		t.Errorf("%v\n%s", err, d)
	}
}

func TestAMalformedSecretIsNeverQuoted(t *testing.T) {
	bodies := []string{"data: {a: b}", "data: hunter22", "data: [hunter22, hunter22]", "data: {a: [hunter22]}", "stringData: {a: {b: hunter22}}"}
	sets := []string{"{f:data: {f:a: {}}}", "{f:data: hunter22}", `{f:data: {'k:{"hunter22': {}}}`, "{f:data: {hunter22: {}}}"}
	for _, desired := range bodies {
		for _, live := range bodies {
			for _, set := range sets {
				result, err := diff.Compare(object(t, secret+desired), object(t, secret+live, "us Apply "+set), diff.Options{Manager: "us"})
				if text := fmt.Sprintf("%#v %v", result, err); strings.Contains(text, "hunter22") {
					t.Errorf("%s over %s with %s: %s", desired, live, set, text)
				}
			}
		}
	}
}
