package informer

import (
	"cmp"
	"reflect"
	"strings"
	"sync"
	"unique"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/informer/internal/wire"
	"github.com/bulkhead/bulkhead/internal/rawjson"
)

type key struct{ namespace, name string }

func (k key) compare(other key) int {
	return cmp.Or(strings.Compare(k.namespace, other.namespace), strings.Compare(k.name, other.name))
}

// An object is one version of a Kubernetes object. Its content does not change once it is stored.
type object struct {
	key
	uid, version string
	seats        []seat // guarded by the watcher's mutex

	// A typed watch keeps the value. If there is a flaw, that is the last version that had none, or nil.
	value Object
	flaw  *DecodeError

	// Any other watch keeps the server's JSON.
	content rawjson.Split
	// kind stands in for apiVersion and kind, which list items may lack.
	kind    *metav1.TypeMeta
	mu      sync.Mutex
	decoded weak.Pointer[unstructured.Unstructured]
}

// A form is how a watch keeps its objects.
type form interface {
	object(s *source, item wire.Item) *object
	readsProtobuf() bool
}

// jsonForm keeps objects in little memory, and decodes them for each read.
type jsonForm struct {
	transform func(*unstructured.Unstructured)
}

func (jsonForm) readsProtobuf() bool { return false }

func (f jsonForm) object(s *source, item wire.Item) *object {
	w := s.watcher
	o := &object{kind: s.kind}
	text := item.JSON
	metadata := text.Field("metadata")
	for name, value := range metadata.Fields() {
		switch name {
		case "namespace":
			o.namespace = unique.Make(value.String()).Value()
		case "name":
			o.name = value.String()
		case "uid":
			o.uid = value.String()
		case "resourceVersion":
			o.version = value.String()
		}
	}
	if o.name == "" {
		return o
	}
	if w.target.MetadataOnly {
		text = `{"metadata":` + metadata + `}`
	}
	o.content = text.Split()
	if f.transform != nil {
		w.registry.guard(w.target, "Transform", func() { o.apply(f.transform) })
	}
	if uid, _ := o.content.StringAt("metadata", "uid"); uid == o.uid {
		o.uid = uid // this equal string is part of the content, so the copy can be freed
	}
	return o
}

func (o *object) apply(transform func(*unstructured.Unstructured)) {
	u := o.decode()
	transform(u)
	u.SetName(o.name) // restores the metadata, should that be gone
	data, err := rawjson.Marshal(u.Object)
	if err != nil {
		panic(err) // the transform's fault, and reported as such
	}
	o.content = rawjson.Text(data).Split()
}

func (o *object) isTyped() bool { return o.kind == nil }

// isReadable reports whether there is anything to show to an index or a handler. It may be called on nil.
func (o *object) isReadable() bool { return o != nil && (o.flaw == nil || o.value != nil) }

// fallBackTo gives a flawed object, before it is stored, the value of the version that it replaces.
func (o *object) fallBackTo(before *object) {
	if !o.isReadable() && before.isReadable() && before.uid == o.uid {
		o.value = before.value
	}
}

func (o *object) label(key string) (value string, found bool) {
	return o.content.StringAt("metadata", "labels", key)
}

// decode returns a copy for the caller to keep.
func (o *object) decode() *unstructured.Unstructured { return o.completed(o.content.Value()) }

// readOnly returns a copy that shares some of its parts with others.
func (o *object) readOnly() *unstructured.Unstructured { return o.completed(o.content.ReadOnly()) }

func (o *object) completed(value any) *unstructured.Unstructured {
	content, _ := value.(map[string]any)
	if content["kind"] == nil {
		content["apiVersion"], content["kind"] = o.kind.APIVersion, o.kind.Kind
	}
	// Callers keep these for long, and a slice of the text would keep all of it alive.
	if metadata, ok := content["metadata"].(map[string]any); ok {
		for _, field := range [...][2]string{{"namespace", o.namespace}, {"name", o.name}, {"uid", strings.Clone(o.uid)}, {"resourceVersion", o.version}} {
			if field[1] != "" {
				delete(metadata, field[0]) // Go grows a map of eight entries even to overwrite one, and most metadata has eight
				metadata[field[0]] = field[1]
			}
		}
	}
	return &unstructured.Unstructured{Object: content}
}

// shared returns a read-only copy. Indexes and handlers get the same one,
// until the garbage collector finds that none of them uses it.
func (o *object) shared() Object {
	if o.isTyped() {
		return o.value
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	u := o.decoded.Value()
	if u == nil {
		u = o.readOnly()
		o.decoded = weak.Make(u)
	}
	return u
}

// equal looks past the resourceVersion, since a change to a CRD can change how
// its objects read without a write to them.
func (o *object) equal(other *object) bool {
	if o.version != other.version || o.uid != other.uid {
		return false
	}
	if o.flaw != nil || other.flaw != nil {
		return o.flaw != nil && other.flaw != nil
	}
	if o.isTyped() {
		return reflect.DeepEqual(o.value, other.value)
	}
	return o.content == other.content && *o.kind == *other.kind || reflect.DeepEqual(o.decode(), other.decode())
}
