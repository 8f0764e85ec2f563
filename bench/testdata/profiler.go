// With -profile this file is laid over rgd-controller's, which so needs no flag or port for it.
package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"syscall"
	"time"
)

// init profiles until SIGUSR1, and then stops the controller.
func init() {
	prefix := fmt.Sprint(os.Getenv("BENCH_PROFILE"), "-", time.Now().Format("150405"))
	must := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	cpu, err := os.Create(prefix + ".cpu.prof")
	must(err)
	heap, err := os.Create(prefix + ".heap.prof")
	must(err)
	runtime.MemProfileRate = 128 << 10
	must(pprof.StartCPUProfile(cpu))
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGUSR1)
	go func() {
		<-stop
		pprof.StopCPUProfile()
		runtime.GC()
		must(pprof.WriteHeapProfile(heap))
		must(syscall.Kill(os.Getpid(), syscall.SIGTERM))
	}()
}
