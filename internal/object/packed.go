package object

import (
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead/internal/rawjson"
)

// Packed is a server's answer, to keep until a cache has caught up. Most are
// dropped within their pass. The others shrink to the form that a cache has, since a burst has many.
type Packed struct {
	UID             types.UID
	ResourceVersion string

	mu      sync.Mutex
	content map[string]any // until it has shrunk
	split   rawjson.Split
}

// Pack takes an object that came from JSON, and that must not change until Shrink.
func Pack(object *unstructured.Unstructured) *Packed {
	return &Packed{UID: object.GetUID(), ResourceVersion: object.GetResourceVersion(), content: object.Object}
}

// Shrink may be called again, and on nil.
func (p *Packed) Shrink() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.content != nil {
		data, _ := rawjson.Marshal(p.content) // it came from JSON
		p.content = nil
		p.split = rawjson.Text(data).Split()
	}
}

// Unpack returns a copy of the object, which must not be changed.
func (p *Packed) Unpack() *unstructured.Unstructured {
	p.Shrink()
	content, _ := p.split.ReadOnly().(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

// IsNewerThan reports whether p, which may be nil, is a later version of an object.
func (p *Packed) IsNewerThan(object *unstructured.Unstructured) bool {
	return p != nil && Older(object.GetResourceVersion(), p.ResourceVersion)
}
