package diff_test

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/manifest"
	"github.com/bulkhead/bulkhead/schemas"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

// recordedDir holds the CRDs of the recorded verdicts.
const recordedDir = "../../diff/testdata"

// cluster is the shared control plane, with those CRDs installed.
type cluster struct {
	*controlplane.Plane
	client dynamic.Interface
	kinds  schemas.Source
}

var installed sync.Once

func connect(t testing.TB) *cluster {
	t.Helper()
	plane := controlplane.Shared(t)
	config := rest.CopyConfig(plane.Admin.Config)
	config.WarningHandler = rest.NoWarnings{}
	kinds, err := schemas.FromCluster(config)
	must(t, err)
	c := &cluster{Plane: plane, client: dynamic.NewForConfigOrDie(config), kinds: kinds}
	installed.Do(func() {
		for _, doc := range manifest.ReadFS(os.DirFS(recordedDir), "crds.yaml") {
			must(t, doc.Err)
			c.mustApply(t, doc.Object)
		}
	})
	return c
}

// kind waits until the cluster has published the kind's schema.
func (c *cluster) kind(t testing.TB, gvk schema.GroupVersionKind) (kind *schemas.Kind) {
	t.Helper()
	controlplane.Eventually(t, time.Minute, func() (err error) {
		if kind, err = c.kinds.Kind(t.Context(), gvk); err == nil && kind.Schema == nil {
			return errors.New("no schema yet")
		}
		return err
	})
	return kind
}

func (c *cluster) resource(kind *schemas.Kind, namespace string) dynamic.ResourceInterface {
	return c.client.Resource(kind.GroupVersion().WithResource(kind.Resource)).Namespace(namespace)
}

func (c *cluster) mustApply(t testing.TB, object *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	resource := c.resource(c.kind(t, object.GroupVersionKind()), object.GetNamespace())
	live, err := resource.Apply(t.Context(), object.GetName(), object, metav1.ApplyOptions{FieldManager: "us", Force: true})
	must(t, err)
	return live
}

func parse(t testing.TB, text string) *unstructured.Unstructured {
	t.Helper()
	docs := manifest.Read("test", []byte(text))
	must(t, docs[0].Err)
	return docs[0].Object
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
