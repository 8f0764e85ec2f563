package main

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/manifest"
)

//go:embed testdata/from-kro.yaml
var fromKro string

// applyAs panics on a failure, since Explore's functions have no test to tell.
func applyAs(c *clustertest.Cluster, manager, text string) {
	for _, doc := range manifest.Read("fixture", []byte(text)) {
		if doc.Err != nil {
			panic(doc.Err)
		}
		resource, _ := meta.UnsafeGuessKindToResource(doc.Object.GroupVersionKind())
		client := dynamic.NewForConfigOrDie(c.AdminConfig()).Resource(resource).Namespace(doc.Object.GetNamespace())
		if _, err := client.Apply(context.Background(), doc.Object.GetName(), doc.Object, metav1.ApplyOptions{FieldManager: manager}); err != nil {
			panic(err)
		}
	}
}

func installKro(c *clustertest.Cluster) {
	c.Apply(string(ownCRD))
	c.Load("testdata/site.yaml")
	applyAs(c, "kro", fromKro)
}

func setOf(site string) string {
	return applyset.ID(applyset.Ref{Group: "kro.run", Kind: "Site", Namespace: "default", Name: site})
}

// kroSite makes an instance with the pages a and b as kro does. Its Deployment has no available Pod, so the node report waits.
func kroSite(c *clustertest.Cluster, name string) {
	fill := strings.NewReplacer("NAME", name, "SET", setOf(name)).Replace
	const site = "apiVersion: kro.run/v1alpha1, kind: Site, metadata: {name: NAME, namespace: default"
	c.Apply(fill(`{` + site + `}, spec: {settings: {color: red, size: large}, pages: [a, b]}}`))
	applyAs(c, "kro.run/labeller", fill(`{`+site+`, finalizers: [kro.run/finalizer], labels: {kro.run/owned: "true"}}}`))
	applyAs(c, "kro.run/applyset-parent", fill(`{`+site+`, labels: {applyset.kubernetes.io/id: SET}, annotations: {
  applyset.kubernetes.io/tooling: kro/v0.9.3, applyset.kubernetes.io/additional-namespaces: "",
  applyset.kubernetes.io/contains-group-kinds: "ConfigMap,Deployment.apps,Secret,Service"}}}`))

	child := func(node, kind, suffix, content string) {
		applyAs(c, "kro.run/applyset", fill(fmt.Sprintf(`{%s, %s, metadata: {name: NAME%s, namespace: default, labels: {applyset.kubernetes.io/part-of: SET,
  app.kubernetes.io/managed-by: kro, kro.run/owned: "true", kro.run/instance-name: NAME, kro.run/node-id: %s}}}`, kind, content, suffix, node)))
	}
	child("config", "apiVersion: v1, kind: ConfigMap", "", "data: {color: red, size: large}")
	child("deployment", "apiVersion: apps/v1, kind: Deployment", "", `spec: {selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: web, image: "nginx:1", envFrom: [{configMapRef: {name: NAME}}]}]}}}`)
	child("report", "apiVersion: v1, kind: Secret", "", `stringData: {available: "1"}`)
	for _, page := range []string{"-a", "-b"} {
		child("pages", "apiVersion: v1, kind: Service", page, "spec: {selector: {app: NAME}, ports: [{port: 80}]}")
	}
}
