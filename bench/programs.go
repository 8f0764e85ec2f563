package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/bulkhead/bulkhead/e2e/workload"
)

const (
	ours    = "bulkhead"
	release = "release"
	kro     = "kro"
	flux    = "flux"
	floor   = "floor"

	kroModule = "github.com/kubernetes-sigs/kro"
	// kroRequeue is how long kro may be silent with work still to do.
	kroRequeue = 3 * time.Second
)

func contestants() []string { return []string{ours, release, kro, flux, floor} }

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
		overlay, err := p.overlay()
		if err != nil {
			return c, err
		}
		build = slices.Concat([]string{"-C", "../examples"}, build, []string{"-overlay", overlay, "./rgd-controller"})
		if p.profile != "" {
			c.Command, c.StopSignal = []string{"env", "BENCH_PROFILE=" + filepath.Join(p.profile, label), program}, syscall.SIGUSR1
		} else if label == soakLabel {
			c.Command = []string{"env", "BENCH_GAUGES=" + p.gauges(), program}
		}
	case release:
		source, err := p.releaseSource(ctx)
		if err != nil {
			return c, err
		}
		build = slices.Concat([]string{"-C", filepath.Join(source, "examples")}, build, []string{"-trimpath", "./rgd-controller"})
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

// releaseSource unpacks the commit that the API is checked against.
func (p *programs) releaseSource(ctx context.Context) (string, error) {
	dir := filepath.Join(p.dir, "release-source")
	if p.built[release] {
		return dir, nil
	}
	const unpack = `mkdir -p "$1" && git -C .. archive "$(cat ../hack/api-baseline)" | tar -x -C "$1"`
	if out, err := exec.CommandContext(ctx, "sh", "-c", unpack, "sh", dir).CombinedOutput(); err != nil {
		return "", fmt.Errorf("unpacking the release: %w: %s", err, out)
	}
	return dir, nil
}

func (p *programs) gauges() string { return filepath.Join(p.dir, "gauges") }

func (p *programs) overlay() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	probe := "gauges.go"
	if p.profile != "" {
		probe = "profiler.go"
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(here, "..", "examples", "rgd-controller", probe): filepath.Join(here, "testdata", probe),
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
