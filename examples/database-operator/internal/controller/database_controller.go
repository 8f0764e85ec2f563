// Package controller reconciles Databases. This file is the wiring. What a Database
// is made of is in graph.yaml, graph.go and credentials.go.
package controller

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/examples/database-operator/api/v1alpha1"
)

const operatorName = "database-operator"

type reconciler struct {
	parents client.Reader
	engine  *bulkhead.Engine
}

// Setup adds the Database controller to a manager.
func Setup(ctx context.Context, mgr ctrl.Manager, store Store) error {
	g, err := compile(ctx, store)
	if err != nil {
		return err
	}
	engine, err := bulkhead.New(mgr.GetConfig(), g, bulkhead.Options{Name: operatorName, Scheme: mgr.GetScheme(), SaveOutputs: true})
	if err != nil {
		return err
	}
	if err := errors.Join(v1alpha1.AddToScheme(mgr.GetScheme()), mgr.Add(engine)); err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&v1alpha1.Database{}).
		WatchesRawSource(bulkhead.Source[reconcile.Request]{Engine: engine}).
		Complete(&reconciler{mgr.GetClient(), engine})
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var db v1alpha1.Database
	if err := r.parents.Get(ctx, req.NamespacedName, &db); err != nil {
		if apierrors.IsNotFound(err) {
			r.engine.Forget(req.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	result, err := r.engine.Reconcile(ctx, &db)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: result.RetryAfter}, nil // the renewal and the deadlines depend on it
}
