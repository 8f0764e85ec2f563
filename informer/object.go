package informer

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"sync"
	"unique"
	"weak"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/rawjson"
)

type key struct{ namespace, name string }

func (k key) compare(other key) int {
	return cmp.Or(strings.Compare(k.namespace, other.namespace), strings.Compare(k.name, other.name))
}

// An object is one version of a Kubernetes object, kept as the server's JSON.
// Its content does not change once it is stored.
type object struct {
	key
	uid, version string
	content      rawjson.Split
	// kind stands in for apiVersion and kind, which list items may lack.
	kind *metav1.TypeMeta

	seats []seat // guarded by the watcher's mutex

	mu      sync.Mutex
	decoded weak.Pointer[unstructured.Unstructured]
}

func newObject(text rawjson.Text, kind *metav1.TypeMeta, metadataOnly bool) (*object, error) {
	o := &object{kind: kind}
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
		return nil, errors.New("the server sent an object with no name")
	}
	if metadataOnly {
		text = `{"metadata":` + metadata + `}`
	}
	o.content = text.Split()
	return o, nil
}

// decode returns a copy for the caller to keep.
func (o *object) decode() *unstructured.Unstructured {
	content, _ := o.content.Value().(map[string]any)
	if content["kind"] == nil {
		content["apiVersion"], content["kind"] = o.kind.APIVersion, o.kind.Kind
	}
	// Callers keep these for long, and a slice of the text would keep all of it alive.
	if metadata, ok := content["metadata"].(map[string]any); ok {
		for _, field := range [...][2]string{{"namespace", o.namespace}, {"name", o.name}, {"uid", o.uid}, {"resourceVersion", o.version}} {
			if field[1] != "" {
				metadata[field[0]] = field[1]
			}
		}
	}
	return &unstructured.Unstructured{Object: content}
}

// shared returns a read-only copy. Indexes and handlers get the same one,
// until the garbage collector finds that none of them uses it.
func (o *object) shared() *unstructured.Unstructured {
	o.mu.Lock()
	defer o.mu.Unlock()
	u := o.decoded.Value()
	if u == nil {
		u = o.decode()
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
	return o.content == other.content && *o.kind == *other.kind || reflect.DeepEqual(o.decode(), other.decode())
}
