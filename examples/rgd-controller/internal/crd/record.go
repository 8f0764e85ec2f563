// Package crd works out what to write to a generated CRD, and what that would cost its instances.
package crd

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"io"
	"maps"
	"reflect"
	"strings"
	"time"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/types"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
)

const (
	// Label marks the CRDs that this controller generated.
	Label = "rgd.bulkhead/generated"
	// holderAnnotation names the definition that a CRD comes from.
	holderAnnotation = "rgd.bulkhead/definition"
	recordAnnotation = "rgd.bulkhead/accepted"

	// An object's annotations may take 256 KiB in all.
	maxPackedBytes   = 192 << 10
	maxUnpackedBytes = 16 << 20
)

// A Record is the last accepted state of a definition. It is kept on the CRD, so
// that one write changes both, and a restart finds the graph that was running.
type Record struct {
	Name       string    `json:"-"`
	UID        types.UID `json:"uid"`
	Generation int64     `json:"generation"`
	// Spec is nil if it is too large for an annotation.
	Spec *definition.Spec `json:"spec,omitempty"`
	// Warnings are those of the change that led here.
	Warnings []string `json:"warnings,omitempty"`
	// Waves and Soak are the definition's schedule. Earlier is only kept with waves.
	Waves   string        `json:"waves,omitempty"`
	Soak    time.Duration `json:"soak,omitempty"`
	Earlier []Earlier     `json:"earlier,omitempty"`
}

// Holder returns the name of the definition that a CRD, which may be nil, comes from.
func Holder(crd *apiext.CustomResourceDefinition) string {
	if crd == nil {
		return ""
	}
	return crd.Annotations[holderAnnotation]
}

// RecordOf reads the record of a CRD, which may be nil. A damaged record has only its name.
func RecordOf(crd *apiext.CustomResourceDefinition) Record {
	if crd == nil {
		return Record{}
	}
	record, err := unpack(crd.Annotations[recordAnnotation])
	if err != nil {
		record = Record{}
	}
	record.Name = Holder(crd)
	return record
}

func unpack(text string) (record Record, err error) {
	reader, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(text)))
	if err != nil {
		return record, err
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxUnpackedBytes))
	if err != nil {
		return record, err
	}
	err = kjson.Unmarshal(data, &record)
	return record, err
}

func (r Record) pack() (string, error) {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	if err := json.NewEncoder(writer).Encode(r); err != nil {
		return "", err
	}
	if err := writer.Close(); err != nil {
		return "", err
	}
	text := base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(text) > maxPackedBytes && len(r.Earlier) > 0 {
		r.Earlier = r.Earlier[:len(r.Earlier)-1]
		return r.pack()
	} else if len(text) > maxPackedBytes && r.Spec != nil {
		r.Spec = nil
		return r.pack()
	}
	return text, nil
}

// Next returns live, which may be nil, as it should be for a wanted CRD and its
// record. Others' labels and annotations stay. It returns nil if nothing would change.
func Next(live, wanted *apiext.CustomResourceDefinition, record Record) (*apiext.CustomResourceDefinition, error) {
	earlier := RecordOf(live)
	next := wanted.DeepCopy()
	if live != nil {
		next.ObjectMeta, next.Spec.Conversion = *live.ObjectMeta.DeepCopy(), live.Spec.Conversion
	}
	var stale definition.Metadata
	if earlier.Spec != nil {
		stale = earlier.Spec.Schema.Metadata
	}
	packed := next.Annotations[recordAnnotation]
	if record.Waves != "" && live != nil {
		record.Earlier = earlier.history()
		keepStatus(next, live)
	}
	if earlier.UID != record.UID || earlier.Generation != record.Generation || earlier.Waves != record.Waves || earlier.Soak != record.Soak || live == nil {
		var err error
		if packed, err = record.pack(); err != nil {
			return nil, err
		}
	}
	next.Labels = merged(next.Labels, stale.Labels, wanted.Labels, map[string]string{Label: "true"})
	next.Annotations = merged(next.Annotations, stale.Annotations, wanted.Annotations, map[string]string{holderAnnotation: record.Name, recordAnnotation: packed})
	if live != nil && maps.Equal(next.Labels, live.Labels) && maps.Equal(next.Annotations, live.Annotations) && sameJSON(next.Spec, live.Spec) {
		return nil, nil
	}
	return next, nil
}

func merged(live, stale, wanted, ours map[string]string) map[string]string {
	all := map[string]string{}
	for key, value := range live {
		if _, isStale := stale[key]; !isStale {
			all[key] = value
		}
	}
	maps.Copy(all, wanted)
	maps.Copy(all, ours)
	return all
}

// sameJSON ignores how defaults, which are raw JSON, are spelled.
func sameJSON(a, b any) bool {
	var decoded [2]any
	for i, value := range []any{a, b} {
		data, err := json.Marshal(value)
		if err != nil || json.Unmarshal(data, &decoded[i]) != nil {
			return false
		}
	}
	return reflect.DeepEqual(decoded[0], decoded[1])
}
