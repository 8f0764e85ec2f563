package conditions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
)

const (
	ready          = "Ready"
	reasonNotReady = "NotReady"
)

// builtins returns kro's four conditions, given the engine's Ready.
func builtins(verdict metav1.Condition) []metav1.Condition {
	managed := metav1.Condition{Type: "InstanceManaged", Status: metav1.ConditionTrue, Reason: "Managed"}
	resolved := metav1.Condition{Type: "GraphResolved", Status: metav1.ConditionTrue, Reason: "Resolved"}
	resources := metav1.Condition{Type: "ResourcesReady", Status: metav1.ConditionFalse, Reason: reasonNotReady, Message: verdict.Message}
	switch verdict.Reason {
	case bulkhead.ReasonReady:
		resources.Status, resources.Reason = metav1.ConditionTrue, "AllResourcesReady"
	case bulkhead.ReasonDeleting:
		resources.Status, resources.Reason = metav1.ConditionUnknown, "UnderDeletion"
	case bulkhead.ReasonPaused, bulkhead.ReasonNotAdmitted:
		resources.Reason = "ReconciliationSuspended"
	case bulkhead.ReasonNoGraph:
		resolved.Status, resolved.Reason, resolved.Message = metav1.ConditionFalse, "ResolutionFailed", verdict.Message
	}
	return []metav1.Condition{managed, resolved, resources, verdict}
}

func isBuiltin(name string) bool {
	return meta.FindStatusCondition(builtins(metav1.Condition{Type: ready}), name) != nil
}

// EditStatus writes the state and the conditions. It is a [bulkhead.Options.EditStatus],
// but for the verdict, which is the result's Ready or a better wording of it.
func (c Custom) EditStatus(instance *unstructured.Unstructured, result *bulkhead.Result, verdict metav1.Condition, status map[string]any) {
	earlier := stored(instance)
	var fresh []metav1.Condition
	keepEarlier := false
	entries, walked := entriesOf(result)
	if walked {
		var err error
		if fresh, keepEarlier, err = collect(entries, verdict.Message); err != nil {
			fresh = slices.DeleteFunc(fresh, func(c metav1.Condition) bool { return c.Type == ready })
			verdict.Status, verdict.Reason, verdict.Message = metav1.ConditionFalse, bulkhead.ReasonFailed, "status.conditions: "+err.Error()
		}
	} else if keepEarlier = result.Nodes == nil && !result.IsReady(); len(c.sources) == 0 {
		fresh = builtins(verdict)
	}
	status["state"] = stateOf(verdict, status)

	if meta.FindStatusCondition(fresh, ready) == nil {
		if c.declaresReady && verdict.Status == metav1.ConditionTrue {
			verdict.Status, verdict.Reason, verdict.Message = metav1.ConditionUnknown, bulkhead.ReasonWaiting, "the entry of status.conditions that gives Ready has no value yet"
		}
		fresh = append(fresh, verdict)
	}
	for i := range fresh {
		fresh[i].ObservedGeneration, fresh[i].LastTransitionTime = verdict.ObservedGeneration, metav1.Now()
		if before := meta.FindStatusCondition(earlier, fresh[i].Type); before != nil && before.Status == fresh[i].Status {
			fresh[i].LastTransitionTime = before.LastTransitionTime
		}
	}
	for _, before := range earlier {
		if keepEarlier && !isBuiltin(before.Type) && meta.FindStatusCondition(fresh, before.Type) == nil {
			fresh = append(fresh, before)
		}
	}
	// A fixed order, so that a kept condition causes no write.
	slices.SortFunc(fresh, func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
	status[listKey] = encode(fresh)
	delete(status, listIfReadyKey)
}

func stateOf(verdict metav1.Condition, status map[string]any) string {
	switch verdict.Reason {
	case bulkhead.ReasonReady:
		return "ACTIVE"
	case bulkhead.ReasonDeleting:
		return "DELETING"
	case bulkhead.ReasonFailed, bulkhead.ReasonNoGraph:
		return "ERROR"
	case bulkhead.ReasonPaused:
		if before, ok := status["state"].(string); ok {
			return before
		}
	}
	return "IN_PROGRESS"
}

// entriesOf returns the results of the list that assumed what came true.
func entriesOf(result *bulkhead.Result) (entries []graph.OutputResult, found bool) {
	for _, output := range result.Outputs {
		if !IsOutput(output.Path) {
			continue
		}
		if ifReady := output.Path[1] == listIfReadyKey; !ifReady && !found || ifReady && result.IsReady() {
			entries, found = output.Entries, true
		}
	}
	return entries, found
}

// collect returns the conditions that the entries gave, and whether some are missing for now.
func collect(entries []graph.OutputResult, cause string) (given []metav1.Condition, incomplete bool, err error) {
	seen := map[string]int{}
	for _, entry := range entries {
		incomplete = incomplete || entry.Err != nil
		if entry.State != graph.OutputSet {
			continue
		}
		values, isList := entry.Value.([]any)
		if !isList {
			values = []any{entry.Value}
		}
		for _, value := range values {
			c, invalid := decode(value)
			if invalid != nil {
				err = invalid
				continue
			}
			seen[c.Type]++
			if seen[c.Type] > 1 {
				err = fmt.Errorf("the type %q is given twice", c.Type)
			}
			c.Message = strings.ReplaceAll(c.Message, causeMark, cause)
			given = append(given, c)
		}
	}
	return slices.DeleteFunc(given, func(c metav1.Condition) bool { return seen[c.Type] > 1 }), incomplete || err != nil, err
}

func stored(instance *unstructured.Unstructured) (all []metav1.Condition) {
	value, _, _ := unstructured.NestedFieldNoCopy(instance.Object, "status", listKey)
	items, _ := value.([]any)
	for _, item := range items {
		fields, _ := item.(map[string]any)
		stamp, _ := fields["lastTransitionTime"].(string)
		since, unstamped := time.Parse(time.RFC3339, stamp)
		if c, err := decode(item); err == nil && unstamped == nil {
			c.LastTransitionTime = metav1.NewTime(since)
			c.ObservedGeneration, _ = fields["observedGeneration"].(int64)
			all = append(all, c)
		}
	}
	return all
}

func encode(all []metav1.Condition) (items []any) {
	for _, c := range all {
		items = append(items, map[string]any{
			"type": c.Type, "status": string(c.Status), "reason": c.Reason, "message": c.Message,
			"observedGeneration": c.ObservedGeneration, "lastTransitionTime": c.LastTransitionTime.UTC().Format(time.RFC3339),
		})
	}
	return items
}
