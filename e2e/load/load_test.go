package load_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/e2e/workload"
)

const unrelatedSecrets = 5

func TestLoad(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a real API server")
	}
	run, err := workload.Start(t.Context(), workload.Controller{Command: []string{build(t)}},
		workload.Options{Parents: 10, Secrets: unrelatedSecrets, Quiet: 700 * time.Millisecond, Patience: 2 * time.Minute})
	must(t, err)
	t.Cleanup(func() { must(t, run.Close()) })
	must(t, run.Lifecycle(t.Context()))

	for _, budget := range workload.Budgets() {
		t.Run(budget.Phase, func(t *testing.T) {
			requests := run.Phases[budget.Phase].Requests
			spent, ran := budget.Spent(run)
			t.Logf("%v of %v: %v", spent, budget.Limit, requests)
			switch {
			case !ran:
				t.Error("the phase did not run")
			case spent > budget.Limit:
				t.Error("over budget")
			case spent == 0 && budget.Limit > 0:
				t.Error("the work was done, but no request was counted")
			case budget.ReadOnly && len(requests.Writes()) > 0:
				t.Errorf("want no write, have %v", requests.Writes())
			}
		})
	}

	// What the server never sends cannot be cached.
	t.Run("unrelated Secrets are never fetched", func(t *testing.T) {
		var watch workload.Request
		for _, phase := range run.Phases {
			for _, request := range phase.Requests {
				names, err := run.Exposure(t.Context(), request)
				must(t, err)
				if len(names) > 0 {
					t.Errorf("%s: %s %s reaches %v", phase.Name, request.Verb, request.URI, names)
				}
				if request.Verb == "watch" && request.Object.Resource == "secrets" {
					watch = request
				}
			}
		}
		watch.URI = "/api/v1/secrets?watch=true"
		names, err := run.Exposure(t.Context(), watch)
		must(t, err)
		if len(names) != unrelatedSecrets {
			t.Errorf("without its selector the watch of Secrets should reach all, but reaches %v", names)
		}
	})
}

// build compiles the controller, with the race detector if the test has it.
func build(t *testing.T) string {
	program := filepath.Join(t.TempDir(), "rgd-controller")
	info, _ := debug.ReadBuildInfo()
	race := slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
	out, err := exec.Command("go", "-C", "../../examples", "build", fmt.Sprintf("-race=%t", race), "-buildvcs=false", "-ldflags=-s -w", "-o", program, "./rgd-controller").CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return program
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
