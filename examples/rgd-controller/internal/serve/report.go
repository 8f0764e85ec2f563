package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/crd"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
	"github.com/bulkhead/bulkhead/informer"
)

const maxMessageBytes = 8000

func definitionResource() schema.GroupVersionResource {
	return definition.Kind().GroupVersion().WithResource("resourcegraphdefinitions")
}

// A verdict is what a pass made of one definition.
type verdict struct {
	compiled          *definition.Compiled
	graphErr, kindErr error
}

// status is that of a definition.
type status struct {
	State            string             `json:"state,omitempty"`
	TopologicalOrder []string           `json:"topologicalOrder,omitempty"`
	Resources        []resource         `json:"resources,omitempty"`
	Conditions       []metav1.Condition `json:"conditions,omitempty"`
	// LastIssuedRevision is kro's, which numbers its graph revisions by it.
	LastIssuedRevision int64 `json:"lastIssuedRevision,omitempty"`
}

type resource struct {
	ID           string     `json:"id"`
	Dependencies []resource `json:"dependencies,omitempty"`
}

// report writes a definition's status if that has changed.
func (k *kind) report(ctx context.Context, d *unstructured.Unstructured, v verdict, live *apiext.CustomResourceDefinition) error {
	next, known := k.statusOf(d, v, live)
	// Shards may disagree, as when one lacks a right. Each speaks only when it has news, or they would never stop.
	c := k.claims[d.GetUID()]
	if !known || k.Shard != "" && equality.Semantic.DeepEqual(c.reported, next) {
		return nil
	}
	var stored status
	if fields, ok := d.Object["status"].(map[string]any); ok && runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &stored) != nil {
		stored = status{}
	}
	stamped := *next
	stamped.LastIssuedRevision = stored.LastIssuedRevision
	stamped.Conditions = slices.Clone(next.Conditions)
	for i, condition := range stamped.Conditions {
		stamped.Conditions[i].LastTransitionTime = metav1.Now()
		if before := meta.FindStatusCondition(stored.Conditions, condition.Type); before != nil && before.Status == condition.Status {
			stamped.Conditions[i].LastTransitionTime = before.LastTransitionTime
		}
	}
	if !equality.Semantic.DeepEqual(stored, stamped) {
		if err := k.writeStatus(ctx, d, &stamped); errors.Is(err, errBehind) {
			return nil
		} else if err != nil {
			return fmt.Errorf("status of %s: %w", d.GetName(), err)
		}
		ready := meta.FindStatusCondition(next.Conditions, "Ready")
		logr.FromContextOrDiscard(ctx).Info("A definition changed", "definition", d.GetName(), "state", next.State, "message", ready.Message)
	}
	c.reported = next
	return nil
}

func (k *kind) writeStatus(ctx context.Context, d *unstructured.Unstructured, s *status) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if d.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(s); err != nil {
		return err
	}
	_, err = k.client.Resource(definitionResource()).UpdateStatus(ctx, d, metav1.UpdateOptions{FieldManager: Name})
	return behindIfStale(err)
}

// statusOf returns the status without its times. It is not known while the watch of the instances catches up.
func (k *kind) statusOf(d *unstructured.Unstructured, v verdict, live *apiext.CustomResourceDefinition) (s *status, known bool) {
	s = &status{State: "Inactive"}
	record := crd.RecordOf(live)
	holds := record.Name == d.GetName()

	var warnings []string
	accepted := failed("GraphAccepted", "InvalidResourceGraph", v.graphErr)
	if v.graphErr == nil {
		warnings = slices.Clone(v.compiled.Warnings)
		accepted = met("GraphAccepted", "Valid", "the graph is valid", warnings)
		for _, node := range v.compiled.Graph.Nodes() {
			r := resource{ID: node.ID}
			for _, id := range node.DependsOn {
				r.Dependencies = append(r.Dependencies, resource{ID: id})
			}
			s.TopologicalOrder, s.Resources = append(s.TopologicalOrder, node.ID), append(s.Resources, r)
		}
	}

	served := failed("KindReady", "Failed", v.kindErr)
	switch {
	case v.kindErr != nil:
	case !holds:
		served = pending("KindReady", "the CRD waits for a valid graph")
	case conditionOf(live, apiext.NamesAccepted).Status == apiext.ConditionFalse:
		served.Message = "the CRD's names are refused: " + conditionOf(live, apiext.NamesAccepted).Message
	case conditionOf(live, apiext.Established).Status != apiext.ConditionTrue:
		served = pending("KindReady", "the CRD is not established yet")
	default:
		served = met("KindReady", "Ready", k.name+" is served", record.Warnings)
		warnings = append(warnings, record.Warnings...)
	}

	watched := pending("ControllerReady", "the kind is not served")
	if holds && k.instances != nil {
		switch health := k.instances.health.Load(); health.State {
		case informer.Healthy:
			watched = met("ControllerReady", "Running", "the instances are watched", nil)
		case informer.Failing:
			watched = failed("ControllerReady", "FailedToStart", errors.New(health.String()))
		default:
			return nil, false
		}
	}

	s.Conditions = []metav1.Condition{accepted, served, watched}
	ready := met("Ready", "Ready", "the kind is served and watched", warnings)
	if i := slices.IndexFunc(s.Conditions, func(c metav1.Condition) bool { return c.Status != metav1.ConditionTrue }); i < 0 {
		s.State = "Active"
	} else if ready = s.Conditions[i]; watched.Status == metav1.ConditionTrue && k.instances.program.Load().Graph != nil {
		ready.Message += "; the last accepted graph still runs"
	}
	ready.Type = "Ready"
	s.Conditions = append(s.Conditions, ready)
	for i := range s.Conditions {
		s.Conditions[i].ObservedGeneration = d.GetGeneration()
	}
	return s, true
}

func met(name, reason, message string, warnings []string) metav1.Condition {
	if len(warnings) > 0 {
		message += "; warning: " + strings.Join(warnings, "; ")
	}
	return metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: reason, Message: shortened(message)}
}

func pending(name, message string) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionUnknown, Reason: "Waiting", Message: message}
}

func failed(name, reason string, err error) metav1.Condition {
	return metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: reason, Message: shortened(fmt.Sprint(err))}
}

func shortened(message string) string {
	if len(message) > maxMessageBytes {
		return strings.ToValidUTF8(message[:maxMessageBytes], "") + "…"
	}
	return message
}
