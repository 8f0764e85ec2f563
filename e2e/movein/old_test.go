package movein_test

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

const oldFinalizer = "movein.test/cleanup"

// oldOperator writes with Update and leaves deletion to the garbage collector.
type oldOperator struct{ client.Client }

func (o oldOperator) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	parent := &unstructured.Unstructured{}
	parent.SetGroupVersionKind(shopKind)
	if err := o.Get(ctx, req.NamespacedName, parent); err != nil {
		return reconcile.Result{}, err
	}
	var s shop
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(parent.Object, &s); err != nil {
		return reconcile.Result{}, err
	}
	if controllerutil.AddFinalizer(parent, oldFinalizer) {
		if err := o.Update(ctx, parent); err != nil {
			return reconcile.Result{}, err
		}
	}
	ensure := func(child client.Object, fill func()) error {
		child.SetNamespace(req.Namespace)
		child.SetName(req.Name)
		_, err := controllerutil.CreateOrUpdate(ctx, o, child, func() error {
			fill()
			return controllerutil.SetControllerReference(parent, child, o.Scheme())
		})
		return err
	}
	fillPod := func(pod *corev1.PodTemplateSpec) {
		if len(pod.Spec.Containers) == 0 {
			*pod = s.pod()
		}
		pod.Spec.Containers[0].Image = s.Spec.Image // in place, which keeps the server's defaults
	}

	var config corev1.ConfigMap
	var web appsv1.Deployment
	var store appsv1.StatefulSet
	var front corev1.Service
	return reconcile.Result{}, errors.Join(
		ensure(&config, func() { config.Data = s.Spec.Settings }),
		ensure(&web, func() {
			web.Spec.Selector = s.selector()
			fillPod(&web.Spec.Template)
		}),
		ensure(&store, func() {
			store.Spec.Selector, store.Spec.VolumeClaimTemplates = s.selector(), claims()
			fillPod(&store.Spec.Template)
		}),
		ensure(&front, func() {
			front.Spec.Type, front.Spec.Selector = corev1.ServiceTypeNodePort, s.selector().MatchLabels
			if front.Spec.Ports == nil {
				front.Spec.Ports = []corev1.ServicePort{{Port: 80}}
			}
		}),
	)
}
