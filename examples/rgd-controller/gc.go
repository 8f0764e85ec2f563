package main

import (
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// tuneCollector lets the heap grow between collections by half, or by leastGrowth if that is more. A large
// heap is mostly cached text, which is cheap to collect, and a small one would else be collected all the time.
func tuneCollector() {
	const leastGrowth = 12 << 20
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	for ; ; time.Sleep(time.Second) {
		metrics.Read(live)
		percent := int(min(max(100*leastGrowth/(live[0].Value.Uint64()+1), 50), 200))
		if percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
	}
}
