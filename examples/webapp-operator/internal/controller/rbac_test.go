package controller

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

// neededRules are the graph's, and the one for the manager's Event recorder.
func neededRules(t *testing.T) []rbacv1.PolicyRule {
	g, err := compile(t.Context(), templates)
	must(t, err)
	rules, err := g.Rules()
	must(t, err)
	return append(rules, controlplane.Rule("create,patch", "events.k8s.io", "events"))
}

func TestShippedRoleIsWhatTheGraphNeeds(t *testing.T) {
	cluster := clustertest.New(t)
	cluster.Load("../../config/rbac")
	var role rbacv1.ClusterRole
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(cluster.Get("ClusterRole", operatorName).Object, &role))

	if diff := cmp.Diff(role.Rules, neededRules(t)); diff != "" {
		t.Errorf("config/rbac/role.yaml (-shipped +needed):\n%s", diff)
	}
}
