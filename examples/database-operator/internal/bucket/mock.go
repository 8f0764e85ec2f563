package bucket

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"sync"
)

// Mock is a store in memory. It has the methods of [Client], so a test can use it with no socket.
// The zero value is empty.
type Mock struct {
	mu      sync.Mutex
	buckets map[string]Settings
}

// Ensure is as [Client.Ensure].
func (m *Mock) Ensure(_ context.Context, name string, settings Settings) (Bucket, error) {
	return m.put(name, settings), nil
}

// Delete is as [Client.Delete].
func (m *Mock) Delete(_ context.Context, name string) error {
	m.remove(name)
	return nil
}

// Buckets returns the settings of each bucket, by name.
func (m *Mock) Buckets() map[string]Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := map[string]Settings{}
	maps.Copy(all, m.buckets)
	return all
}

// Handler serves the store's API, and lists the buckets at GET /buckets.
func (m *Mock) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /buckets", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(m.Buckets()) // it fails only if the client has gone
	})
	mux.HandleFunc("PUT /buckets/{name}", func(w http.ResponseWriter, r *http.Request) {
		var settings Settings
		if err := json.NewDecoder(r.Body).Decode(&settings); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(m.put(r.PathValue("name"), settings))
	})
	mux.HandleFunc("DELETE /buckets/{name}", func(w http.ResponseWriter, r *http.Request) {
		if !m.remove(r.PathValue("name")) {
			http.NotFound(w, r)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	return mux
}

func (m *Mock) put(name string, settings Settings) Bucket {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.buckets == nil {
		m.buckets = map[string]Settings{}
	}
	m.buckets[name] = settings
	return Bucket{URL: "s3://" + name}
}

func (m *Mock) remove(name string) (existed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, existed = m.buckets[name]
	delete(m.buckets, name)
	return existed
}
