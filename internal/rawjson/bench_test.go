//go:build unix

package rawjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	utiljson "k8s.io/apimachinery/pkg/util/json"
)

const parents = 10_000

// BenchmarkFleet keeps the ten children of 10,000 parents in each form, and reads each child once.
// children.jsonl is what kube-apiserver 1.34 returns for one parent of e2e/workload/app.yaml.
func BenchmarkFleet(b *testing.B) {
	children, err := os.ReadFile("testdata/children.jsonl")
	if err != nil {
		b.Fatal(err)
	}
	alike := fleet(children)
	// A key that names the parent leaves no two children with the same shape.
	unlike := fleet(bytes.ReplaceAll(children, []byte("load.example.com/app"), []byte("example.com/app-00000")))

	unmarshal := func(data []byte) any {
		var content map[string]any
		if err := utiljson.Unmarshal(data, &content); err != nil {
			b.Fatal(err)
		}
		return content
	}
	split := func(data []byte) Split { return Text(data).Split() }

	b.Run("bytes", func(b *testing.B) { measure(b, alike, bytes.Clone, unmarshal) })
	b.Run("split", func(b *testing.B) { measure(b, alike, split, Split.Value) })
	b.Run("split-unlike", func(b *testing.B) { measure(b, unlike, split, Split.Value) })

	encodeAll := func(b *testing.B, marshal func(any) ([]byte, error)) {
		var objects []any
		for _, data := range alike[:len(alike)/parents] {
			objects = append(objects, unmarshal(data))
		}
		began := cpuTime(b)
		for range b.N * parents {
			for _, object := range objects {
				if _, err := marshal(object); err != nil {
					b.Fatal(err)
				}
			}
		}
		b.ReportMetric((cpuTime(b)-began).Seconds()/float64(b.N), "cpu-s")
	}
	b.Run("marshal", func(b *testing.B) { encodeAll(b, Marshal) })
	b.Run("marshal-standard", func(b *testing.B) { encodeAll(b, json.Marshal) })
}

// ownValues matches what no two objects have in common: the uids, the digests, the versions and the time of day.
var ownValues = regexp.MustCompile(`[0-9a-f-]{36}|applyset-([\w-]{43})|(?:fingerprint|seal)\\":\\"([\w-]{16})|"resourceVersion":"(\d+)|T(\d\d:\d\d:\d\d)Z`)

// fleet returns a copy of the children for each parent, named after it and with values of its own.
func fleet(children []byte) (objects [][]byte) {
	random := rand.New(rand.NewPCG(1, 1))
	matches := ownValues.FindAllSubmatchIndex(children, -1)
	for i := range parents {
		renamed := bytes.ReplaceAll(children, []byte("app-00000"), fmt.Appendf(nil, "app-%05d", i))
		for _, match := range matches {
			match = slices.DeleteFunc(slices.Clone(match), func(at int) bool { return at < 0 })
			for at := match[len(match)-2]; at < match[len(match)-1]; at++ { // the group, if there is one
				renamed[at] = byte('0' + random.IntN(10))
			}
		}
		objects = append(objects, bytes.Split(bytes.TrimSpace(renamed), []byte("\n"))...)
	}
	return objects
}

func measure[Form any](b *testing.B, objects [][]byte, store func([]byte) Form, read func(Form) any) {
	var heap int64
	var storing, reading time.Duration
	for range b.N {
		empty := liveHeap()
		began := cpuTime(b)
		cache := make([]Form, len(objects))
		for i, data := range objects {
			cache[i] = store(data)
		}
		storing += cpuTime(b) - began
		heap += liveHeap() - empty

		began = cpuTime(b)
		for _, form := range cache {
			if read(form) == nil {
				b.Fatal("a child reads as null")
			}
		}
		reading += cpuTime(b) - began
		runtime.KeepAlive(cache)
	}
	runtime.KeepAlive(objects)
	b.ReportMetric(float64(heap)/float64(b.N)/(1<<20), "heap-MiB")
	b.ReportMetric(storing.Seconds()/float64(b.N), "store-cpu-s")
	b.ReportMetric(reading.Seconds()/float64(b.N), "read-cpu-s")
}

// liveHeap collects several times, since a shape is freed only in a cycle after its model.
func liveHeap() int64 {
	for range 3 {
		runtime.GC()
		time.Sleep(100 * time.Millisecond)
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// cpuTime is that of the whole process, so it includes the collector and leaves out other programs.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
