package main_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

// run runs the quickstart as a user would. The program checks its own story.
func run(t *testing.T, args ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"run", "."}, args...)...).CombinedOutput()
	if err != nil || !strings.HasSuffix(string(output), "Nothing is left.\n") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestInMemory(t *testing.T) { run(t) }

func TestTwiceOnOneCluster(t *testing.T) {
	kubeconfig := controlplane.Shared(t).Admin.Kubeconfig
	run(t, "-kubeconfig", kubeconfig)
	run(t, "-kubeconfig", kubeconfig)
}
