package applyset

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

const (
	// PartOfLabel holds the ID of the set that an object belongs to.
	PartOfLabel = marks.PartOf
	// ManagerLabel holds Options.Name on every member, for a cache to select by.
	ManagerLabel = marks.Manager
	// AbandonAnnotation set to "true" on a parent lets its teardown end
	// without waiting for what it cannot see or delete.
	AbandonAnnotation = "bulkhead/abandon"
)

// A tag is what a member carries about itself, so that removing it needs no template.
type tag struct {
	Version     int      `json:"v"`
	Parent      string   `json:"parent"`
	Node        string   `json:"node"`
	Order       int      `json:"order"`
	DependsOn   []string `json:"dependsOn,omitempty"`
	Keep        bool     `json:"keep,omitempty"`
	SecretPaths []string `json:"secretPaths,omitempty"`
	// Fingerprint is of what we last wanted, without what is secret or ignored.
	Fingerprint string `json:"fingerprint,omitempty"`
	// Seal ties the tag to one object of one set, so that a copy proves nothing.
	Seal string `json:"seal"`
}

func digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

func (p *Pass) seal(ref Ref) string {
	return digest([]byte(strings.Join([]string{p.opts.Name, p.id, ref.Group, ref.Kind, ref.Namespace, ref.Name}, "/")))
}

func readTag(object *unstructured.Unstructured) tag {
	var t tag
	if json.Unmarshal([]byte(kube.Annotation(object, marks.Member)), &t) != nil || t.Version != 1 {
		return tag{}
	}
	return t
}

// A standing is how an object relates to the set.
type standing struct {
	tag
	// ours permits a write, and proven a delete: the server itself says that
	// we set the label, which anyone can copy.
	ours, proven bool
}

func (p *Pass) standingOf(object *unstructured.Unstructured) standing {
	t := readTag(object)
	sealed := t.Seal == p.seal(RefOf(object))
	if !sealed {
		t = tag{Keep: true} // its policy is lost, and may have been to keep it
	}
	label := kube.Label(object, marks.PartOf)
	proven := label == p.id && (p.ownsLabel(object, "Apply") || sealed && p.ownsLabel(object, "Update"))
	return standing{t, proven || sealed && (label == p.id || label == ""), proven}
}

func (p *Pass) ownsLabel(object *unstructured.Unstructured, operation string) bool {
	return kube.Map(kube.FieldsOf(object, p.opts.Name, operation, ""), "f:metadata", "f:labels", "f:"+marks.PartOf) != nil
}

// refuse returns why a foreign object may not be written, or nil if it may be adopted.
func (p *Pass) refuse(object *unstructured.Unstructured, adopt bool) error {
	var owner string
	switch label := kube.Label(object, marks.PartOf); {
	case label != "" && label != p.id:
		if owner = readTag(object).Parent; owner == "" {
			owner = "the set " + label
		}
		return notOwned(object, fmt.Errorf("it belongs to %s", owner))
	case adopt:
		return nil
	case metav1.GetControllerOfNoCopy(object) != nil:
		controller := metav1.GetControllerOfNoCopy(object)
		owner = "is controlled by " + controller.Kind + " " + controller.Name
	case len(p.otherManagers(object)) > 0:
		owner = "is managed by " + strings.Join(p.otherManagers(object), ", ")
	default:
		owner = "is in no set"
	}
	return notOwned(object, errors.New("it already exists and "+owner+"; the adopt policy would take it over"))
}

func notOwned(object *unstructured.Unstructured, err error) error {
	return &Error{Ref: RefOf(object), Reason: NotOwned, Retryable: true, Err: err}
}

func (p *Pass) otherManagers(object *unstructured.Unstructured) []string {
	var names []string
	for _, entry := range object.GetManagedFields() {
		if entry.Manager != p.opts.Name {
			names = append(names, entry.Manager)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
