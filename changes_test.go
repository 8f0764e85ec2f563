package bulkhead_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/graph"
)

const readsALittle = `resources:
- {id: given, externalRef: {apiVersion: v1, kind: ConfigMap, metadata: {name: given}}}
- {id: web, template: {apiVersion: v1, kind: Service, metadata: {name: web, annotations: {ours: "${given.data.read}"}}, spec: {type: LoadBalancer, ports: [{port: 80}]}}}
- id: pages
  forEach: [{page: "${['a', 'b']}"}]
  template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${page}"}}
  readyWhen: ["${!has(each.metadata.annotations.broken)}"]
status:
  notes: ${pages.map(p, p.metadata.annotations.?note.orValue(''))}
  addresses: ${size(web.?status.?loadBalancer.?ingress.orValue([]))}`

func (w *world) ran(passes int) check {
	return func() error {
		return holds(len(w.passes()) == passes, "%d passes, want %d", len(w.passes()), passes)()
	}
}

func TestASettledParentSleepsThroughWhatCannotMatter(t *testing.T) {
	story(t, func(w *world) {
		w.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: given, namespace: NS}, data: {read: one}}`)
		w.run(readsALittle)
		w.setApp("p", `{}`)
		w.until(w.ready("p"))
		w.still()
		passes := len(w.passes())

		w.patch("Service web", `{metadata: {annotations: {theirs: x}}}`)
		w.setStatus("Service web", `{conditions: [{type: Seen, status: "True", reason: Seen, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]}`)
		w.patch("ConfigMap a", `{metadata: {annotations: {theirs: x}}}`)
		w.patch("ConfigMap given", `{data: {unread: x}}`)
		w.still(w.ran(passes))

		w.patch("ConfigMap given", `{data: {read: two}}`)
		w.still(w.has("Service web", "metadata.annotations.ours", "two"), w.ran(passes+1))
		w.setApp("p", `{edited: true}`)
		w.still(w.ready("p"), w.ran(passes+2))

		w.patch("ConfigMap b", `{metadata: {annotations: {note: read}}}`)
		w.until(w.has("App p", "status.notes", "[ read]"))
		w.setStatus("Service web", `{loadBalancer: {ingress: [{ip: 192.0.2.1}]}}`)
		w.until(w.has("App p", "status.addresses", "1"))
		for _, damage := range []string{`{ours: theirs}`, `{ours: null}`, `{bulkhead/member: null}`} {
			w.still()
			before := w.field("Service web", "metadata.annotations")
			w.patch("Service web", `{metadata: {annotations: `+damage+`}}`)
			w.until(w.has("Service web", "metadata.annotations", before))
		}
		w.still()
		w.patch("ConfigMap a", `{metadata: {annotations: {broken: "yes"}}}`)
		w.until(w.says("p", "reason:Waiting"))
	})
}

func TestAGoFunctionMayReadAnything(t *testing.T) {
	story(t, func(w *world) {
		w.start(w.parse(`resources: [{id: page, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: page}}}]`),
			graph.StatusFunc("note", func(_ *unstructured.Unstructured, deps graph.Deps) (string, error) {
				page, err := graph.Get[unstructured.Unstructured](deps, "page")
				if err != nil {
					return "", err
				}
				return page.GetAnnotations()["note"], nil
			}))
		w.setApp("p", `{}`)
		w.still(w.ready("p"))
		w.patch("ConfigMap page", `{metadata: {annotations: {note: read}}}`)
		w.until(w.has("App p", "status.note", "read"))
	})
}

func TestAGraphThatReadsItsOwnStatusHearsTheWrite(t *testing.T) {
	story(t, func(w *world) {
		w.run(`{resources: [{id: page, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {seen: "${schema.?status.?text.orValue('none')}"}}}],
			status: {text: "${schema.spec.text}"}}`)
		for _, text := range []string{"one", "two"} {
			w.setApp("p", `{text: `+text+`}`)
			w.until(w.has("ConfigMap page", "data.seen", text))
		}
	})
}

func TestAnEditUnderOurOwnWriteIsNotTakenForItsEcho(t *testing.T) {
	story(t, func(w *world) {
		var once sync.Once
		w.intercept(func(r *http.Request) *http.Response {
			if strings.HasSuffix(r.URL.Path, "/status") && strings.Contains(bodyOf(r), `"observedGeneration":2`) {
				once.Do(func() { w.setApp("p", `{text: t3}`) })
			}
			return nil
		})
		w.run(`resources: [{id: page, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: page}, data: {text: "${schema.spec.text}"}}}]`)
		for i := range 2 {
			w.setApp("p", fmt.Sprintf(`{text: t%d}`, i+1))
			w.still()
		}
		w.until(w.has("ConfigMap page", "data.text", "t3"), w.ready("p"))
	})
}

func TestANewGraphGivesAnInvalidChildAFreshTry(t *testing.T) {
	const text = `resources: [{id: g, template: {apiVersion: NS.test/v1, kind: Gadget, metadata: {name: g}, spec: {color: red}}}]`
	inMemory(t, func(w *world) {
		w.apply(definition("Gadget", `{type: object, properties: {size: {type: integer}}}`))
		w.run(text)
		w.setApp("p", `{}`)
		w.until(w.says("p", "reason:Failed", "color"))
		w.apply(definition("Gadget", anything))
		w.engine.SetGraph(w.compile(w.parse(text))) // as after compiling against the new schema
		w.until(w.ready("p"))
	})
}
