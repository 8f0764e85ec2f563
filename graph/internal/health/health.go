// Package health judges a live object as an operator would, in the object's own words.
package health

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
)

// State is how an object is doing.
type State int

// The states, from the best.
const (
	Healthy     State = iota // it does its job, or has done it
	Progressing              // it may get there by itself
	Failed                   // it has given up
)

// Verdict is a state, and what the object says about it.
type Verdict struct {
	State State
	Words string
}

// Of stands on kstatus, which calls a Job or a Pod current as soon as it has
// started or ended, however it ended.
func Of(object map[string]any) (Verdict, error) {
	u := &unstructured.Unstructured{Object: object}
	computed, err := status.Compute(u)
	if err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{Progressing, computed.Message}
	switch computed.Status {
	case status.CurrentStatus:
		verdict = Verdict{}
	case status.FailedStatus:
		verdict.State = Failed
	case status.TerminatingStatus:
		return verdict, nil
	}
	switch u.GroupVersionKind().GroupKind().String() {
	case "Job.batch":
		return ofJob(object), nil
	case "Pod":
		return ofPod(object, verdict), nil
	case "Deployment.apps", "StatefulSet.apps", "ReplicaSet.apps":
		wanted, found, _ := unstructured.NestedInt64(object, "spec", "replicas")
		if !found {
			wanted = 1
		}
		return ofWorkload(object, verdict, count(object, "readyReplicas"), wanted), nil
	case "DaemonSet.apps":
		return ofWorkload(object, verdict, count(object, "numberReady"), count(object, "desiredNumberScheduled")), nil
	}
	if verdict.State != Healthy {
		verdict.Words = cmp.Or(said(object, "Stalled", "True"), said(object, "Reconciling", "True"), said(object, "Ready", "False"), verdict.Words)
	}
	return verdict, nil
}

func ofJob(job map[string]any) Verdict {
	if Condition(job, "Complete")["status"] == "True" {
		return Verdict{}
	}
	if words := cmp.Or(said(job, "Failed", "True"), said(job, "FailureTarget", "True")); words != "" {
		return Verdict{Failed, words}
	}
	progress := fmt.Sprintf("not complete: %d active, %d succeeded, %d failed", count(job, "active"), count(job, "succeeded"), count(job, "failed"))
	return Verdict{Progressing, cmp.Or(said(job, "Suspended", "True"), progress)}
}

func ofPod(pod map[string]any, verdict Verdict) Verdict {
	fields, _ := pod["status"].(map[string]any)
	if fields["phase"] == "Failed" {
		return Verdict{Failed, cmp.Or(reasonOf(fields), containerTrouble(fields), "it has failed")}
	}
	if verdict.State != Healthy {
		verdict.Words = cmp.Or(said(pod, "PodScheduled", "False"), containerTrouble(fields), verdict.Words)
	}
	return verdict
}

func containerTrouble(podStatus map[string]any) string {
	for _, list := range []string{"initContainerStatuses", "containerStatuses"} {
		containers, _ := podStatus[list].([]any)
		for _, item := range containers {
			container, _ := item.(map[string]any)
			states, _ := container["state"].(map[string]any)
			for _, name := range []string{"waiting", "terminated"} {
				state, _ := states[name].(map[string]any)
				if words := reasonOf(state); words != "" && state["reason"] != "Completed" {
					return fmt.Sprintf("container %v: %s", container["name"], words)
				}
			}
		}
	}
	return ""
}

func ofWorkload(workload map[string]any, verdict Verdict, ready, wanted int64) Verdict {
	if verdict.State == Healthy {
		return verdict
	}
	detail := cmp.Or(said(workload, "ReplicaFailure", "True"), said(workload, "Progressing", "False"))
	if detail == "" && ready >= wanted {
		detail = verdict.Words // the count does not explain it
	}
	verdict.Words = join(fmt.Sprintf("%d of %d ready", ready, wanted), detail)
	return verdict
}

func count(object map[string]any, field string) int64 {
	n, _, _ := unstructured.NestedInt64(object, "status", field)
	return n
}

// Condition returns one of an object's conditions, or nil.
func Condition(object map[string]any, name string) map[string]any {
	fields, _ := object["status"].(map[string]any)
	conditions, _ := fields["conditions"].([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == name {
			return condition
		}
	}
	return nil
}

// said returns the words of a condition that has the given status, or "".
func said(object map[string]any, name, value string) string {
	condition := Condition(object, name)
	if condition["status"] != value {
		return ""
	}
	return cmp.Or(reasonOf(condition), name+" is "+value)
}

func reasonOf(fields map[string]any) string {
	reason, _ := fields["reason"].(string)
	message, _ := fields["message"].(string)
	return join(reason, strings.TrimSpace(message))
}

func join(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + ": " + second
}
