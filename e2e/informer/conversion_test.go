package informer_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/informer"
)

// A webhook converts by changing apiVersion, unless it is told to refuse or to hang.
type webhook struct {
	*httptest.Server
	fault atomic.Value
	used  atomic.Bool
}

func newWebhook(t testing.TB) *webhook {
	w := &webhook{}
	w.fault.Store("")
	w.Server = httptest.NewUnstartedServer(w)
	w.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		w.used.Store(true)
		if w.fault.Load() == "refuses" {
			return nil, errors.New("refused")
		}
		return nil, nil
	}}
	w.StartTLS()
	t.Cleanup(func() {
		w.set("")
		w.Close()
	})
	return w
}

// set is like replacing the webhook's Pod: open connections end.
func (w *webhook) set(fault string) {
	w.fault.Store(fault)
	w.CloseClientConnections()
}

func (w *webhook) configure(spec object) {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.Certificate().Raw})
	spec["conversion"] = object{"strategy": "Webhook", "webhook": object{
		"conversionReviewVersions": []any{"v1"}, "clientConfig": object{"url": w.URL, "caBundle": ca},
	}}
}

// awaitUse returns when the server has taken up the webhook for a kind that has objects.
func (w *webhook) awaitUse(t testing.TB, converted dynamic.ResourceInterface) {
	t.Helper()
	eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := converted.List(ctx, metav1.ListOptions{Limit: 1}); !w.used.Load() {
			return errors.Join(errors.New("the webhook was not called"), err)
		}
		return nil
	})
}

func (w *webhook) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	var review struct {
		Request struct {
			UID, DesiredAPIVersion string
			Objects                []object
		}
	}
	data, _ := io.ReadAll(r.Body)
	if err := json.Unmarshal(data, &review); err != nil {
		http.Error(out, err.Error(), http.StatusBadRequest)
		return
	}
	if w.fault.Load() == "hangs" {
		<-r.Context().Done()
		return
	}
	for _, o := range review.Request.Objects {
		o["apiVersion"] = review.Request.DesiredAPIVersion
	}
	out.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(out).Encode(object{"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "response": object{
		"uid": review.Request.UID, "convertedObjects": review.Request.Objects, "result": object{"status": "Success"},
	}})
}

func TestBrokenConversionWebhook(t *testing.T) {
	t.Parallel()
	for _, fault := range []string{"refuses", "hangs"} {
		for _, synced := range []bool{false, true} {
			for _, selector := range []string{"", "app=web"} {
				t.Run(fmt.Sprintf("%s,synced=%v,selector=%s", fault, synced, selector), func(t *testing.T) {
					t.Parallel()
					brokenWebhook(t, fault, synced, selector)
				})
			}
		}
	}
}

func brokenWebhook(t *testing.T, fault string, synced bool, selector string) {
	plane := controlplane.Shared(t)
	ns, widget, hook := plane.Namespace(t), newCustom(plane), newWebhook(t)
	if !synced {
		hook.set(fault)
	}
	// The objects come first, since a write may need the webhook too.
	widget.install(t)
	stored, converted := widget.client("v1", ns), widget.client("v2", ns)
	put(t, stored, widget.kind("v1"), "kept")
	put(t, stored, widget.kind("v1"), "deleted")
	widget.install(t, hook.configure)
	hook.awaitUse(t, converted)

	var opts informer.Options
	if fault == "hangs" {
		opts.Renewal = time.Second // an open watch would hide the fault for a minute
	}
	registry, _ := start(t, plane.Admin.Config, opts)
	m := follow(t, registry, informer.Target{Kind: widget.kind("v2"), Namespace: ns, LabelSelector: selector})
	if synced {
		m.equals(converted, 2)
		hook.set(fault)
	}
	put(t, stored, widget.kind("v1"), "added")
	remove(t, stored, "deleted")

	m.fails(informer.Conversion, "conversion webhook for "+widget.group, hook.URL)
	healthy := admin(plane).Resource(configMaps).Namespace(ns)
	put(t, healthy, configMap, "unaffected")
	follow(t, registry, informer.Target{Kind: configMap, Namespace: ns}).equals(healthy, 1)

	hook.set("")
	m.equals(converted, 2)
}
