package controller

import (
	"context"
	"crypto/rand"
	_ "embed" // for graph.yaml

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/bulkhead/bulkhead/examples/webapp-operator/api/v1alpha1"
	"github.com/bulkhead/bulkhead/examples/webapp-operator/config"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/schemas"
)

//go:embed graph.yaml
var templates string

// compile joins the templates with the nodes in Go, and checks them against the shipped CRDs. It needs no cluster.
func compile(ctx context.Context, templates string) (*graph.Graph, error) {
	crds, err := schemas.FromFiles(config.CRDs)
	if err != nil {
		return nil, err
	}
	spec, err := graph.Parse("graph.yaml", []byte(templates))
	if err != nil {
		return nil, err
	}
	return graph.Compile(ctx, graph.Build(spec,
		graph.Func("secret", sessionKey, graph.WithPolicy(graph.Policy{CreateOnly: true})),
		graph.Func("budget", disruptionBudget, graph.DependsOn("service")),
	), graph.Options{Schemas: crds, Parent: v1alpha1.GroupVersion.WithKind("WebApp"), RequireSchemas: true})
}

// sessionKey makes a new key on every pass. CreateOnly keeps the first.
func sessionKey(_ context.Context, app *v1alpha1.WebApp, _ graph.Deps) (*corev1.Secret, error) {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Data:       map[string][]byte{"SESSION_KEY": []byte(rand.Text())},
	}, nil
}

// disruptionBudget keeps two thirds of the Pods behind the Service running.
func disruptionBudget(_ context.Context, app *v1alpha1.WebApp, deps graph.Deps) (*policyv1.PodDisruptionBudget, error) {
	if app.Spec.Replicas < 2 {
		return nil, nil // no child: with one Pod, a budget would block every drain
	}
	service, err := graph.Get[corev1.Service](deps, "service")
	if err != nil {
		return nil, err
	}
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: app.Name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: service.Spec.Selector},
			MaxUnavailable: new(intstr.FromInt32(max(1, app.Spec.Replicas/3))),
		},
	}, nil
}
