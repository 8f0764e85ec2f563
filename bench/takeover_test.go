//go:build takeover

package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

const sites = 20

var (
	childKinds = []string{"ConfigMap", "Deployment", "Secret", "Service"}
	kroKinds   = []string{"CustomResourceDefinition", "ResourceGraphDefinition", "GraphRevision", "Site"}
)

// TestTakeOverFromKro moves the instances that the real kro made to rgd-controller.
func TestTakeOverFromKro(t *testing.T) {
	m := newMove(t)
	stopKro := m.start(kro, "-leader-elect", "-leader-election-namespace=default")
	m.Load("../examples/rgd-controller/testdata/site.yaml")
	m.await(func() error { return m.hasStatus("ResourceGraphDefinition", "site", "state:Active") })
	for i := range sites {
		m.Apply(fmt.Sprintf(`{apiVersion: kro.run/v1alpha1, kind: Site, metadata: {name: site-%d}, spec: {settings: {color: red, size: large}, pages: [a, b]}}`, i))
	}
	m.await(func() error { return m.count("Deployment", sites) })
	m.rollOut()
	m.await(func() error {
		return errors.Join(m.count("Secret", sites), m.count("Service", 2*sites), m.allReady("reason:AllResourcesReady"))
	})
	m.says(m.preview(), "kro still runs")
	stopKro()

	// What can happen between the two controllers.
	m.SetStatus("Deployment", "site-0", "{availableReplicas: null, readyReplicas: null}") // a node waits
	m.Patch("Site", "site-1", "{spec: {pages: [a]}}")                                     // a prune is owed
	m.Patch("Site", "site-2", "{spec: {image: 'nginx:2'}}")                               // a rollout is owed
	m.Delete("Site", "site-3")

	versions, want := m.versions(), m.children()
	preview := m.preview()
	t.Log(preview)
	m.says(preview, "would delete Service default/site-1-b", "image of Deployment.apps default/site-2", "site-3 is being deleted",
		"Step by step", "18 to take over, 2 that stay kro's")
	must(t, same("versions after the preview", m.versions(), versions))

	stop := m.start(ours)
	m.await(func() error { return m.hasStatus("ResourceGraphDefinition", "site", "-take-over=kro") })
	stop()
	versions["ResourceGraphDefinition site"] = m.versions()["ResourceGraphDefinition site"]
	must(t, same("versions without the flag", m.versions(), versions))

	m.start(ours, "-take-over=kro")
	for _, child := range []string{"ConfigMap site-3", "Deployment site-3", "Secret site-3", "Service site-3-a", "Service site-3-b"} {
		delete(want, child)
	}
	m.await(func() error {
		return errors.Join(same("kro's finalizers", m.heldByKro(), []string{"Site site-1", "Site site-2"}),
			m.hasStatus("Site", "site-1", "take-over=accept"), m.hasStatus("Site", "site-2", "take-over=accept"), m.allApplied(sites-3))
	})
	must(t, same("children after the take-over", m.children(), want))
	must(t, same("kro's label", m.Get("Deployment", "site-4").GetLabels()["kro.run/instance-name"], "site-4"))

	for _, site := range []string{"site-1", "site-2"} {
		m.Patch("Site", site, "{metadata: {annotations: {rgd.bulkhead/take-over: accept}}}")
	}
	m.Patch("Site", "site-4", "{spec: {settings: {color: blue, size: null}, pages: [b, c]}}")
	m.Delete("Site", "site-0") // whose Secret no pass here has wanted
	m.await(func() error { return m.count("Site", sites-2) })
	m.await(func() error {
		m.rollOut()
		return errors.Join(same("kro's finalizers", m.heldByKro(), nil), m.allReady("state:ACTIVE"),
			same("settings", fmt.Sprint(m.Get("ConfigMap", "site-4").Object["data"]), "map[color:blue]"),
			same("the new image", strings.Contains(m.children()["Deployment site-2"], "nginx:2"), true),
			same("pages", []bool{m.Exists("Service", "site-1-b"), m.Exists("Service", "site-4-a"), m.Exists("Service", "site-4-c")}, []bool{false, false, true}),
			m.count("Secret", sites-2))
	})
	for child, now := range m.children() {
		if !slices.Contains([]string{"Deployment site-2", "ConfigMap site-4", "Service site-4-c"}, child) {
			must(t, same(child, now, want[child]))
		}
	}

	for _, site := range m.List("Site") {
		m.Delete("Site", site.GetName())
	}
	m.Delete("ResourceGraphDefinition", "site")
	m.await(func() error {
		return errors.Join(m.count("Site", 0), m.count("ResourceGraphDefinition", 0), same("children", len(m.children()), 0))
	})
}

type move struct {
	*clustertest.Cluster
	t          *testing.T
	kubeconfig string
	commands   map[string][]string
}

func newMove(t *testing.T) move {
	plane := controlplane.Private(t, controlplane.Options{})
	m := move{clustertest.Wrap(t, plane.Admin.Config), t, plane.Admin.Kubeconfig, map[string][]string{}}
	programs, err := newPrograms(t.TempDir(), "")
	must(t, err)
	for _, name := range []string{kro, ours} {
		controller, err := programs.controller(t.Context(), name, "")
		must(t, err)
		m.commands[name] = controller.Command
		m.Load(controller.CRDs...)
	}
	return m
}

func (m move) command(name string, flags ...string) *exec.Cmd {
	cmd := exec.Command(m.commands[name][0], slices.Concat(m.commands[name][1:], flags)...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+m.kubeconfig)
	return cmd
}

func (m move) start(name string, flags ...string) (stop func()) {
	var log strings.Builder
	cmd := m.command(name, flags...)
	cmd.Stderr = &log
	must(m.t, cmd.Start())
	stop = sync.OnceFunc(func() {
		if err := errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()); err != nil || m.t.Failed() {
			m.t.Logf("%s ended with %v:\n%s", name, err, log.String()[max(0, log.Len()-4000):])
		}
	})
	m.t.Cleanup(stop)
	return stop
}

func (m move) preview() string {
	out, err := m.command(ours, "-take-over=preview").CombinedOutput()
	if err != nil {
		m.t.Fatalf("%v:\n%s", err, out)
	}
	return string(out)
}

func (m move) await(check func() error) {
	m.t.Helper()
	controlplane.Eventually(m.t, 2*time.Minute, func() error {
		time.Sleep(250 * time.Millisecond) // a check lists much
		return check()
	})
}

func same[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}
