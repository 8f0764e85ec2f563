package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"
)

func TestTheCollectorIsTunedAfterEachCollection(t *testing.T) {
	const stale = 777
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	tuneCollector()
	for round := range 3 {
		debug.SetGCPercent(stale)
		for deadline := time.Now().Add(time.Minute); ; {
			runtime.GC()
			if metrics.Read(percent); percent[0].Value.Uint64() != stale {
				break
			}
			if time.Now().After(deadline) {
				t.Fatalf("round %d: the setting outlived the collections of a minute", round)
			}
		}
	}
}
