package crd

import (
	"maps"
	"slices"

	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
)

// mostEarlier bounds the specs that are kept for instances which a rollout has not reached.
const mostEarlier = 8

// An Earlier is a spec that instances may still run.
type Earlier struct {
	Spec definition.Spec `json:"spec"`
	// Unmarked says that it ran with no waves, so that its instances record no revision.
	Unmarked bool `json:"unmarked,omitempty"`
}

// history returns what a record that follows r has to keep, newest first.
func (r Record) history() []Earlier {
	if r.Spec == nil {
		return r.Earlier
	}
	last := Earlier{*r.Spec, r.Waves == ""}
	revision := last.Spec.Revision()
	all := slices.DeleteFunc(slices.Clone(r.Earlier), func(e Earlier) bool {
		last.Unmarked = last.Unmarked || e.Unmarked && e.Spec.Revision() == revision
		return e.Spec.Revision() == revision
	})
	all = slices.Insert(all, 0, last)
	if len(all) > mostEarlier { // after a row of rollouts that stopped, most instances are on the oldest
		all = slices.Delete(all, mostEarlier/2, mostEarlier/2+1)
	}
	return all
}

// keepStatus widens next's status by the fields of live's, which instances on an earlier revision still write.
func keepStatus(next, live *apiext.CustomResourceDefinition) {
	if len(live.Spec.Versions) == 0 || live.Spec.Versions[0].Schema == nil {
		return
	}
	fields := next.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties
	fields["status"] = widened(fields["status"], live.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"])
}

func widened(next, live apiext.JSONSchemaProps) apiext.JSONSchemaProps {
	switch {
	case sameJSON(next, live):
		return next
	case next.Properties == nil || live.Properties == nil:
		return apiext.JSONSchemaProps{XPreserveUnknownFields: new(true)}
	}
	next.Properties = maps.Clone(next.Properties)
	for name, field := range live.Properties {
		if wanted, stays := next.Properties[name]; stays {
			field = widened(wanted, field)
		}
		next.Properties[name] = field
	}
	return next
}
