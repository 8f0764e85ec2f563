package bulkhead_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/clustertest"
	"github.com/bulkhead/bulkhead/graph"
)

var withBackup = `resources:
- {id: data, readyWhen: ["${schema.spec.?up.orValue(true)}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: data}, data: {v: "${schema.spec.v}"}}}
- {id: other, dependsOn: [data], template: {apiVersion: v1, kind: Secret, metadata: {name: other}}}
- {id: backup, onDelete: true, once: "${schema.spec.?attempt.orValue(1)}", template: ` + job("backup", "dump:${data.data.v}") + `}`

func TestNothingIsRemovedBeforeTheBackup(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(withBackup))
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.silent()
		w.now(w.gone("Job backup"))
		w.plans("p", "", "# backup: it runs when the parent is deleted")
		doomed := w.get("App p")
		doomed.SetDeletionTimestamp(new(metav1.Now()))
		plan, err := w.engine.Plan(w.t.Context(), doomed)
		must(w.t, err)
		w.now(mentions(plan.String(), "+ create Job.batch", "- delete ConfigMap"))

		w.stop()
		w.setApp("p", `{v: two, up: false}`) // neither written nor waited for
		w.delete("App p")
		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.runs("Job backup", "dump:one"), w.says("p", "reason:Deleting", "nothing is removed before backup", "not complete"))
		w.silent()
		w.restart(g)
		w.now(w.has("ConfigMap data", "data.v", "one"), w.alive("Secret other"))

		w.setStatus("Job backup", jobFailed)
		w.until(w.says("p", "BackoffLimitExceeded", bulkhead.AbandonAnnotation))
		failed := w.field("Job backup", "metadata.uid")
		w.patch("App p", `{spec: {attempt: 2}}`)
		w.until(w.runs("Job backup", "dump:one"), func() error { return holds(w.field("Job backup", "metadata.uid") != failed, "it is the failed Job")() })
		w.still(w.alive("ConfigMap data"))
		w.setStatus("Job backup", jobCompleted)
		w.until(w.gone("App p"), w.gone("ConfigMap data"), w.gone("Secret other"), w.gone("Job backup"))
	})
}

func TestWhatSkipsTheBackupSaysSo(t *testing.T) {
	for why, skip := range map[string]func(*world){
		"is skipped": func(w *world) {
			w.patch("App p", `{metadata: {annotations: {`+bulkhead.AbandonAnnotation+`: "true"}}}`)
		},
		"the namespace is being deleted": func(w *world) { w.delete("Namespace NS") },
	} {
		t.Run(why, func(t *testing.T) {
			story(t, func(w *world) {
				g := w.start(w.parse(withBackup))
				w.setApp("p", `{v: one}`)
				w.until(w.ready("p"))
				w.stop()
				skip(w)
				w.delete("App p")
				w.runWith(g, bulkhead.Options{}, 0)
				w.until(w.gone("App p"), w.gone("ConfigMap data"), w.reported("backup", why))
			})
		})
	}
}

func TestABackupOfWhatWasNeverMadeIsSkipped(t *testing.T) {
	story(t, func(w *world) {
		w.run(withBackup)
		w.setApp("p", `{}`)
		w.until(w.says("p", "schema.spec.v is not set"))
		w.patch("App p", `{metadata: {finalizers: [bulkhead/NS]}}`) // as any other child would have brought
		w.delete("App p")
		w.until(w.gone("App p"), w.reported("before node data has made its object"))
	})
}

func TestABackupOfWhatHasGoneWaits(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(withBackup))
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.stop()
		w.delete("ConfigMap data")
		w.delete("App p")
		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.says("p", "nothing is removed before backup", "data: it has no object"))
		w.still(w.alive("Secret other"), w.gone("ConfigMap data"))
	})
}

func TestATeardownWithNoGraphWaitsForTheBackup(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(withBackup))
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.runWith(nil, bulkhead.Options{SelectGraph: func(context.Context, *unstructured.Unstructured) (*graph.Graph, error) {
			return nil, errors.New("the catalogue is down")
		}}, 0)
		w.delete("App p")
		w.until(w.says("p", "node backup must run", "the catalogue is down"))
		w.still(w.alive("ConfigMap data"))
		w.runWith(nil, bulkhead.Options{SelectGraph: func(context.Context, *unstructured.Unstructured) (*graph.Graph, error) { return g, nil }}, 0)
		w.until(w.alive("Job backup"))

		w.run(withBackup[:strings.Index(withBackup, "- {id: backup")]) // a graph may change its mind
		w.until(w.gone("App p"), w.gone("Job backup"))
	})
}

func TestAParentWithNoChildStillSaysFarewell(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: note, onDelete: true, includeWhen: ["${schema.spec.note}"], policy: {keep: true}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}}}`)
		w.setApp("p", `{note: true}`)
		w.setApp("q", `{note: false}`)
		w.until(w.ready("p"), w.ready("q"))
		w.now(w.has("App q", "metadata.annotations", "<nil>"))
		w.delete("App p")
		w.delete("App q")
		w.until(w.gone("App p"), w.gone("App q"), w.released("ConfigMap p"), w.gone("ConfigMap q"))
	})
}

func TestExploreABackup(t *testing.T) {
	for name, text := range map[string]string{"once": withBackup, "plain": strings.Replace(withBackup, `once: "${schema.spec.?attempt.orValue(1)}", `, "", 1)} {
		t.Run(name, func(t *testing.T) {
			var hadData, saved bool
			exploreWith(t, parse(t, text), clustertest.Scenario{
				Runs:  60,
				Setup: func(*clustertest.Cluster) { hadData, saved = false, false },
				Steps: []step{setSpec(`{v: one}`), deleteApp},
				Invariant: func(c *clustertest.Cluster) error {
					hasData := c.Exists("ConfigMap", "data")
					hadData, saved = hadData || hasData, saved || hasData && slices.ContainsFunc(c.List("Job"), isComplete)
					if hadData && !hasData && !saved {
						return errors.New("the data went with no backup")
					}
					return nil
				},
			}, jobs)
		})
	}
}

func TestARunFromBeforeTheDeletionIsNoBackup(t *testing.T) {
	for name, isPaused := range map[string]string{"after a pass": "false", "with no pass": "true"} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.run(strings.Replace(withBackup, "onDelete: true, ", "", 1))
				w.setApp("p", `{v: one}`)
				w.until(w.alive("Job backup"))
				w.setStatus("Job backup", jobCompleted)
				w.until(w.ready("p"))
				w.delete("Job backup")
				w.pause("p", isPaused)
				w.run(withBackup)
				w.still()
				w.delete("App p")
				w.until(w.alive("Job backup"), w.alive("ConfigMap data"))
			})
		})
	}
}

func TestAParentThatIsRescuedFromItsDeletionIsBackedUpAgain(t *testing.T) {
	story(t, func(w *world) {
		g := w.start(w.parse(withBackup))
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.patch("Secret other", `{metadata: {finalizers: [story.test/hold]}}`)
		w.delete("App p")
		w.until(w.alive("Job backup"))
		w.setStatus("Job backup", jobCompleted)
		w.until(w.remembers("p", `"farewell":true`), w.gone("Job backup"))
		w.stop()
		saved := w.get("App p")
		saved.SetDeletionTimestamp(nil)
		saved.SetDeletionGracePeriodSeconds(nil)
		w.patch("App p", `{metadata: {finalizers: null}}`)
		w.patch("Secret other", `{metadata: {finalizers: null}}`)
		w.create("kubectl", saved)

		w.runWith(g, bulkhead.Options{}, 0)
		w.until(w.ready("p"))
		w.delete("App p")
		w.until(w.alive("Job backup"), w.alive("ConfigMap data"))
	})
}

func TestABackupThatWasPromisedIsNotSkippedUnderNewIDs(t *testing.T) {
	story(t, func(w *world) {
		w.run(withBackup)
		w.setApp("p", `{v: one}`)
		w.until(w.ready("p"))
		w.stop()
		w.delete("App p")
		w.run(strings.NewReplacer("id: data", "id: volume", "[data]", "[volume]", "${data.", "${volume.", "id: backup", "id: dump").Replace(withBackup))
		w.until(w.says("p", "nothing is removed before dump"))
		w.still(w.alive("ConfigMap data"))
	})
}

func TestTheSelectedGraphSaysFarewell(t *testing.T) {
	plain := withBackup[:strings.Index(withBackup, "- {id: backup")]
	choose := func(w *world, own, selected string) {
		g := w.compile(w.parse(selected))
		w.runWith(w.compile(w.parse(own)), bulkhead.Options{
			SelectGraph: func(context.Context, *unstructured.Unstructured) (*graph.Graph, error) { return g, nil },
		}, 0)
	}
	t.Run("and not the engine's own", func(t *testing.T) {
		story(t, func(w *world) {
			choose(w, withBackup, plain)
			w.setApp("p", `{v: one}`)
			w.until(w.ready("p"))
			w.delete("App p")
			w.until(w.gone("App p"))
		})
	})
	t.Run("for data that was never ready", func(t *testing.T) {
		story(t, func(w *world) {
			choose(w, plain, withBackup)
			w.setApp("p", `{v: one, up: false}`)
			w.until(w.alive("ConfigMap data"))
			w.delete("App p")
			w.until(w.alive("Job backup"), w.alive("ConfigMap data"))
		})
	})
}

func TestABackupSeesEveryRunOfAList(t *testing.T) {
	story(t, func(w *world) {
		w.run(`resources:
- {id: seeds, once: true, forEach: [{tenant: "${schema.spec.tenants}"}], template: ` + job("${tenant}", "db") + `}
- {id: backup, onDelete: true, once: true, template: ` + job("backup", "dump:${seeds.map(s, s.metadata.name).join('-')}") + `}`)
		w.setApp("p", `{tenants: [c, a, b]}`)
		for _, name := range []string{"Job a", "Job b", "Job c"} {
			w.until(w.alive(name))
			w.setStatus(name, jobCompleted)
		}
		w.until(w.ready("p"))
		w.delete("Job a")
		w.delete("App p")
		w.until(w.runs("Job backup", "dump:c-a-b"))
	})
}

func TestABackupGoesToTheBucketThatLastWorked(t *testing.T) {
	for name, edit := range map[string]string{"new input": `{bucket: a, class: cold}`, "new name": `{bucket: b}`} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				c := &cloud{}
				w.start(w.parse(aroundBucket+"\n- {id: backup, onDelete: true, once: true, template: "+job("backup", "${bucket.url}")+"}"), c.bucket(0))
				w.setApp("p", `{bucket: a}`)
				w.until(w.ready("p"))
				c.fail(errors.New("no such class"))
				w.setApp("p", edit)
				w.until(w.says("p", "no such class"))
				w.delete("App p")
				w.until(w.runs("Job backup", "s3://a"))
				c.fail(nil)
				w.setStatus("Job backup", jobCompleted)
				w.until(w.gone("App p"), c.has("map[]"))
			})
		})
	}
}
