package bulkhead_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

func password() graph.Spec {
	return graph.Func("login", func(_ context.Context, app *unstructured.Unstructured, deps graph.Deps) (*corev1.Secret, error) {
		request, _, _ := unstructured.NestedString(app.Object, "spec", "rotation")
		live, err := graph.Live[corev1.Secret](deps, "login")
		if err != nil {
			return nil, err
		}
		password := []byte(rand.Text())
		if live != nil && live.Labels["rotation"] == request {
			password = live.Data["password"]
		}
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: "login", Labels: map[string]string{"rotation": request}},
			Data:       map[string][]byte{"password": password},
		}, nil
	})
}

func TestAPasswordChangesOnlyOnRequest(t *testing.T) {
	story(t, func(w *world) {
		lift := w.Lag("Secret")
		g := w.start(password())
		last := ""
		for _, request := range []string{"first", "second"} {
			w.setApp("p", `{rotation: `+request+`}`)
			w.until(w.ready("p"), w.has("Secret login", "metadata.labels.rotation", request))
			now := w.field("Secret login", "data.password")
			w.engine.WakeAll()
			w.still(w.has("Secret login", "data.password", now), holds(now != last, "it is not rotated"))
			last = now
		}
		lift()
		w.silent()
		w.restart(g)
		w.plans("p", "", "0 to write")
	})
}

func TestExploreAPassword(t *testing.T) {
	var passwords map[string]string // by request
	exploreWith(t, password(), clustertest.Scenario{
		Runs:  60,
		Setup: func(*clustertest.Cluster) { passwords = map[string]string{} },
		Steps: []step{setSpec(`{rotation: first}`), setSpec(`{rotation: second}`), setSpec(`{rotation: third}`)}, Ignore: []string{"Secret data"},
		Invariant: func(c *clustertest.Cluster) error {
			for _, secret := range c.List("Secret") {
				request, password := secret.GetLabels()["rotation"], fmt.Sprint(secret.Object["data"])
				if first, seen := passwords[request]; seen && first != password {
					return fmt.Errorf("the password has changed twice for the %s request", request)
				}
				passwords[request] = password
			}
			return nil
		},
	})
}

func TestAPolicyIsChosenForEachObject(t *testing.T) {
	story(t, func(w *world) {
		w.start(graph.Template("maps", `{apiVersion: v1, kind: ConfigMap, metadata: {name: "${name}"}}`, graph.ForEach("name", "${schema.spec.names}"),
			graph.PolicyFor(func(m *corev1.ConfigMap) graph.Policy {
				return graph.Policy{Keep: m.Name == "kept", AdoptControlled: true}
			})))
		uid := w.setApp("p", `{names: [kept]}`).GetUID()
		w.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: controlled, namespace: NS,
  ownerReferences: [{apiVersion: NS.test/v1, kind: App, name: p, uid: %s, controller: true}]}}`, uid))
		w.apply(fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owned, namespace: NS,
  ownerReferences: [{apiVersion: NS.test/v1, kind: App, name: p, uid: %s}]}}`, uid))
		w.setApp("p", `{names: [kept, controlled, owned]}`)
		w.until(w.says("p", "ConfigMap NS/owned", "already exists"), w.has("ConfigMap controlled", "metadata.labels.bulkhead/manager", "NS"))
		w.setApp("p", `{names: []}`)
		w.until(w.released("ConfigMap kept"), w.gone("ConfigMap controlled"), w.alive("ConfigMap owned"))
	})
}
