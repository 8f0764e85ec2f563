package conformance

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
)

func TestCustomResourceSchemas(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		x := s.apply(201, widgets, "x", "", "spec: {size: 1, zone: a, note: null, surge: 5%, free: {any: [1]}, args: [a], ports: [{port: 80}]}")
		s.has(x, "spec", "map[args:[a] colour:red free:map[any:[1]] limit:100 note:<nil> ports:[map[port:80 protocol:TCP]] size:1 surge:5% zone:a]")
		s.has(s.apply(200, widgets, "x?fieldManager=b", "", "spec: {ports: [{port: 81}]}"), "spec.ports", "[map[port:80 protocol:TCP] map[port:81 protocol:TCP]]")
		s.apply(409, widgets, "x?fieldManager=b", "", "spec: {args: [b]}")
		s.merge(422, widgets, "x", "{spec: {zone: b}}")

		for spec, code := range inOrder(map[string]int{
			"{}":                       422,
			"{size: -1}":               422,
			"{size: 101}":              422,
			"{size: 1, colour: green}": 422,
			"{size: 1, zone: null}":    422,
			"{size: one}":              500,
			"{size: 1, sise: 1}":       500,
			"{size: 1, ports: [{port: 1}, {port: 1}]}": 500,
		}) {
			s.apply(code, widgets, "bad", "", "spec: "+spec)
		}
		s.create(422, widgets, "bad", "", "spec: {size: one}")
		s.create(422, widgets, "bad", "", "spec: {size: 1, surge: true}")
		s.create(422, widgets, "bad", "", "spec: {size: 1, ports: [{port: 1}, {port: 1}]}")
		s.has(s.create(201, widgets, "pruned", "", "spec: {size: 1, sise: 1, zone: null, colour: null, limit: 5}"), "spec", "map[colour:red limit:5 size:1]")

		s.merge(200, widgets, "x", "{spec: {colour: blue}}")
		const blue = "fieldSelector=spec.colour%3Dblue"
		s.changedIn(31, func() { s.equal(names(s.list(200, widgets, blue)), []string{"x"}) }, func() { s.list(400, widgets, blue) })
		s.list(400, widgets, "fieldSelector=spec.size%3D1")

		beta := kind{strings.Replace(widgets.path, "v1", "v1beta1", 1), strings.Replace(widgets.header, "v1", "v1beta1", 1)}
		s.has(s.get(200, beta, "x"), "apiVersion", "conformance.test/v1beta1")
		s.apply(409, beta, "x?fieldManager=c", "", "spec: {size: 2}")
		s.apply(200, beta, "x?fieldManager=c&force=true", "", "spec: {size: 2}")
		s.has(s.get(200, widgets, "x"), "spec.size", "2")
	})
}

func TestCRDLifecycle(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		const name = "gears.$NS.test"
		gears := kind{"/apis/$NS.test/v1/gears", "apiVersion: $NS.test/v1, kind: Gear"}
		definition := func(properties string) string {
			return `spec: {group: $NS.test, scope: Cluster, names: {kind: Gear, plural: gears, shortNames: [g]}, versions: [{name: v1, served: true, storage: true, ` +
				`schema: {openAPIV3Schema: {type: object, properties: {status: {type: string}, ` + properties + `}}}}]}`
		}
		s.has(s.list(404, gears, ""), "text", "404 page not found\n")
		s.do(404, "GET", "/apis/$NS.test/v1", "", "")
		s.apply(422, crds, "wrong.$NS.test", "", definition(""))

		s.apply(201, crds, name, "", definition(""))
		s.cluster.Settle(func(context.Context) error {
			if status := fmt.Sprint(s.cluster.Get("CustomResourceDefinition", s.expand(name)).Object["status"]); !strings.Contains(status, "status:True type:Established") {
				return fmt.Errorf("the status is %s", status)
			}
			return nil
		})
		s.await(200, "GET", "/apis/$NS.test/v1", "")
		s.await(200, "GET", gears.path+"?resourceVersion=0", "")
		s.do(200, "GET", "/apis/$NS.test", "", "")
		s.apply(201, gears, "a", "namespace: ignored", "status: new")
		s.has(s.apply(200, gears, "a", "", "status: old"), "metadata.generation", "2")
		s.apply(404, gears, "a/status", "", "status: new")

		w := s.watch(gears, "resourceVersion="+s.list(200, gears, "").GetResourceVersion())
		s.apply(200, crds, name, "", definition("teeth: {type: integer, default: 12}"))
		w.expectEnd()
		s.await(200, "GET", gears.path+"?resourceVersion=0", "")
		s.has(s.get(200, gears, "a"), "teeth", "12")

		s.apply(201, gears, "held", "finalizers: [a.test/f]", "")
		w = s.watch(gears, "fieldSelector=metadata.name%3Dheld&resourceVersion="+s.list(200, gears, "").GetResourceVersion())
		s.delete(200, crds, name, "")
		w.expect("MODIFIED held")
		s.await(404, "GET", gears.path+"/a", "")
		s.changedIn(34, func() { s.apply(403, gears, "late", "", "") }, func() {
			s.apply(201, gears, "late?fieldManager=a&dryRun=All", "", "") // a real one would hold the CRD for a minute
		})
		s.merge(200, gears, "held", "{metadata: {finalizers: null}}")
		w.expect("DELETED held")
		w.expectEnd()
		s.await(404, "GET", "/apis/$NS.test/v1", "")
		s.has(s.list(404, gears, ""), "text", "404 page not found\n")
		s.get(404, crds, name)
	})
}

// A real server starts the cache of each version at its first request, and answers 429 until it is up.
func TestAnAppliedCRDCanBeListedAtOnce(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		const version = `served: true, schema: {openAPIV3Schema: {type: object}}`
		for i := range 8 {
			group := fmt.Sprintf("g%d.$NS.test", i)
			s.cluster.Apply(s.expand(`{` + crds.header + `, metadata: {name: bolts.` + group + `}, spec: {group: ` + group + `, scope: Cluster,
				names: {kind: Bolt, plural: bolts}, versions: [{name: v1, storage: true, ` + version + `}, {name: v2, storage: false, ` + version + `}]}}`))
			s.list(200, kind{path: "/apis/" + group + "/v1/bolts"}, "labelSelector=a")
			s.list(200, kind{path: "/apis/" + group + "/v2/bolts"}, "labelSelector=a")
		}
	})
}

func TestDiscovery(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		unshared := []string{"bindings", "componentstatuses", "csinodes/status"} // two that store nothing, and one newer than the server
		if !s.since(33) {
			unshared = append(unshared, "ipaddresses", "servicecidrs", "servicecidrs/status")
		}
		if !s.since(34) {
			unshared = append(unshared, "volumeattributesclasses")
		}
		client := discovery.NewDiscoveryClientForConfigOrDie(s.config)
		for _, gv := range []string{
			"v1", "apps/v1", "batch/v1", "autoscaling/v2", "networking.k8s.io/v1", "policy/v1", "rbac.authorization.k8s.io/v1",
			"coordination.k8s.io/v1", "events.k8s.io/v1", "storage.k8s.io/v1", "apiextensions.k8s.io/v1", "conformance.test/v1",
		} {
			list, err := client.ServerResourcesForGroupVersion(gv)
			s.must(err)
			served := map[string]any{}
			for _, r := range list.APIResources {
				if _, sub, _ := strings.Cut(r.Name, "/"); (sub == "" || sub == "status") && !slices.Contains(unshared, r.Name) {
					served[r.Name] = fmt.Sprint(r.Kind, " ", r.SingularName, " ", r.Namespaced)
				}
			}
			s.equal(len(served) > 0, true)
			s.record(gv, served)
		}
		_, err := client.ServerResourcesForGroupVersion("apps/v9")
		s.equal(apierrors.IsNotFound(err), true)
		s.has(s.do(200, "GET", "/apis/conformance.test", "", ""), "preferredVersion.version", "v1")
	})
}
