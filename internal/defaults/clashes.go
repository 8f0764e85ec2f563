package defaults

import (
	"reflect"
	"slices"
)

// Outdates reports whether a field of s.Live is a default that the fields of
// before gave, and that those of s do not. The server never takes a default back.
func (s Struct) Outdates(before Struct, field string) bool {
	switch {
	case field == "serviceAccount" && !unset(s.Applied["serviceAccountName"]), s.Type == "core/v1.ServiceSpec", field == "nodePort":
		return false // the server keeps these in step
	case (s.Kind == "Pod" || s.Kind == "Job") && field != "serviceAccount" && field != "serviceAccountName":
		return false // they cannot change, and should not hold up an edit of what can
	}
	was := before.Default(field)
	isStruct := reflect.DeepEqual(was, fields{})
	return was != nil && !reflect.DeepEqual(was, s.Default(field)) && (isStruct || reflect.DeepEqual(was, s.Live[field]))
}

// Excludes reports whether the server refuses a field beside those of wanted, in a struct of a type.
func Excludes(structType string, wanted map[string]any, field string) bool {
	isChoice := func(string) bool { return false }
	among := func(names ...string) func(string) bool {
		return func(name string) bool { return slices.Contains(names, name) }
	}
	switch structType {
	case "apps/v1.DeploymentStrategy", "apps/v1.StatefulSetUpdateStrategy":
		return field == "rollingUpdate" && (wanted["type"] == "Recreate" || wanted["type"] == "OnDelete")
	case "core/v1.Volume", "core/v1.EnvVar":
		isChoice = func(name string) bool { return name != "name" }
	case "core/v1.EnvVarSource", "core/v1.LifecycleHandler", "networking/v1.IngressBackend":
		isChoice = func(string) bool { return true }
	case "core/v1.Probe":
		isChoice = among("exec", "httpGet", "tcpSocket", "grpc")
	case "policy/v1.PodDisruptionBudgetSpec":
		isChoice = among("minAvailable", "maxUnavailable")
	}
	for name, value := range wanted {
		if name != field && !unset(value) && isChoice(name) && isChoice(field) {
			return true
		}
	}
	return false
}

// Clash reports whether the server refuses two items of a type in one list, though their keys differ.
func Clash(itemType string, a, b map[string]any) bool {
	sameName := reflect.DeepEqual(a["name"], b["name"])
	switch itemType {
	case "core/v1.ServicePort": // only a lone port needs no name
		return sameName || unset(a["name"]) || unset(b["name"])
	case "core/v1.ContainerPort":
		return sameName && !unset(a["name"])
	}
	return false
}
