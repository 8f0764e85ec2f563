// This file is laid over rgd-controller's, which so needs no flag or port for a soak.
package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/metrics"
	"time"
)

// init keeps the goroutines and the live heap in a file.
func init() {
	file := os.Getenv("BENCH_GAUGES")
	if file == "" {
		return
	}
	go func() {
		heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for range time.Tick(time.Second) {
			metrics.Read(heap)
			if err := os.WriteFile(file+".new", fmt.Appendln(nil, runtime.NumGoroutine(), heap[0].Value.Uint64()), 0o600); err != nil {
				log.Fatal(err)
			}
			if err := os.Rename(file+".new", file); err != nil {
				log.Fatal(err)
			}
		}
	}()
}
