package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// tuneCollector lets the heap grow between collections by half, or by leastGrowth if that is more. A large
// heap is mostly cached text, which is cheap to collect, and a small one would else be collected all the time.
// It runs again after each collection: the caches fill within a second, and a small heap's setting would triple them.
func tuneCollector() {
	const leastGrowth = 12 << 20
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*leastGrowth/(live[0].Value.Uint64()+1), 50), 200)))

	garbage := new(*byte) // with a pointer, so that it shares its allocation with nothing
	runtime.AddCleanup(garbage, func(struct{}) { tuneCollector() }, struct{}{})
}
