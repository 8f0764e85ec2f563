package main

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

func TestTheCollectorIsTunedAfterEachCollection(t *testing.T) {
	const stale = 777
	percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
	tuneCollector()
	for round := range 3 {
		debug.SetGCPercent(stale)
		controlplane.Eventually(t, time.Minute, func() error {
			runtime.GC()
			if metrics.Read(percent); percent[0].Value.Uint64() == stale {
				return fmt.Errorf("round %d: the setting outlives the collections", round)
			}
			return nil
		})
	}
}
