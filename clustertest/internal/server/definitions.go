package server

import (
	"cmp"
	"maps"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/clustertest/internal/kind"
)

// define serves, changes or withdraws the kinds of a CRD that was just stored or deleted.
func (s *Server) define(before, after *object) {
	if before != nil && after != nil && before.GetGeneration() == after.GetGeneration() {
		return
	}
	resource := schema.ParseGroupResource(cmp.Or(after, before).GetName())
	maps.DeleteFunc(s.kinds, func(served schema.GroupVersionResource, _ *kind.Kind) bool { return served.GroupResource() == resource })
	s.sorted = nil
	if t := s.tables[resource]; t != nil {
		t.wake()
	}
	if after == nil {
		delete(s.tables, resource)
		return
	}
	kinds, _ := kind.FromCRD(after) // it was validated before it was stored
	for _, k := range kinds {
		s.serve(k)
	}
	// As on a real server, the status follows in a write of its own.
	s.commit(kind.Definitions(), after, kind.Established(after))
}
