package applyset

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/object"
)

// sieve implements lifecycle.Sieve.
type sieve struct {
	applier *Applier
	memory  *memory
}

func (s sieve) Shown(child *unstructured.Unstructured) bool {
	ref := object.RefOf(child)
	s.memory.dropShown(ref.Scope(), child.GetResourceVersion())
	return s.memory.memo(ref).Covers(child)
}

func (s sieve) IsForeign(before, after *unstructured.Unstructured) (node string, isForeign bool) {
	return s.memory.memo(object.RefOf(after)).Node, decide.IsForeignChange(s.applier.opts.Name, before, after)
}
