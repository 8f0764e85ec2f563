package object

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Packed is a server's answer in a tenth of the memory, to keep until a cache
// has caught up. In a burst that is every answer, and few are needed again.
type Packed struct {
	UID             types.UID
	ResourceVersion string
	data            []byte
}

// Pack takes an object that came from JSON.
func Pack(object *unstructured.Unstructured) *Packed {
	data, _ := json.Marshal(object.Object) // so it marshals
	return &Packed{object.GetUID(), object.GetResourceVersion(), data}
}

// Unpack returns a new copy of the object.
func (p *Packed) Unpack() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	_ = utiljson.Unmarshal(p.data, &object.Object) // Pack wrote it
	return object
}

// IsNewerThan reports whether p, which may be nil, is a later version of an object.
func (p *Packed) IsNewerThan(object *unstructured.Unstructured) bool {
	return p != nil && Older(object.GetResourceVersion(), p.ResourceVersion)
}
