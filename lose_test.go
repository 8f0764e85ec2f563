package bulkhead_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/manifest"
)

// These stories are about what must not be lost, nor left behind in silence.

const claim = `{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}`

func (w *world) object(text string) *unstructured.Unstructured {
	doc := manifest.Read("", []byte(w.expand(text)))[0]
	must(w.t, doc.Err)
	return doc.Object
}

func TestAnObjectThatMovesToAWaitingNodeStays(t *testing.T) {
	for name, c := range map[string]struct {
		secure     string
		prunesRest bool
	}{
		"its name is known":        {`template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-0, labels: {v: "${cert.data.v}"}}, spec: ` + claim + `}`, true},
		"its name is in a list":    {`forEach: [{i: "${[0]}"}], template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "data-${i}", labels: {v: "${cert.data.v}"}}, spec: ` + claim + `}`, true},
		"its name has to wait too": {`template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "data-${cert.data.v}"}, spec: ` + claim + `}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.setApp("p", `{tls: false}`)
				w.run(`resources:
- {id: cert, includeWhen: ["${schema.spec.tls}"], externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: cert}}}
- {id: plain, includeWhen: ["${!schema.spec.tls}"], forEach: [{i: "${[0, 1]}"}],
   template: {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: "data-${i}"}, spec: ` + claim + `}}
- {id: note, includeWhen: ["${!schema.spec.tls}"], template: {apiVersion: v1, kind: Secret, metadata: {name: note}}}
- {id: secure, includeWhen: ["${schema.spec.tls}"], ` + c.secure + `}`)
				w.until(w.ready("p"))
				data, rest := w.same("PersistentVolumeClaim data-0"), w.same("PersistentVolumeClaim data-1")

				w.setApp("p", `{tls: true}`)
				w.until(w.says("p", "reason:Waiting", "cert"), w.gone("Secret note"))
				w.now(data, holds((rest() != nil) == c.prunesRest, "the other claim: %v", rest()))

				w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: cert, namespace: NS}, data: {v: "0"}}`)
				w.until(w.ready("p"), data, func() error { return holds(rest() != nil, "the other claim is left")() })
			})
		})
	}
}

func TestAFunctionThatHasNotReturnedHoldsItsKind(t *testing.T) {
	inMemory(t, func(w *world) {
		w.setApp("p", `{old: true}`)
		w.runWith(w.compile(w.parse(`resources:
- {id: old, includeWhen: ["${schema.spec.old}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: data}}}`),
			graph.Func("new", func(context.Context, *unstructured.Unstructured, graph.Deps) (*unstructured.Unstructured, error) {
				return nil, graph.Wait(nil)
			}, graph.IncludeWhen("${!schema.spec.old}"))), bulkhead.Options{}, 0)
		w.until(w.ready("p"))
		data := w.same("ConfigMap data")
		w.setApp("p", `{old: false}`)
		w.still(w.says("p", "reason:Waiting"), data)
	})
}

type typedApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Cache struct {
			Size int `json:"size,omitempty"`
		} `json:"cache,omitempty"`
	} `json:"spec"`
}

func (a *typedApp) DeepCopyObject() runtime.Object { return new(*a) }

func TestATypedParentHasOneSpellingWhicheverCopyIsNewest(t *testing.T) {
	story(t, func(w *world) {
		var app typedApp
		must(w.t, runtime.DefaultUnstructuredConverter.FromUnstructured(w.setApp("p", `{other: 1}`).Object, &app))
		engine := w.newEngine(w.compile(w.parse(`resources:
- {id: cache, includeWhen: ["${has(schema.spec.cache)}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: cache}}}`)), bulkhead.Options{})
		for range 3 { // as a lagging cache gives it
			_, err := engine.Reconcile(w.t.Context(), &app)
			must(w.t, err)
			w.now(w.alive("ConfigMap cache"))
		}
	})
}

const immutableConfig = `resources:
- {id: config, policy: {recreate: true}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, immutable: true, data: {v: "${schema.spec.v}"}}}`

func TestAnOutdatedParentDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		graph string
		edit  func(*world)
	}{
		"by a recreate": {immutableConfig, func(w *world) { w.setApp("p", `{v: new}`) }},
		"for its status": {`resources:
- {id: config, includeWhen: ["${schema.?status.?promoted}"], template: {apiVersion: v1, kind: ConfigMap, metadata: {name: config}, data: {v: new}}}`,
			func(w *world) { w.setStatus("App p", `{promoted: true}`) }},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: unrelated, namespace: NS}}`)
				text := c.graph + "\n- {id: anchor, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: anchor}}}"
				w.setApp("p", `{v: old}`)
				w.run(text)
				w.until(w.ready("p"))
				outdated := w.get("App p")
				c.edit(w)
				w.until(w.ready("p"), w.has("ConfigMap config", "data.v", "new"))
				config := w.same("ConfigMap config")

				result, err := w.newEngine(w.compile(w.parse(text)), bulkhead.Options{}).Reconcile(w.t.Context(), outdated)
				must(w.t, err)
				w.now(config, w.has("ConfigMap config", "data.v", "new"), holds(result.RetryAfter > 0, "no retry: %s", result))
			})
		})
	}
}

func TestAdmissionsRefusalIsNoReasonToRecreate(t *testing.T) {
	for _, words := range []string{"you cannot change production during the freeze", "production is immutable today"} {
		t.Run(words, func(t *testing.T) {
			story(t, func(w *world) {
				if *server == "" {
					w.intercept(func(r *http.Request) *http.Response {
						if !strings.HasSuffix(r.URL.Path, "/config") || !strings.Contains(bodyOf(r), `"uid"`) || r.Method != http.MethodPatch {
							return nil
						}
						return reply(422, fmt.Sprintf(`{"kind":"Status","apiVersion":"v1","status":"Failure","code":422,"reason":"Invalid","message":%[1]q,"details":{"causes":[{"message":%[1]q}]}}`,
							"ValidatingAdmissionPolicy 'freeze' with binding 'freeze' denied request: "+words))
					})
				} else {
					w.denyUpdates(words)
				}
				w.setApp("p", `{v: old}`)
				w.run(strings.Replace(immutableConfig, "immutable: true, ", "", 1))
				w.until(w.ready("p"))
				config := w.same("ConfigMap config")
				w.setApp("p", `{v: new}`)
				w.until(w.says("p", "reason:Failed", words))
				w.still(config, w.has("ConfigMap config", "data.v", "old"))
			})
		})
	}
}

// denyUpdates has real admission refuse updates of the story's ConfigMaps.
func (w *world) denyUpdates(words string) {
	served, err := discovery.NewDiscoveryClientForConfigOrDie(w.AdminConfig()).ServerResourcesForGroupVersion("admissionregistration.k8s.io/v1")
	must(w.t, err)
	if slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == "ValidatingAdmissionPolicy" }) {
		w.denyByPolicy(words)
	} else { // policies exist since 1.30
		w.denyByWebhook(words)
	}
	probe := w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: probe, namespace: NS}}`)
	w.until(func() error {
		_, err := w.client(probe).Update(w.t.Context(), probe, metav1.UpdateOptions{})
		return holds(err != nil, "admission does not refuse yet")()
	})
}

func (w *world) denyByPolicy(words string) {
	w.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]},
  validations: [{expression: "object.metadata.namespace != 'NS'", message: "` + words + `"}]}}`)
	w.apply(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS}, spec: {policyName: NS, validationActions: [Deny]}}`)
}

// denyByWebhook refuses as a policy does: as Invalid, with a cause that has no field.
func (w *world) denyByWebhook(words string) {
	hook := httptest.NewTLSServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		if json.NewDecoder(r.Body).Decode(&review) == nil {
			_, _ = fmt.Fprintf(out, `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":%q,"allowed":false,
  "status":{"code":422,"reason":"Invalid","message":%[2]q,"details":{"causes":[{"message":%[2]q}]}}}}`, review.Request.UID, words)
		}
	}))
	w.t.Cleanup(hook.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw})
	// Not w.apply, which would replace an NS in the certificate.
	w.Apply(fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: %s}, webhooks: [{
  name: freeze.story.test, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %q, caBundle: %s},
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}]}`,
		w.ns, hook.URL, base64.StdEncoding.EncodeToString(authority)))
}

const twoChildren = `resources:
- {id: db, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: {v: precious}}}
- {id: login, includeWhen: ["${schema.spec.login}"], template: {apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {db: "${db.metadata.name}"}}}`

// No garbage collector runs, so the stories play its part: it takes the orphan finalizer off when it pleases.
func TestOrphanDeletionReleasesTheChildren(t *testing.T) {
	collect := func(w *world) {
		w.patch("App p", `{metadata: {finalizers: [bulkhead/NS]}}`)
	}
	orphan := func(w *world) {
		w.patch("App p", `{metadata: {finalizers: [bulkhead/NS, orphan]}}`)
		must(w.t, w.client(w.get("App p")).Delete(w.t.Context(), "p", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	}
	for name, tell := range map[string]func(*world){
		"by the finalizer": orphan,
		"by the annotation": func(w *world) {
			w.patch("App p", `{metadata: {annotations: {bulkhead/orphan: "true"}}}`)
			w.delete("App p")
		},
		"across a restart, after the collector has been": func(w *world) {
			lift := w.Forbid("Secret", "patch", "delete")
			orphan(w)
			w.until(w.says("p", "reason:Deleting", "forbidden"))
			w.stop()
			collect(w)
			lift()
			w.run(twoChildren)
		},
	} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.setApp("p", `{login: true}`)
				w.runWith(w.compile(w.parse(twoChildren)), bulkhead.Options{OwnerReferences: strings.HasPrefix(name, "by the annotation")}, 0)
				w.until(w.ready("p"))
				tell(w)
				w.until(w.released("ConfigMap db"), w.released("Secret login"), w.has("ConfigMap db", "metadata.ownerReferences", "<nil>"), func() error {
					return holds(!strings.Contains(w.field("App p", "metadata.finalizers"), "bulkhead"), "our finalizer is still on")()
				})
			})
		})
	}
}

func TestOldPodsKeepTheirConfigUntilTheRolloutEnds(t *testing.T) {
	const text = `resources:
- {id: config, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "config-${schema.spec.v}"}}}
- id: web
  readyWhen: ["${web.status.updatedReplicas == 1}"]
  template: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
    spec: {containers: [{name: main, image: x, envFrom: [{configMapRef: {name: "${config.metadata.name}"}}]}]}}}}`
	for name, next := range map[string]string{"the same graph": text, "its node is renamed too": strings.NewReplacer("id: config", "id: settings", "${config.", "${settings.").Replace(text)} {
		t.Run(name, func(t *testing.T) {
			story(t, func(w *world) {
				w.setApp("p", `{v: old}`)
				w.run(text)
				w.until(w.alive("Deployment web"))
				w.setStatus("Deployment web", `{replicas: 1, updatedReplicas: 1}`)
				w.until(w.ready("p"))

				w.stop()
				w.setApp("p", `{v: new}`)
				w.run(next)
				w.until(w.says("p", "reason:Waiting"), w.alive("ConfigMap config-new"))
				w.run(next)
				w.still(w.alive("ConfigMap config-old"))
				w.setStatus("Deployment web", `{replicas: 1, updatedReplicas: 1}`)
				w.until(w.ready("p"), w.gone("ConfigMap config-old"))
			})
		})
	}
}

func TestAContainerOfOthersObjectsIsReleased(t *testing.T) {
	gadgets := `- {id: gadgets, includeWhen: ["${schema.spec.owner}"], POLICY template: ` + definition("Gadget", anything) + `}`
	home := `- {id: home, includeWhen: ["${schema.spec.owner}"], POLICY template: {apiVersion: v1, kind: Namespace, metadata: {name: NS-home}}}
- {id: db, includeWhen: ["${!schema.spec.owner && schema.metadata.name == 'guest'}"], policy: {keep: true},
   template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: db, namespace: NS-home}}}`
	instance := func(w *world) {
		w.apply(`{apiVersion: NS.test/v1, kind: Gadget, metadata: {name: theirs, namespace: NS}}`)
	}
	const crd = "CustomResourceDefinition gadgets.NS.test"
	for name, c := range map[string]struct {
		node, policy, container string
		fill                    func(*world)
		warning                 string
	}{
		"a CRD with an instance": {gadgets, "", crd, instance, "theirs, which is not this set's"},
		"a CRD that cannot be listed": {gadgets, "", crd, func(w *world) {
			instance(w)
			w.Forbid(w.expand("Gadget.NS.test"), "list")
		}, "cannot be listed"},
		"a CRD whose webhook is dead": {gadgets, "", crd, func(w *world) {
			instance(w)
			w.BreakConversion(w.expand("Gadget.NS.test"))
		}, "cannot be listed"},
		"an empty CRD":        {gadgets, "", crd, func(*world) {}, ""},
		"a CRD that opts out": {gadgets, "policy: {deleteContents: true},", crd, instance, ""},
		"an empty Namespace":  {home, "", "Namespace NS-home", func(*world) {}, ""},
		"another set's member": {home, "", "Namespace NS-home", func(w *world) {
			w.setApp("guest", `{owner: false}`)
			w.until(w.ready("guest"))
		}, "db, which is not this set's"},
	} {
		for _, how := range []string{"pruned", "torn down"} {
			t.Run(name+" "+how, func(t *testing.T) {
				story(t, func(w *world) {
					w.setApp("p", `{owner: true}`)
					w.run("resources:\n" + strings.Replace(c.node, "POLICY", c.policy, 1))
					w.until(w.ready("p"))
					c.fill(w)
					if how == "pruned" {
						w.setApp("p", `{owner: false}`)
					} else {
						w.delete("App p")
					}
					if c.warning != "" {
						w.until(w.released(c.container), w.reported("released, not deleted", c.warning))
					} else {
						w.until(w.reported("deleted " + w.expand(strings.Replace(c.container, "Definition", "Definition.apiextensions.k8s.io", 1))))
					}
				})
			})
		}
	}
}

const foreignDatabase = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: NS,
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: former, uid: 00000000-0000-0000-0000-000000000000}]},
  spec: {replicas: 3, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}},
  spec: {containers: [{name: main, image: x, env: [{name: TUNED, value: "yes"}], resources: {limits: {memory: 8Gi}}}]}}}}`

const adoptedDatabase = `resources:
- id: db
  policy: {adopt: true, takeOver: [manager], ignore: [spec.replicas, "spec.template.spec.containers[*].resources"]}
  template: {apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db},
    spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: x}]}}}}`

func TestATakeOverLeavesIgnoredFieldsThatTheTemplateLacks(t *testing.T) {
	story(t, func(w *world) {
		w.create("manager", w.object(foreignDatabase))
		w.setApp("p", `{}`)
		w.run(adoptedDatabase)
		w.until(w.reported("adopted"))
		template := w.field("StatefulSet db", "spec.template")
		w.now(w.has("StatefulSet db", "spec.replicas", "3"), mentions(template, "memory:8Gi"), holds(!strings.Contains(template, "TUNED"), "%s", template))
	})
}

func TestAPlanShowsAllThatATakeOverRemoves(t *testing.T) {
	story(t, func(w *world) {
		w.create("manager", w.object(foreignDatabase))
		plan, err := w.newEngine(w.compile(w.parse(adoptedDatabase)), bulkhead.Options{}).Plan(w.t.Context(), w.setApp("p", `{}`))
		must(w.t, err)
		removals := []string{"metadata.ownerReferences", "former", ".env", "TUNED", "managed by manager"}
		w.now(mentions(plan.String(), append(removals, "~ adopt")...), holds(!strings.Contains(plan.String(), "replicas"), "%s", plan))
		w.run(adoptedDatabase)
		w.until(w.reported(removals...))
	})
}

func TestAPlanSaysWhatMayBeRecreatedAndWhatGoesAlong(t *testing.T) {
	story(t, func(w *world) {
		w.setApp("p", `{v: old}`)
		w.run(immutableConfig + `
- {id: home, includeWhen: ["${schema.spec.v == 'old'}"], template: {apiVersion: v1, kind: Namespace, metadata: {name: NS-home}}}`)
		w.until(w.ready("p"))
		edited := w.get("App p")
		edited.Object["spec"] = map[string]any{"v": "new"}
		plan, err := w.engine.Plan(w.t.Context(), edited)
		must(w.t, err)
		w.now(mentions(plan.String(), "/config\n    may be recreated", "-home\n    all that it holds is deleted with it"))
	})
}

// restore puts objects back as from the output of kubectl get, which has no managedFields.
func (w *world) restore(objects ...string) {
	w.stop()
	for _, object := range objects {
		backup := w.get(object)
		w.delete(object)
		w.create("kubectl-create", backup)
	}
}

func TestRestoredChildrenAreStillOurs(t *testing.T) {
	for _, policy := range []string{"", "policy: {createOnly: true}, "} {
		t.Run("with "+policy, func(t *testing.T) {
			story(t, func(w *world) {
				text := strings.ReplaceAll(twoChildren, "template:", policy+"template:")
				w.setApp("p", `{login: true}`)
				w.run(text)
				w.until(w.ready("p"))
				w.restore("ConfigMap db", "Secret login")
				w.setApp("p", `{login: false}`)
				w.run(text)
				w.until(w.ready("p"), w.gone("Secret login"))

				w.restore("ConfigMap db")
				w.delete("App p")
				w.run(text)
				w.until(w.gone("App p"), w.gone("ConfigMap db"))
			})
		})
	}
}

func TestAChildOutlivesTheVersionThatItWasAppliedIn(t *testing.T) {
	story(t, func(w *world) {
		const version = `served: true, schema: {openAPIV3Schema: ` + anything + `}`
		w.apply(definition("Gadget", anything))
		w.patch("CustomResourceDefinition gadgets.NS.test", `{spec: {versions: [{name: v1, storage: true, `+version+`}, {name: v2, storage: false, `+version+`}]}}`)
		const text = `resources: [{id: g, template: {apiVersion: NS.test/v2, kind: Gadget, metadata: {name: g}, spec: {v: 1}}}]`
		w.setApp("p", `{}`)
		w.run(text)
		w.until(w.ready("p"))

		w.stop()
		w.patch("CustomResourceDefinition gadgets.NS.test", `{spec: {versions: [{name: v1, storage: true, `+version+`}]}}`)
		w.patch("Gadget g", `{metadata: {managedFields: [{}]}}`) // as the server's next write does to the entry
		w.delete("App p")
		w.run(text)
		w.until(w.gone("App p"), w.gone("Gadget g"))
	})
}

func TestTakeOverWorksForMembers(t *testing.T) {
	story(t, func(w *world) {
		const text = `resources: [{id: db, policy: {POLICY}, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: db}, data: "${schema.spec}"}}]`
		w.setApp("p", `{a: x, b: y1}`)
		w.run(strings.Replace(text, "POLICY", "", 1))
		w.until(w.ready("p"))
		w.restore("ConfigMap db")
		w.setApp("p", `{a: x}`)
		w.run(strings.Replace(text, "POLICY", "", 1))
		w.until(w.ready("p"), w.has("ConfigMap db", "data", "map[a:x b:y1]")) // it may be the restorer's own

		w.run(strings.Replace(text, "POLICY", "takeOver: [kubectl-create]", 1))
		w.until(w.has("ConfigMap db", "data", "map[a:x]"))
	})
}

func TestAWipedRecordIsRebuilt(t *testing.T) {
	const text = twoChildren + `
- {id: far, includeWhen: ["${schema.spec.login}"], template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: NS, namespace: default}}}`
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart ", restart), func(t *testing.T) {
			story(t, func(w *world) {
				w.setApp("p", `{login: true}`)
				w.run(text)
				w.until(w.ready("p"))
				if restart {
					w.stop()
				}
				w.patch("App p", `{metadata: {labels: null, annotations: null, finalizers: null}, spec: {login: false}}`) // as kubectl replace does
				if restart {
					w.run(text)
				}
				w.until(w.ready("p"), w.gone("Secret login"), w.gone("ServiceAccount default/NS"), w.has("App p", "metadata.finalizers", "[bulkhead/NS]"))
				w.delete("App p")
				w.until(w.gone("App p"), w.gone("ConfigMap db"))
			})
		})
	}
}

func TestWhatAnAbandonedTeardownLeavesIsReported(t *testing.T) {
	inMemory(t, func(w *world) {
		w.setApp("p", `{login: true}`)
		w.run(twoChildren)
		w.until(w.ready("p"))
		w.Forbid("Secret", "delete")
		w.patch("App p", `{metadata: {annotations: {bulkhead/abandon: "true"}}}`)
		w.delete("App p")
		w.until(w.gone("App p"), w.gone("ConfigMap db"), w.logged("/login: it is left behind"), w.reported("let go before its children"))
	})
}

func TestChildrenOfAParentThatWentWithNoTeardownAreReported(t *testing.T) {
	inMemory(t, func(w *world) {
		w.setApp("p", `{login: true}`)
		w.run(twoChildren)
		w.until(w.ready("p"))
		w.Forbid(w.expand("App.NS.test"), "patch") // or the finalizer would be put back
		w.patch("App p", `{metadata: {finalizers: null}}`)
		w.delete("App p")
		w.until(w.alive("Secret login"), w.logged("no teardown, so its children stay", "Secret"))
	})
}

func TestChildrenRestoredIntoAnotherNamespaceAreAdopted(t *testing.T) {
	story(t, func(w *world) {
		w.setApp("p", `{login: false}`)
		w.run(strings.ReplaceAll(twoChildren, "template:", "policy: {adopt: true}, template:"))
		w.until(w.ready("p"))
		w.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: NS-copy}}`)
		for _, object := range []string{"ConfigMap db", "App p"} {
			backup := w.get(object)
			backup.SetNamespace(w.ns + "-copy")
			w.create("restore", backup)
		}
		original, copied := w.same("ConfigMap db"), w.same("ConfigMap NS-copy/db")
		w.until(w.reported("adopted"), copied)
		w.delete("App NS-copy/p")
		w.until(w.gone("ConfigMap NS-copy/db"), original)
	})
}
