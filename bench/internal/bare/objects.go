package bare

import (
	"encoding/json"
	"fmt"
)

// App is what the clients read of a parent.
type App struct {
	Metadata Metadata
	Spec     struct {
		Image, Message string
		Replicas, Port int
	}
	Status struct {
		Conditions []struct{ ObservedGeneration int64 }
	}
}

// Metadata is what the clients read of any object.
type Metadata struct {
	Name, Namespace, UID, DeletionTimestamp string
	Generation                              int64
	Finalizers                              []string
}

// Observed has the values that only the server knows.
type Observed struct{ ConfigUID, DeploymentUID, ClusterIP string }

// Node is one child of every parent.
type Node struct {
	ID, APIVersion, Kind, Resource string
	Needs                          []string
	body                           func(a *App, o *Observed) fields
}

type fields = map[string]any

// Nodes is the workload's graph, written out by hand, in the order of its dependencies.
func Nodes() []Node {
	return []Node{
		{"config", "v1", "ConfigMap", "configmaps", nil, func(a *App, _ *Observed) fields {
			return fields{"data": fields{"image": a.Spec.Image, "port": fmt.Sprint(a.Spec.Port)}}
		}},
		{"flags", "v1", "ConfigMap", "configmaps", nil, func(a *App, _ *Observed) fields {
			return fields{"data": fields{"message": a.Spec.Message, "mode": "managed"}}
		}},
		{"secret", "v1", "Secret", "secrets", nil, func(a *App, _ *Observed) fields {
			return fields{"stringData": fields{"password": a.Name("example")}}
		}},
		{"account", "v1", "ServiceAccount", "serviceaccounts", nil, func(*App, *Observed) fields { return fields{} }},
		{"settings", "v1", "ConfigMap", "configmaps", []string{"config"}, func(a *App, o *Observed) fields {
			return fields{"data": fields{"configUID": o.ConfigUID, "port": fmt.Sprint(a.Spec.Port)}}
		}},
		{"token", "v1", "Secret", "secrets", []string{"account", "secret"}, func(a *App, _ *Observed) fields {
			return fields{"stringData": fields{"account": a.Name("account"), "source": a.Name("secret")}}
		}},
		{"deployment", "apps/v1", "Deployment", "deployments", []string{"account", "settings", "token"}, deployment},
		{"routes", "v1", "ConfigMap", "configmaps", []string{"settings"}, func(a *App, _ *Observed) fields {
			return fields{"data": fields{"upstream": a.upstream()}}
		}},
		{"service", "v1", "Service", "services", []string{"deployment"}, func(a *App, _ *Observed) fields {
			return fields{"spec": fields{"selector": a.podLabels(), "ports": []any{fields{"port": 80, "targetPort": a.Spec.Port}}}}
		}},
		{"summary", "v1", "ConfigMap", "configmaps", []string{"deployment", "routes"}, func(a *App, o *Observed) fields {
			size := "one"
			if a.Spec.Replicas > 1 {
				size = "many"
			}
			return fields{"data": fields{"deploymentUID": o.DeploymentUID, "upstream": a.upstream(), "size": size}}
		}},
	}
}

func deployment(a *App, _ *Observed) fields {
	container := fields{
		"name": "main", "image": a.Spec.Image, "env": []any{}, "ports": []any{fields{"containerPort": a.Spec.Port}},
		"envFrom":   []any{fields{"configMapRef": fields{"name": a.Name("settings")}}, fields{"secretRef": fields{"name": a.Name("token")}}},
		"resources": fields{"requests": fields{"cpu": "0.25", "memory": "64Mi"}, "limits": fields{"cpu": "1000m", "memory": "1Gi"}},
	}
	return fields{"spec": fields{
		"replicas": a.Spec.Replicas, "selector": fields{"matchLabels": a.podLabels()},
		"template": fields{
			"metadata": fields{"labels": a.podLabels()},
			"spec":     fields{"serviceAccountName": a.Name("account"), "containers": []any{container}},
		},
	}}
}

// Render returns the child as JSON. It reads of o only what the nodes that it needs have given.
func (n Node) Render(a *App, o *Observed) ([]byte, error) {
	object := n.body(a, o)
	object["apiVersion"], object["kind"] = n.APIVersion, n.Kind
	object["metadata"] = fields{"name": a.Name(n.ID), "labels": fields{"load.example.com/app": a.Metadata.Name}}
	return json.Marshal(object)
}

// Name is that of a node's child.
func (a *App) Name(node string) string { return a.Metadata.Name + "-" + node }

func (a *App) podLabels() fields { return fields{"app": a.Metadata.Name} }

func (a *App) upstream() string { return fmt.Sprintf("http://%s:%d", a.Name("service"), a.Spec.Port) }
