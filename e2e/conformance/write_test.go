package conformance

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"
)

// sample is a kind with two different contents.
type sample struct {
	kind
	one, two string
}

func builtinAndCustom(t *testing.T, scenario func(*session, sample)) {
	t.Parallel()
	for name, k := range map[string]sample{
		"ConfigMap": {configMaps, "data: {a: one}", "data: {a: two, b: two}"},
		"Widget":    {widgets, "spec: {size: 1}", "spec: {size: 2, tags: {b: two}}"},
	} {
		t.Run(name, func(t *testing.T) { conform(t, func(s *session) { scenario(s, k) }) })
	}
}

func TestApplyAndOwnership(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		first := s.apply(201, k.kind, "x", "labels: {l: v}", k.one)
		s.equal(rv(s.apply(200, k.kind, "x", "labels: {l: v}", k.one)), rv(first))
		s.apply(409, k.kind, "x?fieldManager=b", "", k.two)
		s.apply(200, k.kind, "x?fieldManager=b&force=true", "", k.two)
		s.has(s.apply(200, k.kind, "x", "", k.two), "metadata.labels", "<nil>")
		s.apply(200, k.kind, "x?fieldManager=b", "", k.two)
		s.merge(200, k.kind, "x", "{"+k.one+"}")
		s.apply(409, k.kind, "x", "", k.two)

		s.apply(422, k.kind, "x?force=true", "", k.one)
		s.apply(400, k.kind, "x", "managedFields: [{manager: m}]", k.one)
		s.apply(400, k.kind, "z", "namespace: other", k.one)
		s.apply(422, k.kind, "Not_A_Name", "", k.one)
		s.apply(422, k.kind, "z", "labels: {l: not a value}", k.one)
		s.apply(500, k.kind, "z", "labels: {l: 1}", k.one)
		s.apply(500, k.kind, "z", "", "unknown: 1")
	})
}

func TestGuards(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		s.apply(409, k.kind, "x", otherUID, k.one)
		s.get(404, k.kind, "x")
		first := s.apply(201, k.kind, "x", `resourceVersion: "1"`, k.one)
		s.apply(409, k.kind, "x", `resourceVersion: "1"`, k.one)
		s.equal(rv(s.apply(200, k.kind, "x", uid(first)+", "+rv(first), k.one)), rv(first))
		s.has(s.apply(422, k.kind, "x", otherUID, k.two), "reason", "Invalid")
		s.merge(422, k.kind, "x", "{metadata: {"+otherUID+", labels: {a: b}}}")
		s.merge(200, k.kind, "x", "{metadata: {"+uid(first)+", labels: {a: b}}}")
		s.merge(409, k.kind, "x", "{metadata: {"+rv(first)+", labels: {a: c}}}")
		s.apply(409, k.kind, "x", rv(first), k.two)
		s.merge(404, k.kind, "absent", "{metadata: {"+uid(first)+"}}")
		s.jsonPatch(422, k.kind, "[{op: test, path: /metadata/uid, value: other}]")
	})
}

func TestCreateAndUpdate(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		first := s.create(201, k.kind, "x", "", k.one+", unknown: 1")
		s.has(first, "unknown", "<nil>")
		s.create(409, k.kind, "x", "", k.one)
		s.create(422, k.kind, "", "", k.one)
		s.create(500, k.kind, "z", `resourceVersion: "5"`, k.one)
		s.do(400, "POST", k.path+"?fieldValidation=Strict", "application/json", k.object("z", "", k.one+", unknown: 1"))
		s.equal(rv(s.put(200, k.kind, "x", rv(first), k.one)), rv(first))
		second := s.put(200, k.kind, "x", rv(first), k.two)
		s.put(409, k.kind, "x", rv(first), k.one)
		s.put(409, k.kind, "x", rv(second)+", "+otherUID, k.one)
		s.put(404, k.kind, "absent", rv(second), k.one)
		s.merge(422, k.kind, "x?fieldValidation=Strict", "{unknown: 1}")
		s.merge(400, k.kind, "x", "{metadata: {name: other}}")

		unconditional, strategic := 200, 200
		if k.kind == widgets {
			unconditional, strategic = 422, 415
		}
		s.put(unconditional, k.kind, "x", "", k.one)
		s.apply(unconditional, k.kind, "x?fieldManager=a&force=true", `resourceVersion: "0"`, k.one)
		s.do(strategic, "PATCH", k.path+"/x", "application/strategic-merge-patch+json", "{metadata: {labels: {a: b}}}")
	})
}

func TestDryRun(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		s.apply(201, k.kind, "x?fieldManager=a&dryRun=All", "", k.one)
		s.get(404, k.kind, "x")
		first := s.apply(201, k.kind, "x", "", k.one)
		s.equal(rv(s.apply(200, k.kind, "x?fieldManager=a&dryRun=All", "", k.two)), rv(first))
		s.delete(200, k.kind, "x", "{dryRun: [All]}")
		s.delete(200, k.kind, "x?dryRun=All", "")
		s.equal(s.get(200, k.kind, "x"), first)
	})
}

func TestDelete(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		x := s.apply(201, k.kind, "x", "", k.one)
		s.delete(409, k.kind, "x", "{preconditions: {"+otherUID+"}}")
		s.delete(409, k.kind, "x", `{preconditions: {resourceVersion: "1"}}`)
		gone := s.delete(200, k.kind, "x", "{propagationPolicy: Background, preconditions: {"+uid(x)+", "+rv(x)+"}}")
		s.has(gone, "kind", "Status")
		s.has(gone, "details.uid", string(x.GetUID()))
		s.delete(404, k.kind, "x", "")

		s.apply(201, k.kind, "a", "labels: {doomed: 'yes'}", k.one)
		s.apply(201, k.kind, "b", "", k.one)
		s.do(200, "DELETE", k.path+"?labelSelector=doomed", "", "")
		s.equal(names(s.list(200, k.kind, "")), []string{"b"})
	})
}

func TestFinalizers(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		for _, way := range []struct{ add, remove func() }{
			{
				func() { s.apply(200, k.kind, "x", "finalizers: [a.test/f]", k.one) },
				func() { s.apply(200, k.kind, "x", "", k.one) },
			}, {
				func() { s.merge(200, k.kind, "x", "{metadata: {finalizers: [a.test/f]}}") },
				func() { s.merge(200, k.kind, "x", "{metadata: {finalizers: null}}") },
			}, {
				func() { s.jsonPatch(200, k.kind, "[{op: add, path: /metadata/finalizers, value: [a.test/f]}]") },
				func() { s.jsonPatch(200, k.kind, "[{op: remove, path: /metadata/finalizers/0}]") },
			},
		} {
			w := s.watch(k.kind, "resourceVersion="+s.apply(201, k.kind, "x", "", k.one).GetResourceVersion())
			way.add()
			held := s.delete(200, k.kind, "x", "")
			s.equal(held.GetDeletionTimestamp() != nil, true)
			s.equal(rv(s.delete(200, k.kind, "x", "")), rv(held))
			s.apply(422, k.kind, "x?fieldManager=b", "finalizers: [a.test/late]", k.one)
			s.merge(200, k.kind, "x", "{metadata: {labels: {still: open}}}")
			way.remove()
			s.get(404, k.kind, "x")
			w.expect("MODIFIED x", "MODIFIED x", "MODIFIED x", "DELETED x")
		}
	})
}

func TestTakingOverFromAnUpdateManager(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(s.create(201, k.kind, "x", "labels: {old: v}", k.two), sets.New("editor"), "a")
		s.must(err)
		s.equal(s.jsonPatch(200, k.kind, string(patch)).GetManagedFields()[0].Manager, "a")
		s.jsonPatch(409, k.kind, string(patch))
		s.has(s.apply(200, k.kind, "x", "", k.one), "metadata.labels", "<nil>")
		s.has(s.merge(200, k.kind, "x", "{metadata: {managedFields: [{}]}}"), "metadata.managedFields", "<nil>")
		s.apply(409, k.kind, "x", "", k.two)
	})
}

const web = "spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: m, image: %s, env: []}]}}}"

// unchanged expects a write to leave an object as it was. An older server may
// renew the time in managedFields, and so the version, once a second has passed.
func (s *session) unchanged(was object, write func() object) {
	s.Helper()
	timeless := func(obj object) map[string]any {
		obj = obj.DeepCopy()
		obj.SetResourceVersion("")
		entries := obj.GetManagedFields()
		for i := range entries {
			entries[i].Time = nil
		}
		obj.SetManagedFields(entries)
		return obj.Object
	}
	s.changedIn(34, func() { s.equal(rv(write()), rv(was)) }, func() { s.equal(timeless(write()), timeless(was)) })
}

func TestStatusAndGeneration(t *testing.T) {
	t.Parallel()
	for name, k := range map[string]struct {
		sample
		status   string
		wrongUID int
	}{
		"Deployment": {sample{deployments, fmt.Sprintf(web, "web", "one"), fmt.Sprintf(web, "web", "two")}, "status: {replicas: 2}", 422},
		"Widget":     {sample{widgets, "spec: {size: 1}", "spec: {size: 2}"}, "status: {phase: Up}", 200},
	} {
		t.Run(name, func(t *testing.T) {
			conform(t, func(s *session) {
				s.apply(404, k.kind, "x/status", "", k.status)
				first := s.apply(201, k.kind, "x", "", k.one+", "+k.status)
				s.unchanged(first, func() object { return s.apply(200, k.kind, "x", "", k.one) })

				written := s.apply(200, k.kind, "x/status", uid(first), k.two+", "+k.status)
				s.equal(written.Object["spec"], first.Object["spec"])
				s.equal(written.GetGeneration(), int64(1))
				s.equal(len(written.GetManagedFields()), 2)
				s.equal(rv(s.apply(200, k.kind, "x/status", "", k.status)), rv(written))
				s.apply(409, k.kind, "x/status", rv(first), k.status)
				for _, write := range []func() object{
					func() object { return s.apply(k.wrongUID, k.kind, "x/status", otherUID, k.status) },
					func() object { return s.merge(k.wrongUID, k.kind, "x/status", "{metadata: {"+otherUID+"}}") },
				} {
					if k.wrongUID == 200 {
						s.unchanged(written, write)
					} else {
						write()
					}
				}
				s.apply(500, k.kind, "x/status", "", "status: {unknown: 1}")

				s.merge(200, k.kind, "x/status", "{status: {observedGeneration: 1}}")
				s.apply(409, k.kind, "x/status", "", "status: {observedGeneration: 2}")
				s.has(s.apply(200, k.kind, "x/status", "", "status: {}"), "status", "map[observedGeneration:1]")
				s.has(s.merge(200, k.kind, "x", "{status: null, metadata: {labels: {a: b}}}"), "metadata.generation", "1")
				s.has(s.apply(200, k.kind, "x", "", k.two), "metadata.generation", "2")
				s.merge(200, k.kind, "x", "{metadata: {annotations: {a: b}}}")
				s.get(200, k.kind, "x/status")
			})
		})
	}
}

func TestBuiltinKinds(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		secret := s.apply(201, secrets, "x", "", "stringData: {a: one, b: two}")
		s.has(secret, "data", "map[a:b25l b:dHdv]")
		s.has(secret, "stringData", "<nil>")
		s.equal(rv(s.apply(200, secrets, "x", "", "stringData: {a: one, b: two}")), rv(secret))
		s.has(s.apply(200, secrets, "x", "", "stringData: {a: one}"), "data.b", "dHdv")
		s.create(201, secrets, "created", "", "stringData: {a: one}")
		s.apply(500, secrets, "z", "", "data: {a: '%'}")
		s.apply(422, secrets, "x", "", "type: example.com/other")

		s.apply(201, configMaps, "x", "", "immutable: true, data: {a: one}")
		s.apply(422, configMaps, "x", "", "immutable: true, data: {a: two}")
		s.apply(201, deployments, "x", "", fmt.Sprintf(web, "web", "one"))
		s.apply(422, deployments, "x", "", fmt.Sprintf(web, "other", "one"))

		service := s.apply(201, services, "x", "", "spec: {ports: [{port: 80}]}")
		s.equal(rv(s.apply(200, services, "x", "", "spec: {ports: [{port: 80}]}")), rv(service))
		s.apply(422, services, "x", "", "spec: {clusterIP: None, ports: [{port: 80}]}")
		s.has(s.delete(200, services, "x", ""), "kind", "Service")

		owner := "ownerReferences: [{apiVersion: v1, kind: Secret, name: x, controller: true, " + uid(secret) + "}]"
		s.apply(201, configMaps, "owned", owner, "")
		s.apply(201, widgets, "owned", owner, "")
	})
}

func TestNamespaces(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		elsewhere := kind{"/api/v1/namespaces/$NS-b/configmaps", configMaps.header}
		s.has(s.apply(404, elsewhere, "x", "", ""), "details.kind", "namespaces")
		s.has(s.get(404, elsewhere, "x"), "details.kind", "configmaps")
		s.list(200, elsewhere, "")
		s.apply(201, namespaces, "$NS-b", "", "")
		ns := s.apply(200, namespaces, "$NS-b", "labels: {a: b}", "")
		s.equal(rv(s.apply(200, namespaces, "$NS-b", "labels: {a: b}", "")), rv(ns))
		s.apply(201, elsewhere, "x", "finalizers: [a.test/f]", "")
		s.has(s.delete(200, namespaces, "$NS-b", ""), "status.phase", "Terminating")
		s.await(403, "POST", elsewhere.path+"?dryRun=All", elsewhere.object("z", "", ""))
		s.apply(403, elsewhere, "z", "", "")
	})
}
