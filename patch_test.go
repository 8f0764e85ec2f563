package bulkhead_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
)

const entry = `resources:
- {id: entry, includeWhen: ["${has(schema.spec.v)}"], patch: {apiVersion: v1, kind: ConfigMap,
    metadata: {name: "${schema.spec.?target.orValue('input')}"}, data: {"${schema.metadata.name}": "${schema.spec.v}"}}}
status: {theirs: "${entry.data.v}"}`

func (w *world) share(name string) {
	w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `, namespace: NS}, data: {v: given}}`)
}

func TestParentsShareAnObjectFieldByField(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(entry))
		w.setApp("p", `{v: one}`)
		w.until(w.says("p", "reason:Waiting", "does not exist"))
		w.still(w.gone("ConfigMap input"))
		w.share("input")
		w.share("second")
		w.setApp("q", `{v: two}`)
		w.until(w.ready("p"), w.ready("q"), w.has("ConfigMap input", "data", "map[p:one q:two v:given]"), w.has("App p", "status.theirs", "given"))
		w.now(w.has("ConfigMap input", "metadata.labels", "<nil>"), w.has("ConfigMap input", "metadata.annotations", "<nil>"))
		w.silent()
		w.restart(g)
		w.plans("p", `{v: three}`, "~ update ConfigMap NS/input", "data.p", "node entry patches it")
		w.plans("p", `{}`, "the fields of node entry come off")

		w.patch("ConfigMap input", `{data: {p: null}}`)
		w.until(w.has("ConfigMap input", "data.p", "one"))
		w.setApp("p", `{v: one, target: second}`)
		w.until(w.has("ConfigMap input", "data", "map[q:two v:given]"), w.has("ConfigMap second", "data.p", "one"))
		w.setApp("p", `{none: true}`)
		w.until(w.has("ConfigMap second", "data", "map[v:given]"), w.has("App p", "metadata.annotations.bulkhead/ledger", "<nil>"))

		w.runWith(nil, bulkhead.Options{}, 0) // a teardown needs no graph
		w.delete("App q")
		w.until(w.gone("App q"), w.has("ConfigMap input", "data", "map[v:given]"))
		w.now(holds(len(w.get("ConfigMap input").GetManagedFields()) == 1, "a manager is left: %v", w.get("ConfigMap input").GetManagedFields()))
	})
}

func TestAPatchTakesNoFieldFromAnother(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.run(entry)
		w.setApp("v", `{v: mine}`)
		w.until(w.says("v", "reason:Failed", "clustertest", ".data.v"))
		w.plans("v", "", "data.v is managed by clustertest")
		w.delete("App v")
		w.until(w.gone("App v"))
		w.now(w.has("ConfigMap input", "data.v", "given"))
	})
}

func TestAPatchNeverMakesItsTarget(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.run(entry)
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		lift := w.Lag("ConfigMap")
		w.delete("ConfigMap input")
		w.setApp("p", `{v: two}`)
		w.until(w.says("p", "does not exist"))
		lift()
		w.delete("App p")
		w.until(w.gone("App p"))
		w.now(w.gone("ConfigMap input"))
	})
}

func TestAPatchComesOffACustomObjectThatItAloneFilled(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", `{type: object, properties: {size: {type: integer}, limits: {type: object, properties: {cpu: {type: integer}}}}}`))
		w.apply(`{apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g, namespace: NS}, spec: {size: 1}}`)
		w.run(`resources:
- {id: limit, patch: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}, spec: {limits: {cpu: 2}}}}`)
		w.setApp("p", `{}`)
		w.until(w.has("Gadget g", "spec.limits.cpu", "2"))
		w.delete("App p")
		w.until(w.gone("App p"), w.has("Gadget g", "spec.limits.cpu", "<nil>"), w.has("Gadget g", "spec.size", "1"))
	})
}

func TestAPatchComesOffBeforeWhatItPointsTo(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: NS}, stringData: {password: hunter2hunter2}}`)
		w.run(`resources:
- {id: login, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: login}}}
- {id: account, template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: account}}}
- {id: entry, patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {
    account: "${account.metadata.name}", password: "${string(base64.decode(login.data.password))}"}}}`)
		w.setApp("p", `{}`)
		w.until(w.ready("p"))
		lift := w.Forbid("ConfigMap", "patch")
		w.delete("App p")
		w.until(w.says("p", "reason:Deleting", "forbidden"))
		w.still(w.alive("ServiceAccount account"))
		lift()
		w.until(w.gone("App p"), w.gone("ServiceAccount account"), w.has("ConfigMap input", "data", "map[v:given]"))
		w.now(w.reported("come off"), holds(w.reported("hunter2")() != nil, "a result has the password"))
	})
}

func TestAPatchStaysForAnOrphanAndUnderANewName(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.run(entry)
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.stop()
		w.setApp("p", `{v: two}`)
		w.run(strings.ReplaceAll(entry, "entry", "line"))
		w.until(w.ready("p"), w.has("ConfigMap input", "data.p", "two"))
		w.patch("App p", `{metadata: {annotations: {`+bulkhead.OrphanAnnotation+`: "true"}}}`)
		w.delete("App p")
		w.until(w.gone("App p"))
		w.now(w.has("ConfigMap input", "data.p", "two"))
	})
}

func TestExploreAPatch(t *testing.T) {
	exploreWith(t, parse(t, entry), clustertest.Scenario{
		Runs: 80, Parallel: true,
		Setup: func(c *clustertest.Cluster) {
			c.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: second}, data: {v: given}}`)
		},
		Steps: []step{setSpec(`{v: one}`), setSpec(`{v: two, target: second}`), setSpec(`{none: true}`), setSpec(`{v: three}`), deleteApp},
		Invariant: func(c *clustertest.Cluster) error {
			ledger := ""
			for _, app := range c.List("App") {
				ledger = app.GetAnnotations()["bulkhead/ledger"]
			}
			for _, target := range c.List("ConfigMap") {
				if target.Object["data"].(map[string]any)["p"] != nil && !strings.Contains(ledger, target.GetName()) {
					return errors.New("no ledger knows of the field in " + target.GetName())
				}
			}
			return nil
		},
	})
}

func TestAPatchStaysOnWhileItWaitsUnderANewID(t *testing.T) {
	story(t, func(w *world) {
		w.share("input")
		w.run(entry)
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.run(`resources:
- {id: db, readyWhen: ["${has(db.data)}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: db}}}
- {id: line, dependsOn: [db], patch: {apiVersion: v1, kind: ConfigMap, metadata: {name: input}, data: {p: one}}}`)
		w.until(w.says("p", "reason:Waiting"))
		w.still(w.has("ConfigMap input", "data.p", "one"))
	})
}
