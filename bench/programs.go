package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/bulkhead/bulkhead/e2e/workload"
)

const (
	ours  = "bulkhead"
	kro   = "kro"
	flux  = "flux"
	floor = "floor"

	kroModule = "github.com/kubernetes-sigs/kro"
	// kroRequeue is how long kro may be silent with work still to do.
	kroRequeue = 3 * time.Second
)

func contestants() []string { return []string{ours, kro, flux, floor} }

// programs builds each contestant when it is first needed. The working directory is this module's.
type programs struct {
	dir, profile string
	built        map[string]bool
}

func newPrograms(dir, profile string) (p *programs, err error) {
	p = &programs{dir: dir, built: map[string]bool{}}
	if profile == "" {
		return p, nil
	}
	if p.profile, err = filepath.Abs(profile); err != nil {
		return nil, err
	}
	return p, os.MkdirAll(p.profile, 0o755)
}

// controller returns the command for one run. The label names its profiles.
func (p *programs) controller(ctx context.Context, name, label string) (workload.Controller, error) {
	program := filepath.Join(p.dir, name)
	c := workload.Controller{Command: []string{program}}
	build := []string{"build", "-buildvcs=false", "-o", program}
	switch name {
	case ours:
		build = append([]string{"-C", "../examples"}, build...)
		if p.profile != "" {
			overlay, err := p.overlay()
			if err != nil {
				return c, err
			}
			build = append(build, "-overlay", overlay)
			c.Command, c.StopSignal = []string{"env", "BENCH_PROFILE=" + filepath.Join(p.profile, label), program}, syscall.SIGUSR1
		}
		build = append(build, "./rgd-controller")
	case kro:
		build = append(build, kroModule+"/cmd/controller")
		c.Command = append(c.Command,
			"-client-qps=100000", "-client-burst=100000", "-dynamic-controller-concurrent-reconciles=8",
			"-metrics-bind-address=0", "-health-probe-bind-address=0", "-pprof-bind-address=127.0.0.1:0",
			"-zap-log-level=info") // as its Helm chart does
		source, err := goCommand(ctx, "list", "-m", "-f", "{{.Dir}}", kroModule)
		if err != nil {
			return c, err
		}
		if c.CRDs, err = filepath.Glob(filepath.Join(source, "helm", "crds", "*.yaml")); err != nil {
			return c, err
		}
	default:
		build, c.Bare = append(build, "./"+name), true
	}
	if !p.built[name] {
		if _, err := goCommand(ctx, build...); err != nil {
			return c, err
		}
		p.built[name] = true
	}
	return c, nil
}

func (p *programs) overlay() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(here, "..", "examples", "rgd-controller", "profiler.go"): filepath.Join(here, "testdata", "profiler.go"),
	}})
	if err != nil {
		return "", err
	}
	file := filepath.Join(p.dir, "overlay.json")
	return file, os.WriteFile(file, text, 0o600)
}

func goCommand(ctx context.Context, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%v: %w", cmd, err)
	}
	return strings.TrimSpace(string(out)), nil
}
