package applyset

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/bulkhead/bulkhead/applyset/internal/decide"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/object"
)

// withVolumes looks up whether a custom resource holds data, if that decides what becomes of it.
func (r *removal) withVolumes(ctx context.Context, m decide.Member) decide.Member {
	if m.Key.IsEffect() || !object.IsCustom(m.Key.GroupKind()) || object.Terminating(m.Object) || r.Orphan || !r.IsDataInDoubt() {
		return m
	}
	memo := r.memory.memo(m.Key)
	if memo.OwnsVolume(m.Object.GetUID()) {
		m.OwnsVolumes = true
		return m
	}
	volumes, err := inspection{r.driver, r.cluster.client.AsItself()}.volumesOf(ctx, m.Object)
	m.OwnsVolumes = len(volumes) > 0 || err != nil
	if len(volumes) > 0 {
		r.memory.keep(m.Key, memo.OwningVolume(m.Object.GetUID()))
	}
	if err != nil && !apierrors.IsForbidden(err) {
		m.Verdict = decide.Verdict{Action: Failed, Failure: decide.Classify(m.Key.Ref, fmt.Errorf("looking for its volumes: %w", err))}
	}
	return m
}

// volumesOf returns the claims that the garbage collector would delete with an object: its own, and those of its StatefulSets.
func (in inspection) volumesOf(ctx context.Context, owner *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	claims, err := in.listBeside(ctx, owner, corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaim"))
	if err != nil || len(claims) == 0 {
		return nil, err
	}
	statefulSets, err := in.listBeside(ctx, owner, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))
	if err != nil {
		return nil, err
	}
	owners := sets.New(owner.GetUID())
	for _, statefulSet := range statefulSets {
		if object.IsOwnedBy(statefulSet, owner.GetUID()) {
			owners.Insert(statefulSet.GetUID())
		}
	}
	isOwner := func(reference metav1.OwnerReference) bool { return owners.Has(reference.UID) }
	return slices.DeleteFunc(claims, func(claim *unstructured.Unstructured) bool {
		return !slices.ContainsFunc(claim.GetOwnerReferences(), isOwner)
	}), nil
}

// listBeside lists a kind wherever an object can own it.
func (in inspection) listBeside(ctx context.Context, owner *unstructured.Unstructured, kind schema.GroupVersionKind) ([]*unstructured.Unstructured, error) {
	mapping, err := in.cluster.mapper.Lookup(ctx, kind)
	if meta.IsNoMatchError(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return in.client.List(ctx, kube.Address{Mapping: mapping, Namespace: owner.GetNamespace()}, "")
}
