package applyset

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// A payload is what we want an object to be.
type payload struct {
	body        map[string]any // as it is created
	steady      map[string]any // without the ignored paths
	ignored     []fieldpath.Path
	secretPaths []string
	tag         string
	// wanted digests all of it, secrets too, and never leaves the process.
	wanted string
}

func (p *Pass) buildPayload(j *job, object map[string]any, typed bool, secretPaths []string) (err error) {
	j.secretPaths = secretPaths
	if j.body, err = clean(object, j.ref.Namespace, typed); err != nil {
		return err
	}
	metadata := kube.Map(j.body, "metadata")
	p.addOwnership(j, metadata)
	if j.ignored, err = parsePaths(j.policy.Ignore, j.body); err != nil {
		return fmt.Errorf("ignore: %w", err)
	}
	secret, err := parsePaths(secretPaths, j.body)
	if err != nil {
		return fmt.Errorf("secret paths: %w", err)
	}
	if redact.IsSecret(j.body) {
		secret = append(secret, fieldpath.Path{{Name: "data"}, {Kind: fieldpath.WildcardKind}})
	}

	t := tag{
		Version: 1, Parent: p.ref.String(), Node: j.node.ID, Order: j.node.order, DependsOn: j.node.DependsOn,
		Keep: j.policy.Keep, SecretPaths: secretPaths, Seal: p.seal(j.ref),
	}
	whole, public, err := fingerprints(j.body, j.ignored, secret)
	if err != nil {
		return err
	}
	if !j.policy.CreateOnly {
		t.Fingerprint = public
	}
	text, _ := json.Marshal(t) // strings and numbers always marshal
	j.tag = string(text)
	if j.wanted = digest(text); !j.policy.CreateOnly {
		j.wanted += whole
	}
	kube.Map(metadata, "annotations")[marks.Member] = j.tag

	if j.steady = j.body; len(j.ignored) > 0 {
		j.steady, _ = copyJSON(j.body) // it was marshalled above
		for _, path := range j.ignored {
			path.Remove(j.steady)
		}
		p.addMarks(j, j.steady)
	}
	return nil
}

// clean returns the object without what the server owns. It shares all but its metadata with the original.
func clean(object map[string]any, namespace string, typed bool) (map[string]any, error) {
	body, metadata := kube.WithMetadata(object)
	for _, key := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
		"deletionGracePeriodSeconds", "managedFields", "selfLink", "generateName", "namespace",
	} {
		delete(metadata, key)
	}
	if namespace != "" {
		metadata["namespace"] = namespace
	}
	for _, key := range []string{"finalizers", "ownerReferences"} {
		// On a custom resource, an empty one makes every apply a change.
		if list, isList := metadata[key].([]any); metadata[key] == nil || isList && len(list) == 0 {
			delete(metadata, key)
		}
	}
	for _, key := range []string{"labels", "annotations"} {
		entries, err := stringMap(metadata[key])
		if err != nil {
			return nil, fmt.Errorf("metadata.%s: %w", key, err)
		}
		metadata[key] = marks.Without(entries)
	}
	if typed {
		delete(body, "status") // a Go struct cannot leave it out
	}
	if redact.IsSecret(body) {
		return body, foldStringData(body)
	}
	return body, nil
}

// foldStringData moves stringData into data, or a key that is dropped later would stay for good.
func foldStringData(secret map[string]any) error {
	plain, err := stringMap(secret["stringData"])
	if err != nil {
		return fmt.Errorf("stringData: %w", err)
	}
	data, err := stringMap(secret["data"])
	if err != nil {
		return fmt.Errorf("data: %w", err)
	}
	delete(secret, "stringData")
	if len(plain) > 0 {
		folded := map[string]any{}
		maps.Copy(folded, data)
		for key, value := range plain {
			text, _ := value.(string)
			folded[key] = base64.StdEncoding.EncodeToString([]byte(text))
		}
		secret["data"] = folded
	}
	return nil
}

// stringMap checks for a map of strings. Its errors quote no value.
func stringMap(value any) (map[string]any, error) {
	switch value := value.(type) {
	case nil:
		return nil, nil
	case map[string]string:
		entries := make(map[string]any, len(value))
		for key, text := range value {
			entries[key] = text
		}
		return entries, nil
	case map[string]any:
		var wrong []string
		for key, entry := range value {
			if _, ok := entry.(string); !ok && entry != nil {
				wrong = append(wrong, key)
			}
		}
		if len(wrong) > 0 {
			return nil, fmt.Errorf("the value of %q is not a string", slices.Min(wrong))
		}
		return value, nil
	}
	return nil, fmt.Errorf("want a map of strings, not %T", value)
}

func (p *Pass) addOwnership(j *job, metadata map[string]any) {
	labels := kube.Map(metadata, "labels")
	for key, value := range p.memberLabels() {
		if labels[key] = value; value == nil {
			delete(labels, key)
		}
	}
	legal := p.ref.Namespace == "" || p.ref.Namespace == j.ref.Namespace
	if p.opts.OwnerReferences && legal && !j.policy.Keep && !j.ref.isHolder() {
		owners, _ := metadata["ownerReferences"].([]any)
		child := &unstructured.Unstructured{Object: j.body}
		if !slices.ContainsFunc(child.GetOwnerReferences(), func(o metav1.OwnerReference) bool { return o.UID == p.parentUID }) {
			metadata["ownerReferences"] = append(slices.Clip(owners), map[string]any{
				"apiVersion": p.given.GetAPIVersion(), "kind": p.ref.Kind, "name": p.ref.Name, "uid": string(p.parentUID),
				"controller": metav1.GetControllerOfNoCopy(child) == nil,
			})
		}
	}
}

// memberLabels are the labels of every member, with nil for those that it must lack.
func (p *Pass) memberLabels() map[string]any {
	labels := map[string]any{marks.PartOf: p.id, marks.Manager: p.opts.Name}
	for _, key := range p.opts.InheritLabels {
		labels[key] = kube.Map(p.given.Object, "metadata", "labels")[key]
	}
	return labels
}

// addMarks puts back our labels and tag, which no ignore rule may remove.
func (p *Pass) addMarks(j *job, body map[string]any) {
	for key, value := range p.memberLabels() {
		if value != nil {
			_ = unstructured.SetNestedField(body, value, "metadata", "labels", key) // both are maps or absent
		}
	}
	_ = unstructured.SetNestedField(body, j.tag, "metadata", "annotations", marks.Member)
}

func parsePaths(texts []string, body map[string]any) ([]fieldpath.Path, error) {
	paths := make([]fieldpath.Path, len(texts))
	for i, text := range texts {
		path, err := fieldpath.Parse(text)
		if err != nil {
			return nil, err
		}
		if path[0].Name == "stringData" && redact.IsSecret(body) {
			path[0].Name = "data"
		}
		paths[i] = path
	}
	return paths, nil
}

// fingerprints digests body without the ignored paths, and also without the secret ones.
func fingerprints(body map[string]any, ignored, secret []fieldpath.Path) (whole, public string, err error) {
	if len(ignored)+len(secret) > 0 {
		if body, err = copyJSON(body); err != nil {
			return "", "", err
		}
	}
	without := func(paths []fieldpath.Path) (string, error) {
		for _, path := range paths {
			path.Blank(body)
		}
		data, err := json.Marshal(body)
		return digest(data), err
	}
	if whole, err = without(ignored); err != nil || len(secret) == 0 {
		return whole, whole, err
	}
	public, err = without(secret)
	return whole, public, err
}

// copyJSON is a deep copy that takes plain Go values too, such as an int.
func copyJSON(object map[string]any) (copied map[string]any, err error) {
	data, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(data, &copied)
	return copied, err
}
