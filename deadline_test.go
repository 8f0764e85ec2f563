package bulkhead_test

import (
	"strings"
	"testing"
	"time"

	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

const impatient = `resources:
- id: db
  deadline: 8s
  readyWhen: ["${db.status.phase == 'Up'}"]
  failWhen: ["${db.status.phase == 'Broken'}"]
  template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: db}, spec: {v: "${schema.spec.v}"}}
- {id: app, dependsOn: [db], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}}}
- {id: docs, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: docs}}}`

func (w *world) condition(conditionType string, fragments ...string) check {
	return func() error {
		for _, entry := range strings.Split(w.field("App p", "status.conditions"), "] map[") {
			if strings.Contains(entry, "type:"+conditionType) {
				return mentions(entry, fragments...)()
			}
		}
		return holds(false, "there is no condition %s", conditionType)()
	}
}

func TestANodeFailsAndRecoversByItself(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		parts := []graph.Spec{w.parse(impatient), graph.Condition("Serving", "app"), graph.Condition("Documented", "docs")}
		w.start(parts...)
		began := time.Now()
		w.setApp("p", `{v: one}`)
		w.until(w.condition("Serving", "reason:Waiting", "db: readyWhen"), w.condition("Documented", "status:True"))

		time.Sleep(time.Until(began.Add(5 * time.Second)))
		since := w.ledger()
		w.start(parts...) // a restart does not wind the clock
		w.until(w.condition("Ready", "reason:Failed", "deadline of 8s"), w.condition("Serving", "reason:Failed"))
		w.now(holds(time.Since(began) > 8*time.Second, "it failed early"), holds(w.ledger() == since, "the ledger moved to %s", w.ledger()))
		w.silent()

		w.setApp("p", `{v: two}`) // new content does
		w.until(w.condition("Ready", "reason:Waiting"))
		w.setStatus("Gadget db", `{phase: Broken}`)
		w.until(w.condition("Ready", "reason:Failed", "failWhen[0]", "Gadget"))
		w.setStatus("Gadget db", `{phase: Up}`)
		w.until(w.condition("Ready", "status:True"), w.condition("Serving", "status:True"))
		w.silent()
		w.plans("p", "", "0 to write")
		w.now(w.has("App p", "metadata.annotations.bulkhead/ledger", "<nil>"))

		w.setStatus("Gadget db", `{phase: Restarting}`) // long after the last change
		w.until(w.condition("Ready", "reason:Waiting"))
		w.until(w.condition("Ready", "reason:Failed", "deadline of 8s"))
	})
}

func TestAReferenceThatNeverComesFails(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: login, deadline: 2s, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: login}}}`)
		w.setApp("p", `{}`)
		w.until(w.says("p", "reason:Failed", "deadline of 2s", "does not exist"))
	})
}

const expiring = `resources:
- {id: trial, includeWhen: ["${!after(timestamp(schema.metadata.creationTimestamp) + duration(schema.spec.life))}"],
    template: {apiVersion: v1, kind: ConfigMap, metadata: {name: trial}}}
status: {expired: "${after(schema.spec.until)}"}`

func TestATimeWakesTheParent(t *testing.T) {
	story(t, func(w *world) {
		w.run(expiring)
		created := w.setApp("p", `{life: 6s, until: "9999-01-01T00:00:00Z"}`).GetCreationTimestamp()
		w.until(w.alive("ConfigMap trial"), w.has("App p", "status.expired", "false"))
		w.until(w.gone("ConfigMap trial"))
		w.now(holds(time.Since(created.Time) >= 6*time.Second, "it went early"), w.has("App p", "metadata.annotations.bulkhead/ledger", "<nil>"))
		w.silent()
	})
}

func TestExploreADeadlineAndATime(t *testing.T) {
	phase := func(phase string) step {
		return func(c *clustertest.Cluster) {
			c.SetStatus("Gadget", "db", `{phase: `+phase+`}`)
		}
	}
	text := strings.ReplaceAll(impatient, "NS", "apps") + strings.TrimPrefix(expiring, "resources:")
	const rest = `life: 1m, until: "1999-01-01T00:00:00Z"}`
	exploreWith(t, graph.Build(parse(t, text), graph.Condition("Serving", "app")), clustertest.Scenario{
		Runs: 40, Parallel: true,
		Setup: func(c *clustertest.Cluster) {
			c.Apply(strings.ReplaceAll(definition("Gadget", anything), "NS", "apps"))
		},
		Steps: []step{setSpec(`{v: one, ` + rest), phase("Broken"), setSpec(`{v: two, ` + rest), phase("Up")},
	})
}
