package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
)

const everyVerb = "get,list,watch,create,patch,delete"

// operator is a user with rights in the world's namespace only: on parents, ConfigMaps, and what is added.
func (w *world) operator(rules ...rbacv1.PolicyRule) controlplane.User {
	user := w.plane.User(w.t)
	w.plane.Grant(w.t, user, w.ns, append(rules,
		controlplane.Rule("get,list,watch,patch", "engine.test", "stacks", "stacks/status"), controlplane.Rule(everyVerb, "", "configmaps"))...)
	return user
}

var widgetNode = object("widget", "engine.test/v1", "Widget", "{name: widget}", "spec: {v: x}")

func TestAForbiddenKindFailsOnlyItsNodeAndItsRecoveryWakesTheParent(t *testing.T) {
	w := newWorld(t)
	user := w.operator()
	w.setParent(`{}`)
	w.control(user.Config, resources(widgetNode, cm("sibling", "x")), bulkhead.Options{})
	w.eventually(func() error { return w.says("reason:Failed", "is forbidden", user.Name, "widgets") })
	result := w.pass()
	w.check(w.present("ConfigMap", "sibling"), expect(result.RetryAfter == 0, "it polls, every %v", result.RetryAfter))

	w.plane.Grant(t, user, w.ns, controlplane.Rule(everyVerb, "engine.test", "widgets"))
	w.eventually(func() error { return errors.Join(w.present("Widget", "widget"), w.says("status:True")) })
}

func TestAParentWhoseOnlyChildWasAlwaysForbiddenCanBeDeleted(t *testing.T) {
	for _, verbs := range []string{"deletecollection", "get", "get,list,watch"} {
		t.Run("allowed "+verbs, func(t *testing.T) {
			w := newWorld(t)
			w.setParent(`{}`)
			w.control(w.operator(controlplane.Rule(verbs, "engine.test", "widgets")).Config, resources(widgetNode), bulkhead.Options{})
			w.eventually(func() error { return w.says("reason:Failed", "is forbidden") })
			w.Delete("Stack", w.in("p"))
			w.eventually(func() error { return w.absent("Stack", "p") })
		})
	}
}

func TestAKindThatCannotBeWatchedIsReadFromTheServer(t *testing.T) {
	w := newWorld(t)
	w.setParent(`{}`)
	w.control(w.operator(controlplane.Rule("get,list,create,patch,delete", "engine.test", "widgets")).Config, resources(widgetNode), bulkhead.Options{})
	w.eventually(func() error { return w.says("status:True", "cannot be watched", "forbidden") })
	w.Patch("Widget", w.in("widget"), `{spec: {v: edited}}`)
	w.check(expect(w.pass().RetryAfter > 0, "nothing would start the next pass"), w.has("Widget", "widget", "spec.v", "x"))
	w.Delete("Stack", w.in("p"))
	w.eventually(func() error { return errors.Join(w.absent("Stack", "p"), w.absent("Widget", "widget")) })
}

func TestADeadConversionWebhookHoldsOnlyWhatItMust(t *testing.T) {
	for _, ending := range []string{"repaired", "abandoned"} {
		t.Run(ending, func(t *testing.T) {
			w := newWorld(t)
			name := "gadgets." + w.ns + ".test"
			// With the stored version served, the teardown would use that one.
			w.apply(strings.Replace(crd("NS.test", "Gadget", "Namespaced", anything, anything), "served: true", "served: false", 1))
			w.setParent(`{v: old}`)
			w.control(w.Config(), resources(
				cm("base", "x"), cm("top", "${base.data.v}${schema.spec.v}"), object("gadget", "NS.test/v2", "Gadget", "{name: g}", `spec: {v: "${base.data.v}"}`),
			), bulkhead.Options{})
			w.eventually(func() error { return w.says("status:True") })

			w.Patch("CustomResourceDefinition", name,
				`{spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"}}}}}`)
			w.eventually(func() error { return w.says("reason:Failed", "gadget: ", "conversion webhook") })
			w.setParent(`{v: new}`)
			w.eventually(func() error { return w.has("ConfigMap", "top", "data.v", "xnew") })

			w.Delete("Stack", w.in("p"))
			w.eventually(func() error {
				return errors.Join(w.says("reason:Deleting", "conversion webhook"), w.absent("ConfigMap", "top"))
			})
			w.check(w.alive("ConfigMap", w.in("base"))) // the Gadget, which cannot be seen, depends on it

			if ending == "repaired" {
				w.Patch("CustomResourceDefinition", name, `{spec: {conversion: {strategy: None, webhook: null}}}`)
			} else {
				w.Patch("Stack", w.in("p"), fmt.Sprintf(`{metadata: {annotations: {%s: "true"}}}`, bulkhead.AbandonAnnotation))
			}
			w.eventually(func() error { return errors.Join(w.absent("Stack", "p"), w.absent("ConfigMap", "base")) })
		})
	}
}

func TestAKindThatIsInstalledLaterWakesTheParent(t *testing.T) {
	w := newWorld(t)
	w.setParent(`{}`)
	w.control(w.Config(), resources(object("gadget", "NS.test/v1", "Gadget", "{name: g}", "spec: {}"),
		"- {id: ref, externalRef: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}}}\n"), bulkhead.Options{})
	w.eventually(func() error { return w.says("reason:Waiting", "Gadget") })
	result := w.until("Waiting")
	w.check(expect(result.RetryAfter == 0, "it polls, every %v", result.RetryAfter))
	w.apply(crd("NS.test", "Gadget", "Namespaced", anything, anything))
	w.eventually(func() error { return w.says("status:True") })
}

func TestASyncingCacheLeavesTheStatusAlone(t *testing.T) {
	w := newWorld(t)
	text := resources(cm("a", "x")) + `status: {v: "${a.data.v}"}`
	w.start(text, bulkhead.Options{})
	w.setParent(`{}`)
	w.converge()
	version := w.parent().GetResourceVersion()

	lift := w.Hang("ConfigMap", "list", "watch")
	w.newEngine(w.Config(), text, bulkhead.Options{})
	w.stop = background(t, w.engine.Start)
	w.eventually(func() error { return expect(len(w.engine.Health()) > 0, "not started") })
	w.check(expect(w.pass().Syncing, "the pass did not notice"))
	w.afterWake(lift)
	w.converge()
	w.check(w.has("Stack", "p", "metadata.resourceVersion", version))
}

func TestAChangeWakesOnlyTheParentsConcerned(t *testing.T) {
	w := newWorld(t)
	w.start(resources(
		`- {id: ref, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.metadata.name}"}}}`+"\n",
		`- {id: peers, externalRef: {apiVersion: v1, kind: Secret, metadata: {namespace: NS, selector: {matchLabels: {peer: "${schema.metadata.name}"}}}}}`+"\n",
		object("a", "v1", "ConfigMap", `{name: "${schema.metadata.name}"}`, `data: {v: "${ref.type} ${size(peers)}"}`),
	), bulkhead.Options{})
	secret := func(name, peer string) {
		w.apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: NS, labels: {peer: %s}}}`, name, peer))
	}
	secret("p", "none")
	secret("other", "none")
	w.setParent(`{}`)
	w.converge()
	other := w.apply(`{apiVersion: engine.test/v1, kind: Stack, metadata: {name: other, namespace: NS}}`)[0]
	w.eventually(func() error {
		result, err := w.engine.Reconcile(t.Context(), other)
		return errors.Join(err, expect(result.IsReady(), "%s", result))
	})

	for _, change := range []func(unique string){
		func(unique string) { w.Patch("ConfigMap", w.in("p"), `{data: {v: `+unique+`}}`) },
		func(unique string) { secret("p", unique) },
		func(unique string) {
			secret("peer", "p")
			w.Patch("Secret", w.in("peer"), `{metadata: {annotations: {note: `+unique+`}}}`)
		},
	} {
		w.eventually(func() error { // the echo of the other parent's own writes may still be on its way
			woken := w.recordWakes()
			change(controlplane.Unique("change"))
			w.eventually(func() error { return contains(woken.String(), "p ") })
			return expect(!strings.Contains(woken.String(), "other"), "woken: %s", woken)
		})
	}
	w.eventually(func() error { w.pass(); return w.has("ConfigMap", "p", "data.v", "Opaque 1") })

	w.tearDown()
	w.check(expect(len(w.engine.Health()) == 3, "want the children's watch and the other parent's two: %v", w.engine.Health()))
}

func TestAParentMovedBetweenShardsKeepsItsChildren(t *testing.T) {
	w := newWorld(t)
	text := resources(source, cm("a", "x"), cm("dropped", "x", when("more")), cm("waiting", "${source.data.v}"))
	w.createSource()
	w.start(text, bulkhead.Options{Shard: "shard=one"})
	w.setParent(`{more: true}`)
	w.check(expect(w.pass().Ready.Reason == bulkhead.ReasonOtherShard, "it took a parent of no shard"), w.absent("ConfigMap", "a"))
	w.Patch("Stack", w.in("p"), `{metadata: {labels: {shard: one}}}`)
	w.converge()
	uid := w.field("ConfigMap", "a", "metadata.uid")

	w.Delete("ConfigMap", w.in("source"))
	w.Patch("Stack", w.in("p"), `{metadata: {labels: {shard: two}}, spec: {more: false}}`)
	w.start(text, bulkhead.Options{Shard: "shard=two"})
	w.until("Waiting")
	w.check(w.has("ConfigMap", "a", "metadata.uid", uid), w.has("ConfigMap", "a", "metadata.labels.shard", "two"),
		w.has("ConfigMap", "waiting", "metadata.labels.shard", "two"), w.absent("ConfigMap", "dropped"))
	w.silent()

	w.Patch("Stack", w.in("p"), `{metadata: {labels: {shard: three}}}`)
	w.start(text, bulkhead.Options{Shard: "shard=three"})
	w.tearDown()
	w.check(w.absent("ConfigMap", "a"), w.absent("ConfigMap", "waiting"))
}
