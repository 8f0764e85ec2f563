package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// cost is that of one call.
type cost struct{ seconds, allocations, bytes float64 }

type call = func() error

// race gives each call its median round. Calls take turns, so that they meet
// the same noise, and have one core, so that none gains by using more.
func (b *bench) race(ctx context.Context, label string, calls map[string]call) map[string]cost {
	const rounds = 7
	b.progress("in process: %s", label)
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	costs := map[string][]cost{}
	for range rounds {
		for name, f := range calls {
			c, err := round(f, 200*time.Millisecond)
			if b.failed(name+", "+label, cmp.Or(ctx.Err(), err)) {
				return nil
			}
			costs[name] = append(costs[name], c)
		}
	}
	medians := map[string]cost{}
	for name, all := range costs {
		slices.SortFunc(all, func(a, b cost) int { return cmp.Compare(a.seconds, b.seconds) })
		medians[name] = all[rounds/2]
	}
	if f := calls[ours]; f != nil && b.profile != "" {
		b.failed("profile of "+label, profile(filepath.Join(b.profile, label+".cpu.prof"), f))
	}
	return medians
}

func round(f call, length time.Duration) (cost, error) {
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	n, start := 0.0, time.Now()
	for ; n == 0 || time.Since(start) < length; n++ {
		if err := f(); err != nil {
			return cost{}, err
		}
	}
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return cost{elapsed.Seconds() / n, float64(after.Mallocs-before.Mallocs) / n, float64(after.TotalAlloc-before.TotalAlloc) / n}, nil
}

func profile(path string, f call) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		_, err = round(f, 3*time.Second)
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

func column(costs map[string]cost, figure func(cost) float64) figures {
	f := figures{}
	for name, c := range costs {
		f[name] = figure(c)
	}
	return f
}

func milliseconds(c cost) float64 { return c.seconds * 1e3 }

func microseconds(c cost) float64 { return c.seconds * 1e6 }
