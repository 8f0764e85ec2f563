package kind

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Default sets those defaults of built-in kinds that templates and health
// checks commonly read. The rest live in code that cannot be imported.
func (k *Kind) Default(obj *object) {
	switch {
	case k.is("Deployment"), k.is("StatefulSet"), k.is("ReplicaSet"):
		if at(obj, "spec.replicas") == nil {
			_ = unstructured.SetNestedField(obj.Object, int64(1), "spec", "replicas") // spec is a struct
		}
	case k.is("Secret"):
		edit(obj, defaultSecret)
	case k.is("Service"):
		edit(obj, defaultService)
	case k.is("CustomResourceDefinition"):
		edit(obj, func(crd *extv1.CustomResourceDefinition) { extv1.SetDefaults_CustomResourceDefinitionSpec(&crd.Spec) })
	case k.is("Namespace") && obj.GetName() != "":
		_ = unstructured.SetNestedField(obj.Object, obj.GetName(), "metadata", "labels", corev1.LabelMetadataName) // labels is a map
	}
}

func defaultSecret(secret *corev1.Secret) {
	secret.Type = cmp.Or(secret.Type, corev1.SecretTypeOpaque)
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	for key, value := range secret.StringData {
		secret.Data[key] = []byte(value)
	}
	secret.StringData = nil
}

func defaultService(service *corev1.Service) {
	service.Spec.Type = cmp.Or(service.Spec.Type, corev1.ServiceTypeClusterIP)
	for i := range service.Spec.Ports {
		port := &service.Spec.Ports[i]
		port.Protocol = cmp.Or(port.Protocol, corev1.ProtocolTCP)
		port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
	}
}

// Allocate sets what the server chooses and no manager owns. Live is nil for a
// new object, and serial differs for each.
func (k *Kind) Allocate(live, obj *object, serial int64) {
	switch {
	case k.is("Namespace") && live == nil:
		obj.Object["spec"] = map[string]any{"finalizers": []any{string(corev1.FinalizerKubernetes)}}
		obj.Object["status"] = map[string]any{"phase": string(corev1.NamespaceActive)}
	case k.is("Namespace"):
		obj.Object["spec"] = live.Object["spec"]
	case k.is("Service"):
		edit(obj, func(service *corev1.Service) {
			if spec := &service.Spec; spec.Type != corev1.ServiceTypeExternalName {
				fresh := fmt.Sprintf("10.%d.%d.%d", 96+byte(serial>>16), byte(serial>>8), byte(serial))
				spec.ClusterIP = cmp.Or(spec.ClusterIP, view[corev1.Service](live).Spec.ClusterIP, fresh)
				spec.ClusterIPs = []string{spec.ClusterIP}
			}
		})
	}
}
