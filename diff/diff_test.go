package diff_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/manifest"
)

const (
	thing   = "apiVersion: example.com/v1\nkind: Thing\n"
	pod     = "apiVersion: v1\nkind: Pod\n"
	secret  = "apiVersion: v1\nkind: Secret\n"
	service = "apiVersion: v1\nkind: Service\n"
	sts     = "apiVersion: apps/v1\nkind: StatefulSet\n"
)

// object parses a manifest. Each entry is "manager operation[/subresource] fields".
func object(t testing.TB, text string, entries ...string) *unstructured.Unstructured {
	t.Helper()
	parse := func(text string) *unstructured.Unstructured {
		doc := manifest.Read("test", []byte(text))[0]
		if doc.Err != nil {
			t.Fatal(doc.Err)
		}
		return doc.Object
	}
	u := parse(text)
	var managed []any
	for _, entry := range entries {
		parts := strings.SplitN(entry, " ", 3)
		operation, subresource, _ := strings.Cut(parts[1], "/")
		managed = append(managed, map[string]any{"manager": parts[0], "operation": operation, "subresource": subresource,
			"apiVersion": u.GetAPIVersion(), "fieldsV1": parse(thing + "set: " + parts[2]).Object["set"]})
	}
	if managed != nil {
		if err := unstructured.SetNestedSlice(u.Object, managed, "metadata", "managedFields"); err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func summary(result diff.Result) (lines []string) {
	for _, c := range result.Changes {
		values, _ := json.Marshal([]any{c.Old, c.New})
		line := fmt.Sprintf("%s %s %s", c.Op, c.Path, values)
		for _, flag := range []struct {
			set  bool
			name string
		}{{c.Unsure, "unsure"}, {c.Masked, "masked"}, {c.Owned, "owned"}, {c.Managers != nil, fmt.Sprint(c.Managers)}} {
			if flag.set {
				line += " " + flag.name
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestCompare(t *testing.T) {
	env := func(items string) string { return pod + "spec: {containers: [{name: m, env: " + items + "}]}" }
	ownEnv := func(set string) string {
		return `us Apply {f:spec: {f:containers: {'k:{"name":"m"}': {.: {}, f:name: {}, f:env: ` + set + `}}}}`
	}
	for _, c := range []struct {
		name, desired, live string
		entries             []string
		opts                diff.Options
		want                []string
	}{
		{name: "nothing is known, and nothing is nothing",
			desired: thing + "metadata: {annotations: {}}\nspec: {a: {env: []}, b: {env: null, annotations: {}}, c: [{env: []}]}",
			live:    thing + "spec: {a: {}, c: [{env: null}]}"},
		{name: "nothing is known, and an empty selector is something",
			desired: thing + "spec: {from: [{namespaceSelector: {}}], emptyDir: {}, nodeSelector: {}}",
			live:    thing + "spec: {from: [{}]}",
			want:    []string{"add spec.emptyDir [null,{}] unsure", "add spec.from[0].namespaceSelector [null,{}] unsure"}},
		{name: "an empty value wipes a full one",
			desired: thing + "spec: {args: []}", live: thing + "spec: {args: [a]}",
			want: []string{`remove spec.args [["a"],null] unsure`}},
		{name: "list keys come from managedFields",
			desired: thing + "ports: [{port: 80, name: b}]",
			live:    thing + "ports: [{port: 1, protocol: TCP}, {port: 80, protocol: TCP, name: a}]",
			entries: []string{`us Apply {f:ports: {'k:{"port":80,"protocol":"TCP"}': {.: {}, f:port: {}, f:name: {}}}}`},
			want:    []string{`replace ports[port=80,protocol=TCP].name ["a","b"] owned`}},
		{name: "an item is ours by the entry alone",
			desired: env("[{name: A}, {name: B}]"), live: env("[]"),
			entries: []string{ownEnv(`{'k:{"name":"A"}': {.: {}, f:name: {}}}`)},
			want: []string{`add spec.containers[name=m].env[name=A] [null,{"name":"A"}] owned`,
				`add spec.containers[name=m].env[name=B] [null,{"name":"B"}]`}},
		{name: "all of an atomic value has its owners",
			desired: service + "spec: {selector: {a: b}}", live: service + "spec: {selector: {a: c}}",
			entries: []string{"us Update {f:spec: {f:selector: {}}}", "b Apply {f:spec: {f:selector: {}}}"},
			want:    []string{`replace spec.selector.a ["c","b"] [b us]`}},
		{name: "order",
			desired: env("[{name: B}, {name: A}]"), live: env("[{name: A}, {name: X}, {name: B}]"),
			want: []string{`reorder spec.containers[name=m].env [["name=A","name=X","name=B"],["name=X","name=B","name=A"]]`}},
		{name: "a null key matches no stored item",
			desired: pod + "spec: {imagePullSecrets: [{name: null}]}", live: pod + "spec: {imagePullSecrets: [{}]}",
			want: []string{`add spec.imagePullSecrets[name=null] [null,{"name":null}] unsure`}},
		{name: "a default that the apply triggers",
			desired: sts + "spec: {updateStrategy: {type: ''}}", live: sts + "spec: {updateStrategy: {type: RollingUpdate}}",
			want: []string{"add spec.updateStrategy.rollingUpdate [null,{}]"}},
		{name: "what the server refuses, even if it is empty or ignored",
			desired: pod + "metadata: {generation: a}\nspec: {volumes: {}, hostNetwork: '', typo: null}\nstatus: {typo: 1}", live: pod + "spec: {}",
			want: []string{`add spec.hostNetwork [null,""] unsure`, "add spec.typo [null,null] unsure", "add spec.volumes [null,{}] unsure",
				`add metadata.generation [null,"a"] unsure`, "add status.typo [null,1] unsure"}},
		{name: "a field that a newer server has",
			desired: pod + "spec: {future: {a: 1}}", live: pod + "spec: {future: {a: 1}}"},
		{name: "a quantity that would take forever to parse",
			desired: pod + "spec: {overhead: {cpu: '1e-999999999'}}", live: pod + "spec: {overhead: {cpu: 1m}}",
			want: []string{`replace spec.overhead.cpu ["1m","1e-999999999"]`}},

		{name: "ignored paths, with indexes that count in desired",
			desired: env("[{name: A, value: a}, {name: B, value: b}]"), live: env("[{name: X}, {name: A, value: x}, {name: B, value: x}]"),
			opts: diff.Options{IgnorePaths: []string{"spec.containers[*].env[1].value"}},
			want: []string{`replace spec.containers[name=m].env[name=A].value ["x","a"]`}},
		{name: "what an ignore rule empties is gone",
			desired: pod + "spec: {affinity: {nodeAffinity: {}}}", live: pod + "metadata: {annotations: {k: v}}\nspec: {}",
			entries: []string{"us Apply {f:metadata: {f:annotations: {f:k: {}}}}"},
			opts:    diff.Options{IgnorePaths: []string{"metadata.annotations.k", "spec.affinity.nodeAffinity"}}},
		{name: "ignored managers",
			desired: sts + "spec: {replicas: 1, serviceName: a}", live: sts + "spec: {replicas: 5, serviceName: b}",
			entries: []string{"hpa Update/scale {f:spec: {f:replicas: {}}}", "edit Update {f:spec: {f:serviceName: {}}}"},
			opts:    diff.Options{IgnoreManagers: []string{"hpa"}},
			want:    []string{`replace spec.serviceName ["b","a"] [edit]`}},
		{name: "the status subresource",
			desired: thing + "spec: {a: 1}\nstatus: {a: 2}", live: thing + "spec: {a: 0}\nstatus: {a: 1, b: 1, c: 1}",
			entries: []string{"us Apply {f:spec: {f:a: {}}}", "us Apply/status {f:status: {f:a: {}, f:b: {}}}"},
			opts:    diff.Options{Subresource: "status"},
			want:    []string{"replace status.a [1,2] owned", "remove status.b [1,null] unsure owned"}},
		{name: "managedFields show that status is a subresource",
			desired: thing + "status: {a: 2}", live: thing + "status: {a: 1}",
			entries: []string{"them Update/status {f:status: {f:a: {}}}"}},

		{name: "a Secret",
			desired: secret + "metadata: {annotations: {copy: is hunter22, kubectl.kubernetes.io/last-applied-configuration: x}}\nstringData: {a: hunter22, pin: 1234}",
			live:    secret + "data: {a: b2xk}",
			want: []string{`replace data.a ["***","***"] masked`, `add metadata.annotations.copy [null,"is ***"]`,
				`add metadata.annotations["kubectl.kubernetes.io/last-applied-configuration"] [null,"***"] masked`, `add stringData.pin [null,"***"] unsure masked`}},
		{name: "a mask follows its item",
			desired: env("[{name: A, value: new}, {name: B, value: b}]"), live: env("[{name: X}, {name: A, value: old}, {name: B}]"),
			opts: diff.Options{SecretPaths: []string{"spec.containers[0].env[0].value"}},
			want: []string{`replace spec.containers[name=m].env[name=A].value ["***","***"] masked`, `add spec.containers[name=m].env[name=B].value [null,"b"]`}},
		{name: "a masked item that is renamed",
			desired: env("[{name: B, value: new}]"), live: env("[{name: A, value: old}]"),
			entries: []string{ownEnv(`{'k:{"name":"A"}': {.: {}}}`)},
			opts:    diff.Options{SecretPaths: []string{"spec.containers[0].env[0].value"}},
			want: []string{`add spec.containers[name=m].env[name=B] [null,{"name":"B","value":"***"}] masked`,
				`remove spec.containers[name=m].env[name=A] [{"name":"A","value":"***"},null] masked owned`}},
		{name: "a masked value that moves in an atomic list",
			desired: thing + "args: [-v, new]", live: thing + "args: [old]",
			opts: diff.Options{SecretPaths: []string{"args[1]"}},
			want: []string{`replace args[0] ["***","***"] masked`, `add args[1] [null,"***"] masked`}},
		{name: "masked keys stay out of paths",
			desired: pod + "metadata: {labels: {new: a, newer: b}}\nspec: {containers: [{name: new}]}", live: pod + "spec: {}",
			opts: diff.Options{SecretPaths: []string{"metadata.labels", "spec.containers[0].name"}},
			want: []string{`add metadata.labels [null,"***"] masked`, `add spec.containers[0] [null,{"name":"***"}] masked`}},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.opts.Manager = "us"
			result, err := diff.Compare(object(t, c.desired), object(t, c.live, c.entries...), c.opts)
			if d := cmp.Diff(c.want, summary(result)); err != nil || d != "" {
				t.Errorf("%v\n%s", err, d)
			}
		})
	}
}

func TestNoLiveObject(t *testing.T) {
	var none *corev1.Secret
	result, err := diff.Compare(object(t, secret+"stringData: {a: b}"), none, diff.Options{})
	want := []string{`add apiVersion [null,"v1"]`, `add kind [null,"Secret"]`, `add stringData [null,{"a":"***"}] masked`}
	if d := cmp.Diff(want, summary(result)); err != nil || d != "" {
		t.Errorf("%v\n%s", err, d)
	}
}

func TestTypedObjects(t *testing.T) {
	result, err := diff.Compare(&corev1.Secret{StringData: map[string]string{"a": "same", "b": "new"}},
		&corev1.Secret{Data: map[string][]byte{"a": []byte("same")}}, diff.Options{})
	if d := cmp.Diff([]string{`add data.b [null,"***"] masked`}, summary(result)); err != nil || d != "" {
		t.Errorf("%v\n%s", err, d)
	}
}

func TestOwnershipAlone(t *testing.T) {
	live := object(t, thing+"spec: {a: 1, b: 2}", "us Apply {f:spec: {f:a: {}}}", "them Apply {f:spec: {f:a: {}, f:b: {}}}")
	result, err := diff.Compare(object(t, thing+"spec: {b: 2}"), live, diff.Options{Manager: "us"})
	if want := "would start owning spec.b\nwould stop owning spec.a\n"; err != nil || result.String() != want {
		t.Errorf("%v\n%s", err, result)
	}
}

func TestBadArguments(t *testing.T) {
	good := object(t, pod)
	cyclic := object(t, pod)
	cyclic.Object["self"] = cyclic.Object
	for want, c := range map[string]struct {
		desired, live runtime.Object
		opts          diff.Options
	}{
		"desired is nil":                       {nil, good, diff.Options{}},
		"desired: nested more than 1000":       {cyclic, good, diff.Options{}},
		"cannot compare v1 Pod with v1 Secret": {good, &corev1.Secret{}, diff.Options{}},
		"managedFields: entry 0":               {good, object(t, pod, "a Apply {f:a: 1}"), diff.Options{}},
		`IgnorePaths[0]: path "a["`:            {good, good, diff.Options{IgnorePaths: []string{"a["}}},
		`subresource "scale"`:                  {good, good, diff.Options{Subresource: "scale"}},
	} {
		if _, err := diff.Compare(c.desired, c.live, c.opts); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestRendering(t *testing.T) {
	result := diff.Result{Changes: []diff.Change{
		{Path: "data.conf", Op: diff.Replace, Old: "a\nb\nc\n", New: "a\n\x1b[2J\nc\n", Managers: []string{"edit"}},
		{Path: "spec.a", Op: diff.Remove, Old: []any{"<x>"}, Unsure: true, Reason: "why"},
	}}
	want := "data.conf (managed by edit)\n  - b\n  + \"\\x1b[2J\"\nspec.a (unsure: why)\n  - [\"<x>\"]\n"
	if d := cmp.Diff(want, result.String()); d != "" {
		t.Error(d)
	}
	if colored := result.Colored(); !strings.Contains(colored, "\x1b[31m  - b\x1b[0m\n") {
		t.Errorf("got %q", colored)
	}
}

func BenchmarkCompareDeployment(b *testing.B) {
	var c recorded
	for _, c = range readRecorded(b, "cases.jsonl") {
		if c.Name == "sidecar-injected" {
			break
		}
	}
	changed := c.Desired.DeepCopy()
	if err := unstructured.SetNestedField(changed.Object, int64(7), "spec", "replicas"); err != nil {
		b.Fatal(err)
	}
	var typed appsv1.Deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(c.Live.Object, &typed); err != nil {
		b.Fatal(err)
	}
	run := func(name string, desired, live runtime.Object, changes int) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if result, err := diff.Compare(desired, live, diff.Options{Manager: c.Manager}); err != nil || len(result.Changes) != changes {
					b.Fatal(result, err)
				}
			}
		})
	}
	run("clean", c.Desired, c.Live, 0)
	run("drift", changed, c.Live, 1)
	run("typed", c.Desired, &typed, 0)
	b.Run("baseline-marshal", func(b *testing.B) {
		for b.Loop() {
			if _, err := json.Marshal(c.Live.Object); err != nil {
				b.Fatal(err)
			}
		}
	})
}
