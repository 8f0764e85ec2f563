package main

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/serve"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/takeover"
)

func TestTakeOver(t *testing.T) {
	fromKroTest(t, func(m move) {
		before := m.children()
		m.says(m.preview(), "recreated or changed:\n  nothing", "Site.kro.run default/shop is taken over", "= hold Secret default/shop", "1 to take over")
		stop := m.start(takeover.Run)
		m.equal("children", m.children(), before)
		m.equal("kro's finalizers", m.heldByKro(), []string(nil))
		m.equal("kro's label", m.Get("Deployment", "shop").GetLabels()["kro.run/instance-name"], "shop")
		m.says(m.preview(), "0 to take over, 0 that stay kro's for now, 1 not kro's")

		stop()
		m.ResetRequests()
		m.start(serve.Run)
		m.equal("a restart's writes", m.Requests().Writes().String(), "")
		m.Patch("Site", "shop", "{spec: {settings: {size: null}, pages: [a]}}")
		settle()
		m.equal("settings", m.Get("ConfigMap", "shop").Object["data"], map[string]any{"color": "red"})
		m.equal("page b exists", m.Exists("Service", "shop-b"), false)
		m.Delete("Site", "shop")
		settle()
		m.equal("children, that of the node which never ran here too", m.children(), map[string]string{})
	})
}

func TestWithoutTheFlagOnlyAStatusIsWritten(t *testing.T) {
	fromKroTest(t, func(m move) {
		m.start(serve.Run)
		for _, write := range m.Requests().Writes() {
			m.says(write.String(), "update resourcegraphdefinitions.kro.run/status site")
		}
		m.says(m.status("ResourceGraphDefinition", "site"), "-take-over=kro")
	})
}

func TestWhatWouldDisturbWaitsForAPerson(t *testing.T) {
	for edit, objection := range map[string]string{
		"{spec: {pages: [a]}}":       "would delete Service default/shop-b",
		"{spec: {image: 'nginx:2'}}": "would change spec.template.spec.containers[name=web].image of Deployment.apps default/shop",
	} {
		fromKroTest(t, func(m move) {
			m.Patch("Site", "shop", edit)
			before := m.children()
			m.says(m.preview(), "recreated or changed:", objection, "Step by step", "1 that stay kro's")
			stop := m.start(takeover.Run)
			m.equal("children", m.children(), before)
			m.says(m.status("Site", "shop"), "rgd.bulkhead/take-over=accept", objection)
			stop()

			stop = m.start(serve.Run)
			m.says(m.status("Site", "shop"), "-take-over=kro")
			stop()

			m.start(takeover.Run)
			m.Patch("Site", "shop", "{metadata: {annotations: {rgd.bulkhead/take-over: accept}}}")
			settle()
			m.equal("the edit is still undone", cmp.Equal(m.children(), before), false)
			m.equal("kro's finalizers", m.heldByKro(), []string(nil))
		})
	}
}

func TestATemplateThatReadsAVersionWaitsForAPerson(t *testing.T) {
	fromKroTest(t, func(m move) {
		version := m.Get("ConfigMap", "shop").GetResourceVersion()
		m.redefine("            labels:", "            annotations: {config: '${config.metadata.resourceVersion}'}\n            labels:")
		m.Patch("Deployment", "shop", "{spec: {template: {metadata: {annotations: {config: '"+version+"'}}}}}")
		before := m.children()
		m.says(m.preview(), "node deployment, which reads config.metadata.resourceVersion", "1 that stay kro's")
		m.start(takeover.Run)
		m.equal("children", m.children(), before)
	})
}

// kro overwrites this label, whatever the template says.
func TestALabelThatWouldChangeWaitsForAPerson(t *testing.T) {
	fromKroTest(t, func(m move) {
		m.redefine(`-${page}"`, `-${page}", labels: {app.kubernetes.io/managed-by: platform}`)
		m.says(m.preview(), `would change metadata.labels["app.kubernetes.io/managed-by"] of Service default/shop-a`, "1 that stay kro's")
	})
}

func TestADeletionGoesOnInOrderAndSparesAForgery(t *testing.T) {
	fromKroTest(t, func(m move) {
		m.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: forged, labels: {kro.run/owned: "true", applyset.kubernetes.io/part-of: ` + setOf("shop") + `}}}`)
		m.Patch("Deployment", "shop", "{metadata: {finalizers: [example.com/slow]}}")
		m.Delete("Site", "shop")
		m.says(m.preview(), "is being deleted", "would delete Deployment.apps default/shop", "Secret default/forged: it has the set's label, and is left alone")
		m.start(takeover.Run)
		m.equal("the Deployment still has its ConfigMap", m.Exists("ConfigMap", "shop"), true)
		m.Patch("Deployment", "shop", "{metadata: {finalizers: null}}")
		settle()
		m.equal("the Site exists", m.Exists("Site", "shop"), false)
		m.equal("objects left", len(m.children()), 1)
		m.equal("the forgery exists", m.Exists("Secret", "forged"), true)
	})
}

func TestAnInstanceThatStaysKrosCanBeDeleted(t *testing.T) {
	for why, prepare := range map[string]func(move){
		"it is suspended": func(m move) { m.Patch("Site", "shop", "{metadata: {annotations: {kro.run/reconcile: suspended}}}") },
		"it has no graph": func(m move) { m.Delete("ResourceGraphDefinition", "site") },
	} {
		fromKroTest(t, func(m move) {
			prepare(m)
			m.says(m.preview(), "Site.kro.run default/shop stays kro's while "+why)
			m.start(takeover.Run)
			m.Delete("Site", "shop")
			settle()
			m.equal("children", m.children(), map[string]string{})
			m.equal("kro's finalizers", m.heldByKro(), []string(nil))
		})
	}
}

func TestACRDWithAForgedLabelIsLeftAlone(t *testing.T) {
	fromKroTest(t, func(m move) {
		m.Patch("CustomResourceDefinition", "graphrevisions.internal.kro.run", `{metadata: {labels: {kro.run/owned: "true"}}}`)
		before := m.Get("CustomResourceDefinition", "graphrevisions.internal.kro.run")
		m.says(m.preview(), "it has kro's label, but not from kro")
		m.start(takeover.Run)
		m.equal("the CRD", m.Get("CustomResourceDefinition", before.GetName()), before)
	})
}

func TestTheTakeOverWaitsForKrosLease(t *testing.T) {
	fromKroTest(t, func(m move) {
		m.Apply(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: controller.kro.run},
  spec: {leaseDurationSeconds: 900, renewTime: "` + time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") + `"}}`)
		m.says(m.preview(), "kro still runs")
		m.start(takeover.Run)
		m.equal("writes", m.Requests().Writes().String(), "")
		settle()
		m.equal("kro's finalizers", m.heldByKro(), []string(nil))
	})
}
