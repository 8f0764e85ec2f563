// Package defaults knows what kube-apiserver does to built-in objects in code,
// where no schema shows it: the defaults that Kubernetes documents, and a few rewrites.
//
// A missing entry costs a false alarm, and a wrong one hides drift. So an entry
// states its conditions in full, and the differential test checks it.
package defaults

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/internal/fieldpath"
)

type fields = map[string]any

// Struct is one value of a built-in Go struct, during an update. Nothing in it is changed.
type Struct struct {
	Type          string // as in schemas.Schema.Name
	Field         string // its name in the struct above
	Applied, Live map[string]any
	Kind          string         // of the whole object
	Root          map[string]any // the whole applied object
}

// Convert does what the server does to a whole object on its way in.
// It may change the top level of object.
func Convert(kind schema.GroupVersionKind, object map[string]any) map[string]any {
	text, ok := object["stringData"].(fields)
	if kind.Group != "" || kind.Kind != "Secret" || !ok {
		return object
	}
	data, ok := object["data"].(fields)
	if !ok && object["data"] != nil {
		return object
	}
	data, malformed := with(data, nil), fields{}
	for key, value := range text {
		if plain, ok := value.(string); ok || value == nil {
			data[key] = base64.StdEncoding.EncodeToString([]byte(plain))
		} else {
			malformed[key] = value
		}
	}
	object["data"], object["stringData"] = data, malformed
	return object
}

// Amended returns s.Applied with what the server adds to, or rounds in, fields that are set.
func (s Struct) Amended() map[string]any {
	switch s.Type {
	case "core/v1.ResourceRequirements", "core/v1.VolumeResourceRequirements":
		return rounded(s.Applied, "limits", "requests")
	case "core/v1.ResourceQuotaSpec":
		return rounded(s.Applied, "hard")
	case "core/v1.PersistentVolumeSpec":
		return rounded(s.Applied, "capacity")
	case "core/v1.LimitRangeItem":
		return limitRangeItem(rounded(s.Applied, "max", "min", "default", "defaultRequest", "maxLimitRequestRatio"))
	case "meta/v1.ObjectMeta":
		if s.Kind == "Namespace" {
			return s.keep("labels", "kubernetes.io/metadata.name")
		}
		if s.Kind == "DaemonSet" && s.isRootMetadata() {
			return s.keep("annotations", "deprecated.daemonset.template.generation")
		}
	case "core/v1.ServiceSpec":
		if _, isMap := s.Applied["sessionAffinityConfig"].(fields); isMap && s.Applied["sessionAffinity"] != "ClientIP" {
			return with(s.Applied, fields{"sessionAffinityConfig": nil})
		}
	case "core/v1.PodSpec":
		return s.podSpec()
	case "core/v1.NamespaceSpec": // only the finalize subresource changes them
		if _, isList := s.Applied["finalizers"].([]any); isList || s.Applied["finalizers"] == nil {
			return with(s.Applied, fields{"finalizers": s.Live["finalizers"]})
		}
	}
	return s.Applied
}

func (s Struct) isRootMetadata() bool {
	return s.Live["uid"] != nil && s.Live["resourceVersion"] != nil
}

// keep restores a key of a map field that the server maintains.
func (s Struct) keep(field, key string) fields {
	applied, isMap := s.Applied[field].(fields)
	live, _ := s.Live[field].(fields)
	if live[key] == nil || !isMap && s.Applied[field] != nil {
		return s.Applied
	}
	return with(s.Applied, fields{field: with(applied, fields{key: live[key]})})
}

func (s Struct) podSpec() fields {
	spec := rounded(s.Applied, "overhead")
	if name, _ := spec["serviceAccountName"].(string); name != "" {
		if _, isText := spec["serviceAccount"].(string); isText {
			spec = with(spec, fields{"serviceAccount": name}) // a deprecated alias
		}
	}
	tolerations, isList := spec["tolerations"].([]any)
	if s.Kind != "Pod" || !isList && spec["tolerations"] != nil {
		return spec
	}
	// Admission adds these two to a Pod that says nothing about them.
	live, _ := s.Live["tolerations"].([]any)
	for _, item := range live {
		added, _ := item.(fields)
		key := added["key"]
		covers := func(item any) bool {
			t, _ := item.(fields)
			return (t["key"] == key || unset(t["key"])) && (t["effect"] == "NoExecute" || unset(t["effect"]))
		}
		isDefault := (key == "node.kubernetes.io/not-ready" || key == "node.kubernetes.io/unreachable") && added["tolerationSeconds"] == int64(300)
		if isDefault && !slices.ContainsFunc(tolerations, covers) {
			tolerations = append(slices.Clip(tolerations), added)
			spec = with(spec, fields{"tolerations": tolerations})
		}
	}
	return spec
}

func limitRangeItem(item fields) fields {
	if item["type"] != "Container" {
		return item
	}
	for _, rule := range [][2]string{{"default", "max"}, {"defaultRequest", "default"}, {"defaultRequest", "min"}} {
		own, isMap := item[rule[0]].(fields)
		if fallback, _ := item[rule[1]].(fields); len(fallback) > 0 && (isMap || item[rule[0]] == nil) {
			item = with(item, fields{rule[0]: with(fallback, own)})
		}
	}
	return item
}

// rounded rounds the amounts in the named resource lists up to a whole milli.
func rounded(object fields, lists ...string) fields {
	for _, name := range lists {
		amounts, _ := object[name].(fields)
		for key, value := range amounts {
			if q, ok := Quantity(value); ok && !q.RoundUp(resource.Milli) {
				amounts = with(amounts, fields{key: q.String()})
				object = with(object, fields{name: amounts})
			}
		}
	}
	return object
}

// Parsing takes time that grows with the exponent's value.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{4}`)

// Quantity reads a JSON string or number as the server does.
func Quantity(value any) (resource.Quantity, bool) {
	text := strings.TrimSpace(fieldpath.Text(value))
	if len(text) > 100 || hugeExponent.MatchString(text) {
		return resource.Quantity{}, false
	}
	q, err := resource.ParseQuantity(text)
	return q, err == nil
}

func with(base, changes fields) fields {
	out := make(fields, len(base)+len(changes))
	maps.Copy(out, base)
	maps.Copy(out, changes)
	return out
}

func unset(value any) bool { return value == nil || value == "" }
