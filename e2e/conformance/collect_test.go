package conformance

import (
	"fmt"
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

const (
	held       = "finalizers: [a.test/f]"
	orphan     = "{propagationPolicy: Orphan}"
	foreground = "{propagationPolicy: Foreground}"
)

func ownedBy(blocking bool, owners ...object) string {
	var refs []string
	for _, owner := range owners {
		refs = append(refs, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %s, %s, blockOwnerDeletion: %v}",
			owner.GetAPIVersion(), owner.GetKind(), owner.GetName(), uid(owner), blocking))
	}
	return "ownerReferences: [" + strings.Join(refs, ", ") + "]"
}

func (s *session) awaitGone(k kind, names ...string) {
	s.Helper()
	for _, name := range names {
		s.await(404, "GET", k.path+"/"+name, "")
	}
}

// awaitConfigMap records a ConfigMap once the collector has brought it into a state.
func (s *session) awaitConfigMap(name string, done func(object) bool) {
	s.Helper()
	controlplane.Eventually(s, patience, func() error {
		if obj := s.cluster.Get("ConfigMap", s.ns+"/"+name); !done(obj) {
			return fmt.Errorf("%s is still %v", name, obj)
		}
		return nil
	})
	s.get(200, configMaps, name)
}

func hasOwners(n int) func(object) bool {
	return func(obj object) bool { return len(obj.GetOwnerReferences()) == n }
}

func isTerminating(obj object) bool { return obj.GetDeletionTimestamp() != nil }

// awaitCollector returns when the collector has seen every ConfigMap so far: it orphans only those.
func (s *session) awaitCollector() {
	s.Helper()
	s.apply(201, configMaps, "probe", "ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: absent, "+otherUID+"}]", "")
	s.awaitGone(configMaps, "probe")
}

func TestGarbageCollection(t *testing.T) {
	t.Parallel()
	withCollector := func(t testing.TB) *controlplane.Plane {
		return controlplane.Private(t, controlplane.Options{CollectGarbage: true})
	}
	conformOn(t, withCollector, func(s *session) {
		if !s.real {
			s.cluster.CollectGarbage()
		}
		for _, scenario := range []func(*session){inBackground, inForeground, inARing, orphaning, orphaningByDefault, acrossScopes} {
			scenario(s)
		}
	})
}

func inBackground(s *session) {
	owner, other := s.apply(201, configMaps, "owner", "", ""), s.apply(201, secrets, "other", "", "")
	child := s.apply(201, configMaps, "child", ownedBy(true, owner), "")
	s.apply(201, secrets, "grandchild", ownedBy(false, child), "")
	s.apply(201, configMaps, "shared", ownedBy(false, owner, other), "")
	s.has(s.delete(200, configMaps, "owner", ""), "kind", "Status")
	s.awaitGone(secrets, "grandchild")
	s.get(404, configMaps, "child")
	s.awaitConfigMap("shared", hasOwners(1))

	s.apply(201, configMaps, "owner", "", "")
	s.apply(201, configMaps, "late", ownedBy(false, owner), "") // the name is back, with another uid
	s.delete(200, secrets, "other", "")
	s.awaitGone(configMaps, "late", "shared")
}

func inForeground(s *session) {
	top := s.apply(201, configMaps, "top", "", "")
	middle := s.apply(201, configMaps, "middle", ownedBy(true, top), "")
	s.apply(201, configMaps, "bottom", ownedBy(true, middle)+", "+held, "")
	s.apply(201, configMaps, "loose", ownedBy(false, top)+", "+held, "")
	s.awaitCollector()
	s.has(s.delete(200, configMaps, "top", foreground), "metadata.finalizers", "[foregroundDeletion]")
	s.awaitConfigMap("bottom", isTerminating)
	s.awaitConfigMap("loose", isTerminating)
	s.has(s.get(200, configMaps, "middle"), "metadata.finalizers", "[foregroundDeletion]")
	s.get(200, configMaps, "top")
	s.merge(200, configMaps, "bottom", "{metadata: {finalizers: null}}")
	s.awaitGone(configMaps, "middle", "top")
	s.get(200, configMaps, "loose")
}

func inARing(s *session) {
	first := s.apply(201, configMaps, "first", "", "")
	second := s.apply(201, configMaps, "second", ownedBy(true, first), "")
	s.apply(200, configMaps, "first", ownedBy(true, second), "")
	s.awaitCollector()
	s.delete(200, configMaps, "first", foreground)
	s.awaitGone(configMaps, "first", "second")
}

func orphaning(s *session) {
	parent := s.apply(201, configMaps, "parent", held, "")
	s.apply(201, configMaps, "orphan", ownedBy(true, parent), "data: {a: one}")
	s.awaitCollector()
	s.has(s.delete(200, configMaps, "parent", orphan), "metadata.finalizers", "[a.test/f orphan]")
	s.awaitConfigMap("parent", func(obj object) bool { return len(obj.GetFinalizers()) == 1 })
	s.merge(200, configMaps, "parent", "{metadata: {finalizers: null}}")
	s.awaitCollector()
	s.awaitConfigMap("orphan", hasOwners(0))
}

func orphaningByDefault(s *session) {
	job := s.cluster.Apply(s.expand(`{apiVersion: batch/v1, kind: Job, metadata: {name: job, namespace: $NS},
		spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: i}]}}}}`))[0]
	s.apply(201, configMaps, "result", ownedBy(true, job), "data: {a: one}")
	s.awaitCollector()
	jobs := kind{path: "/apis/batch/v1/namespaces/$NS/jobs"}
	s.await(200, "DELETE", jobs.path+"/job", "")
	s.awaitGone(jobs, "job")
	s.awaitConfigMap("result", hasOwners(0))
}

func acrossScopes(s *session) {
	elsewhere := kind{"/api/v1/namespaces/default/configmaps", configMaps.header}
	roles := kind{"/apis/rbac.authorization.k8s.io/v1/clusterroles", "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole"}
	local := s.apply(201, configMaps, "local", "", "")
	s.apply(201, elsewhere, "abroad", ownedBy(false, local), "")
	s.awaitGone(elsewhere, "abroad")

	global := s.apply(201, roles, "global", ownedBy(false, local), "")
	s.apply(201, configMaps, "below", ownedBy(false, global), "")
	s.apply(201, configMaps, "unknown", "ownerReferences: [{apiVersion: a.test/v1, kind: Unknown, name: x, "+otherUID+"}]", "")
	s.delete(200, configMaps, "local", "")
	s.awaitCollector()
	s.delete(200, roles, "global", "")
	s.awaitGone(configMaps, "below")
	s.get(200, configMaps, "unknown")
}

func TestPropagationWithNoCollector(t *testing.T) {
	builtinAndCustom(t, func(s *session, k sample) {
		owner := s.apply(201, k.kind, "x", "", k.one)
		s.apply(201, configMaps, "dependent", ownedBy(true, owner), "")
		s.has(s.delete(200, k.kind, "x", "{propagationPolicy: Orphan, dryRun: [All]}"), "metadata.finalizers", "[orphan]")
		s.has(s.delete(200, k.kind, "x", orphan), "metadata.finalizers", "[orphan]")
		s.has(s.delete(200, k.kind, "x", ""), "metadata.finalizers", "[orphan]")
		s.has(s.delete(200, k.kind, "x", foreground), "metadata.finalizers", "[foregroundDeletion]")
		s.await(200, "DELETE", k.path+"/x", "{propagationPolicy: Background}")
		s.get(404, k.kind, "x")
		s.get(200, configMaps, "dependent")

		s.apply(201, k.kind, "held", held, k.one)
		s.delete(200, k.kind, "held", orphan)
		s.has(s.get(200, k.kind, "held"), "metadata.finalizers", "[a.test/f orphan]")
	})
}
