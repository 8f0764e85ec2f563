package controlplane

import (
	"fmt"
	"testing"
	"time"

	authv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Grant gives user rights in one namespace, or in all if it is empty. Both the
// grant and the returned revoke have taken effect when they return.
func (p *Plane) Grant(t testing.TB, user User, namespace string, rules ...rbacv1.PolicyRule) (revoke func()) {
	t.Helper()
	ctx, rbac := t.Context(), p.Client().RbacV1()
	meta := metav1.ObjectMeta{Name: Unique("grant")}
	// A right that only this role gives shows when the authorizer has caught up.
	marker := Rule("get", "marker.test", meta.Name)
	_, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append(rules[:len(rules):len(rules)], marker)}, metav1.CreateOptions{})
	must(t, err)

	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: user.Name}}
	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}
	if namespace == "" {
		_, err = rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	} else {
		_, err = rbac.RoleBindings(namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: role}, metav1.CreateOptions{})
	}
	must(t, err)

	await := func(allowed bool) {
		Eventually(t, time.Minute, func() error {
			review, err := p.Client().AuthorizationV1().SubjectAccessReviews().Create(ctx, &authv1.SubjectAccessReview{
				Spec: authv1.SubjectAccessReviewSpec{User: user.Name, ResourceAttributes: &authv1.ResourceAttributes{
					Namespace: namespace, Verb: "get", Group: "marker.test", Resource: meta.Name,
				}},
			}, metav1.CreateOptions{})
			if err == nil && review.Status.Allowed != allowed {
				err = fmt.Errorf("role %s: allowed is still %v", meta.Name, !allowed)
			}
			return err
		})
	}
	await(true)
	return func() {
		must(t, rbac.ClusterRoles().Delete(ctx, meta.Name, metav1.DeleteOptions{}))
		await(false)
	}
}
