package bulkhead_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead"
)

// A lodging is a world in memory whose parents are each a tenant of their own name. The cluster
// in memory has no RBAC, so it keeps the rights itself. The real server's are tested with rgd-controller.
type lodging struct {
	*world
	mu      sync.Mutex
	denied  map[string]bool // by "tenant resource"
	unknown bool
}

func lodge(w *world, text string) *lodging {
	l := &lodging{world: w, denied: map[string]bool{}}
	w.intercept(func(r *http.Request) *http.Response {
		l.mu.Lock()
		defer l.mu.Unlock()
		tenant, isParent := r.Header.Get("Impersonate-User"), strings.Contains(r.URL.Path, "/apps")
		if isParent && tenant != "" || !isParent && tenant == "" && r.Method != http.MethodGet {
			w.t.Errorf("%s %s is sent as %q", r.Method, r.URL.Path, tenant)
		}
		for _, resource := range strings.Split(r.URL.Path, "/") {
			if l.denied[tenant+" "+resource] {
				return refusal(http.StatusForbidden, "Forbidden", tenant+" may not use "+resource)
			}
		}
		return nil
	})
	w.runWith(w.compile(w.parse(text)), bulkhead.Options{Impersonate: func(_ context.Context, parent *unstructured.Unstructured) (rest.ImpersonationConfig, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.unknown {
			return rest.ImpersonationConfig{}, errors.New("the account is gone")
		}
		return rest.ImpersonationConfig{UserName: parent.GetName()}, nil
	}}, 0)
	return l
}

func (l *lodging) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
}

const copiesSecrets = `resources:
- {id: login, optional: true, externalRef: {apiVersion: v1, kind: Secret, metadata: {name: "${schema.spec.secret}"}}}
- {id: own, template: {apiVersion: v1, kind: ServiceAccount, metadata: {name: "${schema.metadata.name}"}}}
- {id: copy, template: {apiVersion: v1, kind: ConfigMap, metadata: {name: "${schema.metadata.name}"}, data: {
    password: "${included(login) ? login.data.password : 'none'}", note: "${own.metadata.?labels.?note.orValue('')}"}}}`

func TestNoCacheGivesATenantWhatItMayNotRead(t *testing.T) {
	inMemory(t, func(w *world) {
		w.apply(`{apiVersion: v1, kind: Secret, metadata: {name: login, namespace: NS}, data: {password: b25l}}`)
		l := lodge(w, copiesSecrets)
		l.change(func() { l.denied["q secrets"], l.denied["r secrets"] = true, true })
		w.setApp("p", `{secret: login}`)
		w.until(w.ready("p"), w.has("ConfigMap p", "data.password", "b25l"))
		w.silent()
		w.ResetRequests()
		w.engine.WakeAll()
		w.still()
		w.now(holds(w.sent() == w.sent("watch "), "a settled pass sent:\n%s", w.Requests()))

		w.setApp("q", `{secret: login}`)
		w.setApp("r", `{secret: missing}`) // nor that there is no such Secret
		w.until(w.says("q", "q may not use secrets"), w.says("r", "r may not use secrets"))
		w.still(w.gone("ConfigMap q"), w.gone("ConfigMap r"))
		l.change(func() { l.denied["q secrets"] = false })
		w.until(w.ready("q"))

		l.change(func() { l.denied["p secrets"], l.denied["q serviceaccounts"] = true, true })
		w.patch("Secret login", `{data: {password: dHdv}}`)
		w.patch("ServiceAccount q", `{metadata: {labels: {note: private}}}`) // nor of its own child
		w.until(w.says("p", "p may not use secrets"), w.says("q", "q may not use serviceaccounts"))
		w.still(w.has("ConfigMap p", "data.password", "b25l"), w.has("ConfigMap q", "data.note", ""))
	})
}

func TestATeardownWaitsForItsTenant(t *testing.T) {
	inMemory(t, func(w *world) {
		l := lodge(w, copiesSecrets)
		for _, name := range []string{"p", "q", "r"} {
			w.setApp(name, `{secret: login}`)
			w.until(w.ready(name))
		}
		l.change(func() { l.unknown = true })
		w.engine.WakeAll()
		w.until(w.says("p", "reason:Failed", "the account is gone"))
		w.delete("ConfigMap r")
		w.delete("ServiceAccount r")
		for _, name := range []string{"p", "q", "r"} {
			w.delete("App " + name)
		}
		w.until(w.says("p", "reason:Deleting", "the account is gone", bulkhead.AbandonAnnotation), w.gone("App r"))
		w.patch("App q", `{metadata: {annotations: {`+bulkhead.AbandonAnnotation+`: "true"}}}`)
		w.until(w.gone("App q"), w.reported("it is left behind"))
		w.still(w.alive("ConfigMap p"), w.alive("ConfigMap q"))
		l.change(func() { l.unknown = false })
		w.until(w.gone("App p"), w.gone("ConfigMap p"))
	})
}
