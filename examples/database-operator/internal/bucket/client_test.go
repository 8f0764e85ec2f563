package bucket

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestEachCallCanBeRepeated(t *testing.T) {
	var store Mock
	server := httptest.NewServer(store.Handler())
	defer server.Close()
	client := Client{Address: server.URL}

	for _, settings := range []Settings{{RetentionDays: 7}, {RetentionDays: 7}, {RetentionDays: 30}} {
		made, err := client.Ensure(t.Context(), "logs", settings)
		if err != nil || made.URL != "s3://logs" || store.Buckets()["logs"] != settings {
			t.Errorf("Ensure(%v) = %v, %v; the store has %v", settings, made, err, store.Buckets())
		}
	}
	for range 2 {
		if err := client.Delete(t.Context(), "logs"); err != nil || len(store.Buckets()) > 0 {
			t.Errorf("Delete = %v; the store has %v", err, store.Buckets())
		}
	}
}

func TestARefusalIsAnError(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer server.Close()
	client := Client{Address: server.URL}

	_, ensureErr := client.Ensure(t.Context(), "logs", Settings{})
	for _, err := range []error{ensureErr, client.Delete(t.Context(), "logs")} {
		if err == nil || !strings.Contains(err.Error(), "bucket logs: the store answers 503") {
			t.Errorf("the error is %v", err)
		}
	}
}
