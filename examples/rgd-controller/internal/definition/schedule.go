package definition

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/rollout"
)

const (
	annotationPrefix = "rgd.bulkhead/"
	wavesAnnotation  = annotationPrefix + "waves"
	soakAnnotation   = annotationPrefix + "soak"
)

// ScheduleOf reads how a definition's changes are to spread. With no waves it is the zero value: all at once.
func ScheduleOf(definition *unstructured.Unstructured) (s rollout.Schedule, err error) {
	annotations, _, err := unstructured.NestedStringMap(definition.Object, "metadata", "annotations")
	if err != nil {
		return s, fmt.Errorf("metadata.annotations: expected strings, so put %s in quotes", wavesAnnotation)
	}
	s.Waves = annotations[wavesAnnotation]
	if annotations[soakAnnotation] != "" {
		if s.Soak, err = time.ParseDuration(annotations[soakAnnotation]); err != nil {
			return s, fmt.Errorf("the annotation %s: expected a duration, such as 5m", soakAnnotation)
		}
	}
	if err := s.Validate(); err != nil {
		return s, fmt.Errorf("the annotation %s%w", annotationPrefix, err)
	}
	if s.Waves == "" {
		s.Soak = 0
	}
	return s, nil
}

// Revision names a spec by its content.
func (s Spec) Revision() string {
	data, _ := json.Marshal(s) // it came from JSON
	return fmt.Sprintf("%.5x", sha256.Sum256(data))
}
