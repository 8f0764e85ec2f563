package bulkhead_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

const (
	jobCompleted = `{startTime: "2030-01-01T00:00:00Z", completionTime: "2030-01-01T00:01:00Z", succeeded: 1,
  conditions: [{type: SuccessCriteriaMet, status: "True"}, {type: Complete, status: "True"}]}`
	jobFailed = `{startTime: "2030-01-01T00:00:00Z", failed: 1,
  conditions: [{type: FailureTarget, status: "True"}, {type: Failed, status: "True", reason: BackoffLimitExceeded}]}`
)

func job(name, image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: "` + name + `"}, spec: {ttlSecondsAfterFinished: 60,
    template: {spec: {restartPolicy: Never, containers: [{name: main, image: "` + image + `"}]}}}}`
}

const jobImage = "spec.template.spec.containers"

func (w *world) runs(object, image string) check {
	return func() error { return mentions(w.field(object, jobImage), "image:"+image+" ")() }
}

func migration(name string) string {
	return `resources:
- {id: migration, once: "${schema.spec.version}", template: ` + job(name, "db:${schema.spec.version}${schema.spec.?flavour.orValue('')}") + `}
- {id: app, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {
    version: "${schema.spec.version}", migrated: "${migration.status.completionTime}"}}}`
}

func TestAJobRunsOnceForEachKey(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(migration("migrate")))
		w.setApp("p", `{version: v1}`)
		w.until(w.runs("Job migrate", "db:v1"), w.says("p", "reason:Waiting", "not complete"))
		w.still(w.gone("ConfigMap app"))

		w.setStatus("Job migrate", jobCompleted)
		w.until(w.ready("p"), w.has("ConfigMap app", "data.migrated", "2030-01-01T00:01:00Z"))
		w.now(mentions(w.ledger(), `"completionTime"`), holds(!strings.Contains(w.ledger(), "db:v1"), "it keeps what nothing reads: %s", w.ledger()))
		w.setApp("p", `{version: v1, flavour: x}`)
		w.until(w.ready("p"))
		w.still(w.runs("Job migrate", "db:v1"))

		w.delete("Job migrate") // as its TTL would
		w.restart(g)
		w.delete("ConfigMap app")
		w.until(w.ready("p"), w.has("ConfigMap app", "data.migrated", "2030-01-01T00:01:00Z"))
		w.silent()
		w.now(w.gone("Job migrate"))
		w.plans("p", "", "# migration: it has run for this key", "0 to write")
		w.plans("p", `{version: v2}`, "+ create Job.batch NS/migrate")
	})
}

func TestANewKeyWaitsForTheRunUnderWay(t *testing.T) {
	for name, second := range map[string]string{"migrate": "Job migrate", "migrate-${schema.spec.version}": "Job migrate-v2"} {
		t.Run(second, func(t *testing.T) {
			story(t, func(w *world) {
				first := strings.Replace(second, "v2", "v1", 1)
				w.run(migration(name))
				w.setApp("p", `{version: v1}`)
				w.until(w.runs(first, "db:v1"))
				same := w.same(first)
				w.setApp("p", `{version: v2}`)
				w.until(w.says("p", "is an earlier run"))
				w.still(same, holds(first == second || w.gone(second)() == nil, "both run at once"))
				w.plans("p", "", "Job.batch NS/"+strings.TrimPrefix(second, "Job "))

				w.setStatus(first, jobCompleted)
				w.until(w.runs(second, "db:v2"))
				w.still(w.gone("ConfigMap app"))
				w.setStatus(second, jobCompleted)
				w.until(w.ready("p"), w.has("ConfigMap app", "data.version", "v2"), func() error {
					return holds(first == second || w.gone(first)() == nil, "the first run's Job stays")()
				})
			})
		})
	}
}

func TestAKeyThatComesBackNeitherRunsAgainNorEndsAnotherRun(t *testing.T) {
	story(t, func(w *world) {
		w.run(migration("migrate"))
		w.setApp("p", `{version: v1}`)
		w.until(w.alive("Job migrate"))
		w.setStatus("Job migrate", jobCompleted)
		w.until(w.ready("p"))
		w.setApp("p", `{version: v2}`)
		w.until(w.runs("Job migrate", "db:v2"))
		second := w.same("Job migrate")
		w.setApp("p", `{version: v1}`)
		w.until(w.says("p", "is an earlier run"))
		w.still(second)

		w.setApp("p", `{version: v2}`)
		w.setStatus("Job migrate", jobCompleted)
		w.until(w.ready("p"), w.has("ConfigMap app", "data.version", "v2"))
		w.ResetRequests()
		for _, version := range []string{"v1", "v2"} {
			w.setApp("p", `{version: `+version+`}`)
			w.until(w.ready("p"), w.has("ConfigMap app", "data.version", version))
		}
		w.still(holds(w.sent("apply jobs") == 0, "it ran again:\n%s", w.Requests().Writes()))
	})
}

func TestAFailedRunStaysFailedUntilTheKeyChanges(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(migration("migrate")))
		w.setApp("p", `{version: v1}`)
		w.until(w.alive("Job migrate"))
		w.setStatus("Job migrate", jobFailed)
		w.until(w.says("p", "reason:Failed", "BackoffLimitExceeded"))
		w.delete("Job migrate")
		w.restart(g)
		w.now(w.gone("Job migrate"), w.says("p", "reason:Failed", "BackoffLimitExceeded"))
		w.setApp("p", `{version: v2}`)
		w.until(w.runs("Job migrate", "db:v2"))
	})
}

func TestARunThatIsOverNeedsNoReadyDependency(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: db, readyWhen: ["${schema.spec.up}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: db}}}
- {id: migration, once: true, dependsOn: [db], template: ` + job("migrate", "db") + `}`)
		w.setApp("p", `{up: true}`)
		w.until(w.alive("Job migrate"))
		w.setApp("p", `{up: false}`)
		w.until(w.says("p", "db: readyWhen"))
		w.setStatus("Job migrate", jobCompleted)
		w.until(func() error { return mentions(w.ledger(), `"runs"`)() })
		w.delete("Job migrate")
		w.setApp("p", `{up: true}`)
		w.until(w.ready("p"))
		w.still(w.gone("Job migrate"))
	})
}

func TestAJobThatGainsAKeyDoesNotRunAgain(t *testing.T) {
	story(t, func(w *world) {
		w.run(strings.Replace(migration("migrate"), `once: "${schema.spec.version}", `, "", 1))
		w.setApp("p", `{version: v1}`)
		w.until(w.alive("Job migrate"))
		w.setStatus("Job migrate", jobCompleted)
		w.until(w.ready("p"))
		same := w.same("Job migrate")
		w.run(migration("migrate"))
		w.until(func() error { return mentions(w.ledger(), `"runs"`)() })
		w.still(same, w.ready("p"))
	})
}

func TestEachItemOfAListRunsOnce(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: seeds, once: "${schema.spec.version}", forEach: [{tenant: "${schema.spec.tenants}"}], template: ` + job("${tenant}", "db:${schema.spec.version}") + `}
status: {seeded: "${seeds.map(s, s.status.succeeded).sum()}"}`)
		w.setApp("p", `{version: v1, tenants: [a, b]}`)
		w.until(w.alive("Job a"), w.alive("Job b"))
		w.setStatus("Job a", jobCompleted)
		w.until(func() error { return mentions(w.ledger(), `"Job a"`)() })
		w.delete("Job a")
		w.setApp("p", `{version: v1, tenants: [a, b, c]}`)
		w.until(w.alive("Job c"))
		w.setStatus("Job b", jobCompleted)
		w.setStatus("Job c", jobCompleted)
		w.until(w.ready("p"), w.has("App p", "status.seeded", "3"))
		w.still(w.gone("Job a"))
		w.setApp("p", `{version: v2, tenants: [a, b]}`)
		w.until(w.runs("Job a", "db:v2"), w.runs("Job b", "db:v2"))
	})
}

func TestTheLedgerHoldsNoSecret(t *testing.T) {
	story(t, func(w *world) {
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: NS}, stringData: {password: hunter2hunter2}}`)
		w.run(`resources:
- {id: login, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: login}}}
- {id: seed, once: true, deadline: 1h, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: seed}, data: {
    open: words, dsn: "db:${string(base64.decode(login.data.password))}"}}}
- {id: token, once: true, template: {apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: opensesame123}}}
- {id: copy, template: {apiVersion: v1, kind: Secret, metadata: {name: copy}, stringData: {
    seed: "${json.marshal(seed.data)}", whole: "${json.marshal(token)}"}}}`)
		w.setApp("p", `{}`)
		w.until(w.ready("p"))
		w.now(mentions(w.ledger(), `"open":"words"`))
		for _, secret := range []string{"hunter2", "aHVudGVyMmh1", "opensesame", "b3BlbnNlc2Ft"} {
			w.now(holds(!strings.Contains(w.ledger(), secret), "%s is in %s", secret, w.ledger()))
		}
	})
}

func TestARunIsRecordedEvenIfItsFieldsDoNotFit(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: big, once: true, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: big}, data: {v: "${lists.range(9000).map(i, 'ten-bytes.').join()}"}}}
status: {size: "${size(big.data.v)}"}`)
		w.setApp("p", `{}`)
		w.until(w.says("p", "status:True", "do not fit in the ledger"))
		w.delete("ConfigMap big")
		w.still(w.gone("ConfigMap big"), holds(len(w.ledger()) < 300, "the ledger has %d bytes", len(w.ledger())))
	})
}

func TestALedgerIsRestoredAndNotCopied(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: seed, once: true, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}}}`)
		w.setApp("p", `{}`)
		w.until(w.ready("p"))
		w.delete("ConfigMap p")
		ledger := w.ledger()
		for _, text := range []string{`null`, `"{"`} {
			w.patch("App p", `{metadata: {annotations: {bulkhead/ledger: `+text+`}}}`)
			if text != `null` {
				w.until(w.says("p", "reason:Failed", "is damaged"))
				w.patch("App p", `{metadata: {annotations: {bulkhead/ledger: null}}}`)
			}
			w.until(w.has("App p", "metadata.annotations.bulkhead/ledger", ledger), w.ready("p"))
			w.still(w.gone("ConfigMap p"))
		}
		copied := w.get("App p")
		copied.SetName("q")
		w.create("kubectl", copied)
		w.until(w.alive("ConfigMap q"))
	})
}

func isComplete(job *unstructured.Unstructured) bool {
	_, complete, _ := unstructured.NestedString(job.Object, "status", "completionTime")
	return complete
}

var jobs = player{schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}, func(job *unstructured.Unstructured) string {
	if isComplete(job) {
		return ""
	}
	return jobCompleted
}}

func TestExploreRuns(t *testing.T) {
	var recorded map[string]types.UID // by image: the Job that was there when the ledger first said so
	expire := func(c *clustertest.Cluster) {
		for _, job := range c.List("Job") {
			if isComplete(job) {
				c.Delete("Job", job.GetName())
			}
		}
	}
	exploreWith(t, parse(t, migration("migrate")), clustertest.Scenario{
		Runs:   80,
		Setup:  func(*clustertest.Cluster) { recorded = map[string]types.UID{} },
		Steps:  []step{setSpec(`{version: v1}`), expire, setSpec(`{version: v2}`), expire, setSpec(`{version: v3}`), deleteApp},
		Ignore: []string{"Job"}, // whether it has expired depends on when it ended
		Invariant: func(c *clustertest.Cluster) error {
			for _, job := range c.List("Job") {
				containers, _, _ := unstructured.NestedSlice(job.Object, strings.Split(jobImage, ".")...)
				image, _ := containers[0].(map[string]any)["image"].(string)
				if uid, over := recorded[image]; over && uid != job.GetUID() {
					return fmt.Errorf("%s runs again", image)
				}
				_, key, _ := strings.Cut(job.GetAnnotations()["bulkhead/member"], `"run":`)
				if apps := c.List("App"); len(apps) > 0 && strings.Contains(apps[0].GetAnnotations()["bulkhead/ledger"], key[:16]) {
					recorded[image] = job.GetUID()
				}
			}
			return nil
		},
	}, jobs)
}

func TestARunThatIsOverStillFollowsItsPolicy(t *testing.T) {
	for name, each := range map[string]string{"one": "", "a list": `forEach: [{i: "${['seed']}"}], `} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				name := "seed"
				if each != "" {
					name = `"${i}"`
				}
				seed := func(policy, v string) *graph.Graph {
					return w.compile(w.parse(`resources:
- {id: login, template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: hunter2hunter2}}}
- {id: seed, once: true, ` + each + policy + `template: {apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `, labels: {team: blue}},
    data: {v: ` + v + `, password: "${login.data.password}"}}}`))
				}
				w.runWith(seed("", "first"), bulkhead.Options{}, 0)
				w.setApp("p", `{}`)
				w.until(w.ready("p"))
				w.restart(seed("", "second"))

				kept := seed("policy: {keep: true}, ", "second")
				w.runWith(kept, bulkhead.Options{}, 0)
				w.until(func() error {
					return mentions(w.field("ConfigMap seed", "metadata.annotations"), `"keep":true`, "data.password")()
				})
				w.restart(kept)
				w.delete("App p")
				w.until(w.gone("App p"), w.released("ConfigMap seed"), w.has("ConfigMap seed", "data.v", "first"), w.has("ConfigMap seed", "metadata.labels.team", "blue"))
			})
		})
	}
}

func TestARunOutlastsItsNodeBeingSwitchedOff(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: seed, once: true, includeWhen: ["${schema.spec.seeded}"], template: ` + job("seed", "db") + `}`)
		w.setApp("p", `{seeded: true}`)
		w.until(w.alive("Job seed"))
		w.setStatus("Job seed", jobCompleted)
		w.until(w.ready("p"))
		w.setApp("p", `{seeded: false}`)
		w.until(w.ready("p"), w.gone("Job seed"))
		w.setApp("p", `{seeded: true}`)
		w.until(w.ready("p"))
		w.silent()
		w.now(w.gone("Job seed"))
	})
}

func TestTheWordsOfAFailedRunHoldNoSecret(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", anything))
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: NS}, stringData: {password: hunter2hunter2}}`)
		g := w.start(w.parse(`resources:
- {id: login, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: login}}}
- {id: seed, once: true, readyWhen: ["${seed.status.done}"], failWhen: ["${seed.status.broken}"], template: {apiVersion: NS.test/v1, kind: Gadget,
    metadata: {name: seed}, spec: {password: "${string(base64.decode(login.data.password))}"}}}`))
		w.setApp("p", `{}`)
		w.until(w.alive("Gadget seed"))
		w.stop()
		w.setStatus("Gadget seed", `{broken: true, conditions: [{type: Ready, status: "False", reason: Refused, message: "hunter2hunter2 is wrong"}]}`)
		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.says("p", "reason:Failed", "is wrong"))
		parent := toJSON(w.get("App p"))
		w.now(holds(!strings.Contains(parent, "hunter2"), "the parent is %s", parent))
	})
}

func TestAListOfRunsThatIsOverNeedsNoReadyDependency(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: db, readyWhen: ["${schema.spec.up}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: db}}}
- {id: seeds, once: true, dependsOn: [db], forEach: [{tenant: "${['a', 'b']}"}], template: ` + job("${tenant}", "db") + `}`)
		w.setApp("p", `{up: true}`)
		w.until(w.alive("Job a"), w.alive("Job b"))
		w.setApp("p", `{up: false}`)
		w.until(w.says("p", "db: readyWhen"))
		w.setStatus("Job a", jobCompleted)
		w.until(w.remembers("p", `"runs"`))
		w.delete("Job a")
		w.setApp("p", `{up: true}`)
		w.setStatus("Job b", jobCompleted)
		w.until(w.ready("p"))
		w.still(w.gone("Job a"))
	})
}
