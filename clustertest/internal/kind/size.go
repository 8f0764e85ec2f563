package kind

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// StoredSize is about how many bytes obj takes in etcd, which holds built-in kinds as protobuf.
func (k *Kind) StoredSize(obj *object) int {
	size := jsonSize(obj.Object)
	if k.Custom || size < 1<<20 {
		return size
	}
	typed := k.Typed()
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, typed) // it has been through this type before
	if message, ok := typed.(interface{ Size() int }); ok {
		return message.Size()
	}
	return size
}

// jsonSize leaves out escapes, and takes any number to be short.
func jsonSize(value any) int {
	size := 2
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, item := range value {
			size += jsonSize(item) + 1
		}
	case map[string]any:
		for name, field := range value {
			size += len(name) + 4 + jsonSize(field)
		}
	}
	return size
}

// checkSize is the limit that ConfigMaps and Secrets have below etcd's.
func (k *Kind) checkSize(obj *object) field.ErrorList {
	var size int
	path := field.NewPath("data")
	switch {
	case k.is("Secret"):
		size = total(view[corev1.Secret](obj).Data)
	case k.is("ConfigMap"):
		configMap := view[corev1.ConfigMap](obj)
		size, path = total(configMap.Data)+total(configMap.BinaryData), field.NewPath("")
	}
	if size > corev1.MaxSecretSize {
		return field.ErrorList{field.TooLong(path, "", corev1.MaxSecretSize)}
	}
	return nil
}

func total[V string | []byte](data map[string]V) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}
