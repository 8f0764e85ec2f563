package schemas_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/schemas"
)

// fakeServer serves one kind, whose only field is named after the revision.
type fakeServer struct {
	revision, requests, downloads atomic.Int32
	down, hung                    atomic.Bool
}

func (f *fakeServer) RoundTrip(r *http.Request) (*http.Response, error) {
	f.requests.Add(1)
	if f.hung.Load() {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	code, body := http.StatusOK, ""
	switch path := r.URL.Path; {
	case f.down.Load():
		code = http.StatusServiceUnavailable
	case path == "/apis/example.com/v1":
		body = `{"resources": [{"name": "widgets", "kind": "Widget"}]}`
	case path == "/openapi/v3":
		body = fmt.Sprintf(`{"paths": {"apis/example.com/v1": {"serverRelativeURL": "/openapi/v3/apis/example.com/v1?hash=%d"}}}`, f.revision.Load())
	case path == "/openapi/v3/apis/example.com/v1":
		f.downloads.Add(1)
		body = fmt.Sprintf(`{"components": {"schemas": {"W": {"type": "object", "properties": {"f%d": {"$ref": "#/components/schemas/W"}},
			"x-kubernetes-group-version-kind": [{"group": "example.com", "version": "v1", "kind": "Widget"}]}}}}`, f.revision.Load())
	default:
		code = http.StatusNotFound
	}
	return &http.Response{StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func withFakeServer(t *testing.T, test func(*testing.T, *fakeServer, schemas.Source)) {
	synctest.Test(t, func(t *testing.T) {
		server := &fakeServer{}
		source, err := schemas.FromCluster(&rest.Config{Host: "http://127.0.0.1", Transport: server})
		if err != nil {
			t.Fatal(err)
		}
		test(t, server, source)
	})
}

func TestClusterDownloadsOnlyWhatChanged(t *testing.T) {
	withFakeServer(t, func(t *testing.T, server *fakeServer, source schemas.Source) {
		first := kindOf(t, source, "example.com/v1", "Widget")
		expect(t, first.Schema, map[string]string{"f0.f0.f0": "object granular"})
		if kindOf(t, source, "example.com/v1", "Widget"); server.requests.Load() != 3 {
			t.Errorf("%d requests, want 3 and then none", server.requests.Load())
		}
		time.Sleep(time.Second)
		if kindOf(t, source, "example.com/v1", "Widget") != first || server.downloads.Load() != 1 {
			t.Error("an unchanged kind was loaded again")
		}
		server.revision.Add(1)
		time.Sleep(time.Second)
		expect(t, kindOf(t, source, "example.com/v1", "Widget").Schema, map[string]string{"f1": "object granular"})
	})
}

func TestClusterFailureIsNotAbsence(t *testing.T) {
	withFakeServer(t, func(t *testing.T, server *fakeServer, source schemas.Source) {
		gadget := schema.FromAPIVersionAndKind("example.com/v1", "Gadget")
		for _, gvk := range []schema.GroupVersionKind{gadget, {Group: "other.com", Version: "v1", Kind: "A"}, {Group: "..", Version: "v1"}} {
			if _, err := source.Kind(t.Context(), gvk); !errors.Is(err, schemas.ErrNotFound) {
				t.Errorf("%v: %v", gvk, err)
			}
		}
		server.down.Store(true)
		time.Sleep(time.Second)
		kindOf(t, source, "example.com/v1", "Widget")
		if _, err := source.Kind(t.Context(), gadget); err == nil || errors.Is(err, schemas.ErrNotFound) {
			t.Errorf("while down: %v", err)
		}
	})
}

func TestClusterHonoursTheDeadline(t *testing.T) {
	withFakeServer(t, func(t *testing.T, server *fakeServer, source schemas.Source) {
		server.hung.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		_, err := source.Kind(ctx, schema.FromAPIVersionAndKind("example.com/v1", "Widget"))
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != time.Second {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
		time.Sleep(time.Minute) // the shared load gives up too
		server.hung.Store(false)
		kindOf(t, source, "example.com/v1", "Widget")
	})
}
