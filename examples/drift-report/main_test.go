package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/manifest"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

func apply(t *testing.T, plane *controlplane.Plane, manager, resource, namespace, text string) {
	t.Helper()
	doc := manifest.Read("test", []byte(text))[0]
	if doc.Err != nil {
		t.Fatal(doc.Err)
	}
	client := dynamic.NewForConfigOrDie(plane.Admin.Config).Resource(doc.Object.GroupVersionKind().GroupVersion().WithResource(resource))
	controlplane.Eventually(t, time.Minute, func() error { // a new CRD takes a moment
		_, err := client.Namespace(namespace).Apply(t.Context(), doc.Object.GetName(), doc.Object, metav1.ApplyOptions{FieldManager: manager, Force: true})
		return err
	})
}

func configMap(name, data string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, annotations: {}}\ndata: %s\n", name, data)
}

type output struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.b.String()
}

func verdicts(t *testing.T, stdout string) (lines []string) {
	t.Helper()
	for line := range strings.Lines(stdout) {
		var r objectReport
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatalf("%q: %v", line, err)
		}
		lines = append(lines, r.Name+" "+string(r.Verdict))
	}
	return lines
}

func runOnce(t *testing.T, stdin string, args ...string) (status int, stdout, stderr string) {
	var out, errOut output
	status = run(t.Context(), args, strings.NewReader(stdin), &out, &errOut)
	return status, out.String(), errOut.String()
}

func TestVerdictsAndExitStatus(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	reader := plane.User(t, controlplane.Rule("get", "", "configmaps", "secrets", "namespaces"))
	const secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {word: %s}\n"
	apply(t, plane, "ci", "configmaps", ns, configMap("a", "{x: '1', z: '2'}"))
	apply(t, plane, "ci", "secrets", ns, fmt.Sprintf(secret, "hunter22"))
	same := configMap("a", "{x: '1', z: '2'}")

	for _, c := range []struct {
		name, manifests string
		status          int
		verdicts        []string
		says            string
	}{
		{"clean", same + "---\n{apiVersion: v1, kind: Namespace, metadata: {name: default}}", 0, []string{"a clean", "default clean"}, `"namespace":"","name":"default"`},
		{"dropped key", configMap("a", "{x: '1'}"), 1, []string{"a drift"}, `{"path":"data.z","op":"remove","old":"2","owned":true}`},
		{"unknown field", same + "date: {}\n", 1, []string{"a drift"}, "no such field"},
		{"secret", fmt.Sprintf(secret, "hunter23"), 1, []string{"s drift"}, `"new":"***"`},
		{"missing", same + configMap("b", "{}") + configMap("c, namespace: nowhere", "{}"), 1, []string{"a clean", "b missing", "c missing"}, ""},
		{"forbidden", "{apiVersion: v1, kind: Service, metadata: {name: b}}\n" + same, 2, []string{"b unknown", "a clean"}, "cannot get resource"},
		{"not served", "{apiVersion: example.com/v1, kind: Nothing, metadata: {name: b}}\n" + same, 2, []string{"b unknown", "a clean"}, "Nothing"},
		{"malformed", same + "---\na: b: c\n" + same, 2, []string{"a clean", " unknown", "a clean"}, "<stdin>:7"},
		{"nameless", "{apiVersion: v1, kind: Service}", 2, []string{" unknown"}, "<stdin>:1: metadata.name"},
	} {
		t.Run(c.name, func(t *testing.T) {
			status, stdout, stderr := runOnce(t, c.manifests, "-kubeconfig", reader.Kubeconfig, "-field-manager", "ci", "-n", ns, "-", "-o", "json")
			if d := cmp.Diff(c.verdicts, verdicts(t, stdout)); d != "" || status != c.status || !strings.Contains(stdout, c.says) {
				t.Errorf("status %d, want %d and %q\n%s%s%s", status, c.status, c.says, d, stdout, stderr)
			}
			if strings.Contains(stdout+stderr, "hunter") || strings.Contains(stdout+stderr, "aHVudGVy") {
				t.Errorf("a secret is shown:\n%s%s", stdout, stderr)
			}
		})
	}

	t.Run("text from a folder", func(t *testing.T) {
		dir := t.TempDir()
		for name, text := range map[string]string{"a.yaml": configMap("a", "{x: '3', z: '2'}"), "b.yaml": "a: b: c"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		status, stdout, stderr := runOnce(t, "", "-kubeconfig", reader.Kubeconfig, "-field-manager", "ci", "-n", ns, dir)
		want := "drift    ConfigMap " + ns + "/a\n         data.x\n           - \"1\"\n           + \"3\"\n"
		if status != 2 || stdout != want || !strings.Contains(stderr, filepath.Join(dir, "b.yaml")+":1") {
			t.Errorf("status %d\n%s%s", status, stdout, stderr)
		}
	})
}

func TestADeadConversionWebhookStaysWithItsKind(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	const crd = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: things.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Thing, plural: things}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, served: true, storage: false, schema: {openAPIV3Schema: {type: object}}}
  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %[2]q}}}
`
	webhook := httptest.NewUnstartedServer(http.NotFoundHandler()) // whose certificate the server does not trust
	webhook.Config.ErrorLog = log.New(io.Discard, "", 0)
	webhook.StartTLS()
	defer webhook.Close()
	group := ns + ".example.com"
	apply(t, plane, "ci", "customresourcedefinitions", "", fmt.Sprintf(crd, group, webhook.URL))
	apply(t, plane, "ci", "things", ns, "{apiVersion: "+group+"/v1, kind: Thing, metadata: {name: t}}")
	apply(t, plane, "ci", "configmaps", ns, configMap("a", "{}"))
	controlplane.Eventually(t, time.Minute, func() error {
		status, stdout, _ := runOnce(t, "{apiVersion: "+group+"/v2, kind: Thing, metadata: {name: t}}\n"+configMap("a", "{}"),
			"-kubeconfig", plane.Admin.Kubeconfig, "-n", ns, "-o", "json", "-")
		if status != 2 || !cmp.Equal(verdicts(t, stdout), []string{"t unknown", "a clean"}) || !strings.Contains(stdout, "conversion webhook") {
			return fmt.Errorf("status %d\n%s", status, stdout)
		}
		return nil
	})
}

func TestWatch(t *testing.T) {
	t.Parallel()
	plane := controlplane.Shared(t)
	ns := plane.Namespace(t)
	reader := plane.User(t)
	plane.Grant(t, reader, ns, controlplane.Rule("list,watch", "", "configmaps"))
	wanted := configMap("a", "{x: '1'}")

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stdout, stderr output
	status := make(chan int, 1)
	go func() {
		status <- run(ctx, []string{"-kubeconfig", reader.Kubeconfig, "-n", ns, "-o", "json", "-watch", "-"},
			strings.NewReader(wanted+"---\n{apiVersion: v1, kind: Service, metadata: {name: s}}"), &stdout, &stderr)
	}()
	await := func(name string, want ...string) {
		t.Helper()
		controlplane.Eventually(t, time.Minute, func() error {
			var got []string
			for _, line := range verdicts(t, stdout.String()) {
				if verdict, found := strings.CutPrefix(line, name+" "); found {
					got = append(got, verdict)
				}
			}
			if !cmp.Equal(got, want) {
				return fmt.Errorf("%s: got %q, want %q\n%s", name, got, want, stderr.String())
			}
			return nil
		})
	}
	await("s", "unknown")
	await("a", "missing")
	apply(t, plane, "kubectl", "configmaps", ns, wanted)
	await("a", "missing", "clean")
	apply(t, plane, "other", "configmaps", ns, configMap("a", "{theirs: '1'}"))
	apply(t, plane, "other", "configmaps", ns, configMap("a", "{x: '2'}"))
	await("a", "missing", "clean", "drift")
	plane.Grant(t, reader, ns, controlplane.Rule("list,watch", "", "services"))
	await("s", "unknown", "missing")
	stop()
	if got := <-status; got != 1 {
		t.Errorf("status %d\n%s", got, stderr.String())
	}
}

func TestBadUsage(t *testing.T) {
	none := filepath.Join(t.TempDir(), "none")
	for want, args := range map[string][]string{
		"no PATH":           {},
		"want text or json": {"-o", "yaml", "-"},
		"not defined":       {"-x"},
		"no objects found":  {"-kubeconfig", none, t.TempDir()},
		"kubeconfig: ":      {"-kubeconfig", none, "-"},
	} {
		if status, _, stderr := runOnce(t, configMap("a", "{}"), args...); status != 2 || !strings.Contains(stderr, want) {
			t.Errorf("%q: status %d, want 2 and %q in:\n%s", args, status, want, stderr)
		}
	}
}

func BenchmarkManyNamespaces(b *testing.B) {
	plane := controlplane.Shared(b)
	var manifests strings.Builder
	for range 300 {
		ns := plane.Namespace(b)
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string]string{"x": "1"}}
		if _, err := plane.Client().CoreV1().ConfigMaps(ns).Create(b.Context(), object, metav1.CreateOptions{}); err != nil {
			b.Fatal(err)
		}
		manifests.WriteString(configMap("a, namespace: "+ns, "{x: '1'}"))
	}
	for b.Loop() {
		if status := run(b.Context(), []string{"-kubeconfig", plane.Admin.Kubeconfig, "-"}, strings.NewReader(manifests.String()), io.Discard, io.Discard); status != 0 {
			b.Fatalf("status %d", status)
		}
	}
}
