package movein_test

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/graph"
)

func newEngine(ctx context.Context, config *rest.Config, name string) (*bulkhead.Engine, error) {
	moveIn := graph.WithPolicy(graph.Policy{AdoptControlled: true, TakeOver: []string{"manager"}})
	g, err := graph.Compile(ctx, graph.Build(
		graph.Func("config", configMap, moveIn),
		graph.Func("web", deployment, moveIn),
		graph.Func("store", statefulSet, moveIn),
		graph.Func("service", service, moveIn),
	), graph.Options{})
	if err != nil {
		return nil, err
	}

	return bulkhead.New(config, g, bulkhead.Options{
		Name:            name,
		OwnerReferences: true,
		Predecessor:     applyset.Predecessor{Finalizer: oldFinalizer},
	})
}

// The nodes say what the old operator set, and nothing of what the server added.

func configMap(_ context.Context, s *shop, _ graph.Deps) (*corev1.ConfigMap, error) {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Data: s.Spec.Settings}, nil
}

func deployment(_ context.Context, s *shop, _ graph.Deps) (*appsv1.Deployment, error) {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Spec: appsv1.DeploymentSpec{Selector: s.selector(), Template: s.pod()}}, nil
}

func statefulSet(_ context.Context, s *shop, _ graph.Deps) (*appsv1.StatefulSet, error) {
	return &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec: appsv1.StatefulSetSpec{Selector: s.selector(), Template: s.pod(), VolumeClaimTemplates: claims()}}, nil
}

func service(_ context.Context, s *shop, _ graph.Deps) (*corev1.Service, error) {
	if !s.Spec.Expose {
		return nil, nil
	}
	return &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: s.Name},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Selector: s.selector().MatchLabels, Ports: []corev1.ServicePort{{Port: 80}}}}, nil
}
