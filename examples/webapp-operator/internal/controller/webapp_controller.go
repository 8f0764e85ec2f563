// Package controller reconciles WebApps. This file is the wiring, graph.yaml and
// graph.go say what a WebApp is made of, and observer.go reports on it.
package controller

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/examples/webapp-operator/api/v1alpha1"
)

const operatorName = "webapp-operator"

type reconciler struct {
	client.Client
	engine   *bulkhead.Engine
	observer *observer
}

// Setup adds the WebApp controller to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, metrics prometheus.Registerer) error {
	g, err := compile(ctx, templates)
	if err != nil {
		return err
	}
	observer := newObserver(mgr.GetEventRecorder(operatorName), metrics)
	engine, err := bulkhead.New(mgr.GetConfig(), g, bulkhead.Options{
		Name:        operatorName,
		Scheme:      mgr.GetScheme(),
		SaveOutputs: true,
		Observer:    bulkhead.Observer{OnPass: observer.onPass, OnWatch: observer.onWatch},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(v1alpha1.AddToScheme(mgr.GetScheme()), mgr.Add(engine)); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.WebApp{}).
		WatchesRawSource(bulkhead.Source[reconcile.Request]{Engine: engine}).
		Complete(&reconciler{mgr.GetClient(), engine, observer})
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var app v1alpha1.WebApp
	if err := r.Get(ctx, req.NamespacedName, &app); err != nil {
		if apierrors.IsNotFound(err) {
			r.engine.Forget(req.NamespacedName)
			r.observer.setNodes(req.NamespacedName, nil)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	result, err := r.engine.Reconcile(ctx, &app)
	if err != nil {
		return ctrl.Result{}, err
	}
	// The engine leaves status fields other than its own alone.
	if result.IsReady() && result.Ready.ObservedGeneration == app.Generation && app.Status.LastReadyImage != app.Spec.Image {
		patch := client.MergeFrom(app.DeepCopy())
		app.Status.LastReadyImage = app.Spec.Image
		if err := r.Status().Patch(ctx, &app, patch); client.IgnoreNotFound(err) != nil {
			return ctrl.Result{}, err
		}
	}
	return ctrl.Result{RequeueAfter: result.RetryAfter}, nil
}
