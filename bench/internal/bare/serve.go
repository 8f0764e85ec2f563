// Package bare is the least controller that can run the workload: one watch of
// the parents, a finalizer and a status. It has no cache and tries nothing twice.
package bare

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	// Manager is the field manager.
	Manager = "bare"
	parents = "/apis/load.example.com/v1alpha1"
	workers = 16 // as in rgd-controller
)

// Children writes the children of one parent at a time, for several at once.
type Children interface {
	// Apply is called once for each generation of a parent, and again after a restart.
	Apply(ctx context.Context, app *App) (Observed, error)
	Delete(ctx context.Context, app *App) error
}

// Connect returns a client without a rate limit, for the cluster of $KUBECONFIG and no other.
func Connect() (*rest.Config, *rest.RESTClient, error) {
	path := os.Getenv("KUBECONFIG")
	if path == "" {
		return nil, nil, errors.New("KUBECONFIG is not set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, nil, err
	}
	config.QPS = -1
	raw := rest.CopyConfig(config)
	raw.NegotiatedSerializer = serializer.NewCodecFactory(runtime.NewScheme()).WithoutConversion()
	client, err := rest.UnversionedRESTClientFor(raw)
	return config, client, err
}

// Serve runs until the first error.
func Serve(client *rest.RESTClient, children Children) error {
	group, ctx := errgroup.WithContext(context.Background())
	stream, err := client.Get().AbsPath(parents, "loadapps").Param("watch", "true").Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	group.SetLimit(workers)
	handled := map[string]int64{}
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object *App
		}
		if err := events.Decode(&event); err != nil {
			return errors.Join(group.Wait(), fmt.Errorf("watch: %w", err))
		}
		// Marking a parent for deletion raises its generation too.
		if meta := event.Object.Metadata; event.Type != "DELETED" && meta.Generation > handled[meta.UID] {
			handled[meta.UID] = meta.Generation
			group.Go(func() error { return reconcile(ctx, client, children, event.Object) })
		}
	}
}

func reconcile(ctx context.Context, client *rest.RESTClient, children Children, app *App) error {
	patch := func(subresource, body string) error {
		return client.Patch(types.MergePatchType).
			AbsPath(parents, "namespaces", app.Metadata.Namespace, "loadapps", app.Metadata.Name, subresource).
			Body([]byte(body)).Do(ctx).Error()
	}
	if app.Metadata.DeletionTimestamp != "" {
		if err := children.Delete(ctx, app); err != nil {
			return err
		}
		return patch("", `{"metadata": {"finalizers": null}}`)
	}
	if len(app.Metadata.Finalizers) == 0 {
		if err := patch("", `{"metadata": {"finalizers": ["load.example.com/bare"]}}`); err != nil {
			return err
		}
	}
	observed, err := children.Apply(ctx, app)
	if err != nil || app.Settled() {
		return err
	}
	status := fields{
		"replicas": app.Spec.Replicas, "summary": app.Name("summary"),
		"conditions": []any{fields{"type": "Ready", "status": "True", "observedGeneration": app.Metadata.Generation}},
	}
	if observed.ClusterIP != "" {
		status["clusterIP"] = observed.ClusterIP
	}
	body, err := json.Marshal(fields{"status": status})
	if err != nil {
		return err
	}
	return patch("status", string(body))
}

// Settled says that the status describes the present spec.
func (a *App) Settled() bool {
	return len(a.Status.Conditions) > 0 && a.Status.Conditions[0].ObservedGeneration == a.Metadata.Generation
}
