package bulkhead_test

import "testing"

func TestAnOptionalFieldThatIsUnsetLeavesItsObjectEmpty(t *testing.T) {
	story(t, func(w *world) {
		w.apply(definition("Gadget", `{type: object, properties: {auto: {type: object, properties: {heal: {type: boolean}}}}}`))
		w.setApp("p", `{heal: true}`)
		w.run(`resources:
- {id: gadget, template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}, spec: {auto: {heal: "${schema.spec.?heal}"}}}}`)
		w.until(w.ready("p"), w.has("Gadget g", "spec.auto.heal", "true"))

		w.setApp("p", `{other: 1}`)
		w.until(w.ready("p"), w.has("Gadget g", "spec", "map[auto:map[]]"))
		w.still(w.has("Gadget g", "metadata.generation", "2"))
		w.now(holds(len(w.get("Gadget g").GetManagedFields()) == 1, "it has another manager"))
	})
}
