package bubble

import (
	"context"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// running holds each *Bubble by its id.
var running sync.Map

// apimachinery keeps its handlers in variables with no lock, so this is the only
// safe time to change them. Outside a Run they do what they did.
func init() {
	utilruntime.PanicHandlers = slices.Insert(utilruntime.PanicHandlers, 0, catchPanic)
	for i, handler := range utilruntime.ErrorHandlers {
		// One of them sleeps until just after the last error, which on a fake clock can be years ahead.
		utilruntime.ErrorHandlers[i] = func(ctx context.Context, err error, message string, keysAndValues ...any) {
			if current() == nil {
				handler(ctx, err, message, keysAndValues...)
			}
		}
	}
}

func current() *Bubble {
	found, _ := running.Load(currentID())
	b, _ := found.(*Bubble)
	return b
}

type panicKey struct{}

// WithOnPanic is [Bubble.OnPanic] on real time, as far as the context is passed on.
func WithOnPanic(ctx context.Context, onPanic func(value any)) context.Context {
	return context.WithValue(ctx, panicKey{}, onPanic)
}

// catchPanic ends the goroutine, whose next act would be to end the process.
func catchPanic(ctx context.Context, value any) {
	onPanic, _ := ctx.Value(panicKey{}).(func(any))
	if b := current(); b != nil {
		onPanic = b.OnPanic
	}
	if onPanic != nil {
		onPanic(value)
		runtime.Goexit()
	}
}

// showLabels makes the runtime print a goroutine's labels when it panics.
var showLabels = sync.OnceFunc(func() {
	_ = os.Setenv("GODEBUG", strings.TrimSuffix("tracebacklabels=1,"+os.Getenv("GODEBUG"), ",")) // the name is valid
})
