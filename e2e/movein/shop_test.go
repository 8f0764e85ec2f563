// Package movein_test replaces a plain controller-runtime operator by an engine, on a real API server.
package movein_test

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A shop is the parent, as both operators read it.
type shop struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Image    string            `json:"image"`
		Debug    bool              `json:"debug"`
		Expose   bool              `json:"expose"`
		Settings map[string]string `json:"settings"`
	} `json:"spec"`
}

func (s *shop) selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": s.Name}}
}

// pod leaves the server much to fill in.
func (s *shop) pod() corev1.PodTemplateSpec {
	web := corev1.Container{
		Name: "web", Image: s.Spec.Image, Ports: []corev1.ContainerPort{{ContainerPort: 80}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"ready"}}}},
	}
	if s.Spec.Debug {
		web.Env = []corev1.EnvVar{{Name: "DEBUG", Value: "1"}}
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.selector().MatchLabels}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{web},
		Volumes:    []corev1.Volume{{Name: "key", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "key"}}}},
	}}
}

func claims() []corev1.PersistentVolumeClaim {
	return []corev1.PersistentVolumeClaim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}}
}
