package bulkhead_test

import (
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/clustertest"
)

const optionalSecret = `resources:
- {id: tls, optional: true, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: tls}}}
- {id: secure, template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: secure, labels: {secret: "${tls.metadata.name}"}}}}
- {id: app, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {tls: "${included(tls) ? tls.metadata.name : 'off'}"}}}
- {id: mark, optional: true, patch: {apiVersion: v1, kind: Secret, metadata: {name: tls, labels: {used: "yes"}}}}
status: {secure: "${included(secure)}"}`

func TestAnOptionalObjectComesAndGoes(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(optionalSecret))
		w.setApp("p", `{}`)
		w.until(w.ready("p"), w.has("ConfigMap app", "data.tls", "off"), w.has("App p", "status.secure", "false"))
		same := w.same("ConfigMap app")
		w.still()
		w.ResetRequests()
		w.engine.WakeAll()
		w.still()
		w.now(holds(w.sent() == w.sent("watch "), "a settled pass sent:\n%s", w.Requests()))
		w.restart(g)
		w.plans("p", "", "# tls: Secret tls does not exist")

		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: NS}}`)
		w.until(w.has("ConfigMap app", "data.tls", "tls"), w.alive("ServiceAccount secure"), w.has("Secret tls", "metadata.labels.used", "yes"))
		w.delete("Secret tls")
		w.until(w.ready("p"), w.has("ConfigMap app", "data.tls", "off"), w.gone("ServiceAccount secure"), same)
	})
}

func TestAnOptionalObjectThatCannotBeSeenIsNotAbsent(t *testing.T) {
	story(t, func(w *world) {
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: NS}}`)
		w.run(optionalSecret)
		w.setApp("p", `{}`)
		w.until(w.ready("p"))
		same := w.same("ServiceAccount secure")
		lift := w.Forbid("Secret")
		w.run(optionalSecret)
		w.until(w.says("p", "status:False", "forbidden"))
		w.still(same, w.has("ConfigMap app", "data.tls", "tls"))
		lift()
		w.until(w.ready("p"))

		lift = w.Lag("Secret")
		w.delete("Secret tls")
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: tls, namespace: NS}}`)
		lift()
		w.until(w.has("Secret tls", "metadata.labels.used", "yes"))
		w.still(same)
	})
}

const optionalKind = `resources:
- {id: monitor, optional: true, template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: monitor}}}
- {id: others, optional: true, externalRef: {apiVersion: NS.test/v1, kind: Gadget, metadata: {namespace: NS, selector: {}}}}
- {id: app, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {watched: "${string(included(monitor) && included(others))}"}}}`

func TestAnOptionalKindComesInWhenItIsServed(t *testing.T) {
	story(t, func(w *world) {
		w.run(optionalKind)
		w.setApp("p", `{}`)
		w.until(w.ready("p"), w.has("ConfigMap app", "data.watched", "false"))
		if *server == "" { // the story's own CRD is new and in the same group, so discovery is asked for half a minute
			w.silent()
		}
		w.plans("p", "", "# monitor: its kind is not served")
		w.apply(definition("Gadget", anything))
		w.until(w.ready("p"), w.alive("Gadget monitor"), w.has("ConfigMap app", "data.watched", "true"))
		w.delete("CustomResourceDefinition gadgets.NS.test")
		w.until(w.ready("p"), w.has("ConfigMap app", "data.watched", "false"))
		w.delete("App p")
		w.until(w.gone("App p"))
	})
}

func TestAnOptionalKindIsPolledWhereDefinitionsCannotBeWatched(t *testing.T) {
	inMemory(t, func(w *world) {
		w.Forbid("CustomResourceDefinition")
		w.run(optionalKind)
		w.setApp("p", `{}`)
		w.still(w.ready("p"))
		w.ResetRequests()
		w.still()
		w.now(holds(w.sent("customresourcedefinitions") == 0, "it goes on asking:\n%s", w.Requests()))
		w.apply(definition("Gadget", anything))
		w.within(10*time.Second, w.alive("Gadget monitor"))
	})
}

func TestExploreAnOptionalObject(t *testing.T) {
	explore(t, optionalSecret, 60, setSpec(`{}`),
		func(c *clustertest.Cluster) { c.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: tls}}`) },
		setSpec(`{edited: true}`),
		func(c *clustertest.Cluster) { c.Delete("Secret", "tls") }, deleteApp)
}
