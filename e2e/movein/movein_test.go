package movein_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

func TestMain(m *testing.M) { controlplane.Main(m) }

var (
	shopKind   = schema.GroupVersionKind{Group: "movein.test", Version: "v1", Kind: "Shop"}
	childKinds = []string{"ConfigMap", "Deployment", "StatefulSet", "Service"}
)

const shopCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: shops.movein.test},
  spec: {group: movein.test, scope: Namespaced, names: {kind: Shop, plural: shops}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// A world is a namespace with one Shop, whose children the old operator has made. They all have its name.
type world struct {
	*clustertest.Cluster
	t      *testing.T
	key    types.NamespacedName
	shop   string
	engine *bulkhead.Engine
}

func newWorld(t *testing.T, engineName, image string) *world {
	plane := controlplane.Shared(t)
	w := &world{Cluster: clustertest.Wrap(t, plane.Admin.Config), t: t, key: types.NamespacedName{Namespace: plane.Namespace(t), Name: "shop"}}
	w.shop = w.key.String()
	w.Apply(shopCRD)
	w.Apply(fmt.Sprintf(`{apiVersion: movein.test/v1, kind: Shop, metadata: {name: shop, namespace: %s},
  spec: {image: %q, debug: true, expose: true, settings: {color: red, size: large}}}`, w.key.Namespace, image))
	w.runOldOperator()
	var err error
	w.engine, err = newEngine(t.Context(), w.Config(), engineName)
	w.must(err)
	return w
}

func (w *world) runOldOperator() {
	config := rest.CopyConfig(w.AdminConfig())
	config.UserAgent = "manager/v0.0.0" // the server names the field manager after the program
	c, err := client.New(config, client.Options{})
	w.must(err)
	_, err = oldOperator{c}.Reconcile(w.t.Context(), reconcile.Request{NamespacedName: w.key})
	w.must(err)
}

func (w *world) pass() *bulkhead.Result {
	w.t.Helper()
	result, err := w.engine.Reconcile(w.t.Context(), w.Get("Shop", w.shop))
	w.must(err)
	return result
}

func (w *world) plan() string {
	w.t.Helper()
	plan, err := w.engine.Plan(w.t.Context(), w.Get("Shop", w.shop))
	w.must(err)
	return plan.String()
}

// children has what must not change of each.
func (w *world) children() map[string][]any {
	all := map[string][]any{}
	for _, kind := range childKinds {
		if w.Exists(kind, w.shop) {
			child := w.Get(kind, w.shop)
			all[kind] = []any{child.GetUID(), child.Object["spec"], child.Object["data"], metav1.IsControlledBy(child, w.Get("Shop", w.shop))}
		}
	}
	return all
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (w *world) says(text, fragment string, want bool) {
	w.t.Helper()
	if strings.Contains(text, fragment) != want {
		w.t.Errorf("%q: want %v in:\n%s", fragment, want, text)
	}
}

func TestMoveIn(t *testing.T) {
	for _, name := range []string{"shop-operator", "manager"} { // the second is the old field manager's too
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, name, "nginx:1")
			before, generation := w.children(), w.Get("StatefulSet", w.shop).GetGeneration()
			plan := w.plan()
			w.says(plan, "~ adopt Deployment", true)
			w.says(plan, "spec.", false)
			w.equal("the plan's writes", w.Requests().Writes().String(), "")

			w.says(w.pass().String(), "failed", false)
			w.equal("children", w.children(), before)
			w.equal("the StatefulSet's generation", w.Get("StatefulSet", w.shop).GetGeneration(), generation)
			w.equal("finalizers", w.Get("Shop", w.shop).GetFinalizers(), []string{"bulkhead/" + name})
			w.ResetRequests()
			w.pass()
			w.equal("the next pass's writes", w.Requests().Writes().String(), "")

			w.Patch("Shop", w.shop, "{spec: {image: 'nginx:2', debug: false, expose: false, settings: {size: null}}}")
			w.says(w.pass().String(), "failed", false)
			web := fmt.Sprint(w.Get("Deployment", w.shop).Object["spec"])
			w.says(web, "nginx:2", true)
			w.says(web, "DEBUG", false)
			w.equal("settings", w.Get("ConfigMap", w.shop).Object["data"], map[string]any{"color": "red"})
			w.equal("the Service exists", w.Exists("Service", w.shop), false)

			w.Delete("Shop", w.shop) // no garbage collector runs here
			w.pass()
			w.equal("the Shop exists", w.Exists("Shop", w.shop), false)
			w.equal("children left", len(w.children()), 0)
		})
	}
}

func TestAnObjectThatTheParentDoesNotControlIsRefused(t *testing.T) {
	w := newWorld(t, "shop-operator", "nginx:1")
	w.Patch("ConfigMap", w.shop, "{metadata: {ownerReferences: null}}")
	w.Patch("Service", w.shop, "{metadata: {ownerReferences: [{apiVersion: movein.test/v1, kind: Shop, name: shop, uid: an-earlier-one, controller: true}]}}")
	config, service := w.Get("ConfigMap", w.shop), w.Get("Service", w.shop)
	result := w.pass().String()
	w.says(result, "failed ConfigMap "+w.shop+": it already exists", true)
	w.says(result, "failed Service "+w.shop+": it already exists", true)

	w.Delete("Shop", w.shop)
	w.equal("torn down", w.pass().TornDown, true)
	w.equal("the ConfigMap", w.Get("ConfigMap", w.shop), config)
	w.equal("the Service", w.Get("Service", w.shop), service)
}

func TestAParentDeletedBeforeItsFirstPassLeavesItsChildrenToTheCollector(t *testing.T) {
	w := newWorld(t, "shop-operator", "nginx:1")
	uid := w.Get("Shop", w.shop).GetUID()
	w.Delete("Shop", w.shop)
	w.pass()
	w.equal("the Shop exists", w.Exists("Shop", w.shop), false)
	w.equal("the Deployment's owner", metav1.GetControllerOf(w.Get("Deployment", w.shop)).UID, uid)
}

// The server gave the first image the pull policy Always, and would give the second another.
func TestThePlanShowsADefaultThatIsOutOfDate(t *testing.T) {
	w := newWorld(t, "shop-operator", "nginx:latest")
	w.Patch("Shop", w.shop, "{spec: {image: 'nginx:1'}}")
	w.runOldOperator()
	w.says(w.plan(), "imagePullPolicy", true)
}
