package applyset_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead/bulkhead/applyset"
)

func TestATeardownReportsADeleteThatOutlivedTheOneBefore(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.T.Context())
		defer cancel()
		woken := make(chan applyset.Ref, 1)
		go func() { _ = w.applier.Start(ctx, func(parent applyset.Ref) { woken <- parent }) }()
		synctest.Wait()
		w.apply(w.children("ConfigMap slow")...)
		w.Delete("App p")

		w.once(http.MethodDelete, "slow", func() { time.Sleep(10 * time.Second) })
		w.expect(w.tearDown(), "has not answered yet")
		<-woken
		result := w.tearDown()
		w.expect(result, "deleted ConfigMap default/slow")
		w.check(result.TornDown, "the teardown is not complete")
	})
}
