package informer_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/informer"
)

func Example() {
	cfg, stop := demoCluster()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()

	registry, err := informer.New(cfg, informer.Options{})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = registry.Start(ctx) }() // or mgr.Add(registry)

	events := make(chan informer.Event, 1)
	lease, err := registry.Watch(
		informer.Target{Kind: schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, Namespace: "shop"},
		informer.WatchOptions{OnEvent: func(e informer.Event) { events <- e }},
	)
	if err != nil {
		log.Fatal(err)
	}
	defer lease.Release()

	e := <-events
	fmt.Println(e.Type, e.Object.GetName())

	switch obj, err := lease.Get("shop", "prices"); {
	case err == nil:
		fmt.Println("found", obj.GetName())
	case apierrors.IsNotFound(err):
		fmt.Println("absent")
	default:
		fmt.Println("unknown:", err)
	}
	// Output:
	// ADDED settings
	// absent
}

func ExampleUnknownError() {
	cfg, stop := demoCluster()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	registry, _ := informer.New(cfg, informer.Options{})
	go func() { _ = registry.Start(ctx) }()

	changes := make(chan informer.Health, 1)
	lease, _ := registry.Watch(
		informer.Target{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, Namespace: "shop"},
		informer.WatchOptions{OnHealth: func(h informer.Health) { changes <- h }},
	)
	fmt.Println(<-changes)

	_, err := lease.Get("shop", "password")
	if unknown, ok := errors.AsType[*informer.UnknownError](err); ok {
		fmt.Println("cannot tell:", unknown.Health.Cause)
	}
	// Output:
	// Secret/v1 in shop: Failing (Forbidden): list: cannot list resource "secrets" in the namespace "shop"
	// cannot tell: Forbidden
}

func ExampleRegistry_WatchAll() {
	cfg, stop := demoCluster()
	defer stop()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	registry, _ := informer.New(cfg, informer.Options{})
	go func() { _ = registry.Start(ctx) }()

	changes := make(chan informer.Health, 2)
	cluster, err := registry.WatchAll(informer.ClusterOptions{
		Namespaces:   []string{"shop"},
		WatchOptions: informer.WatchOptions{OnHealth: func(h informer.Health) { changes <- h }},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Release()
	<-changes // this cluster has two kinds
	<-changes

	objects, missing := cluster.List()
	for _, obj := range objects {
		fmt.Println(obj.GetKind(), obj.GetName())
	}
	for _, h := range missing {
		if h.State == informer.Failing {
			fmt.Println("missing:", h.Target, h.Cause)
		}
	}
	// Output:
	// ConfigMap settings
	// missing: Secret in shop Forbidden
}

// demoCluster has one ConfigMap, and forbids Secrets.
func demoCluster() (cfg *rest.Config, stop func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Query().Has("watch"):
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		case r.URL.Path == "/apis":
			fmt.Fprint(w, `{"groups":[]}`)
		case r.URL.Path == "/api/v1":
			fmt.Fprint(w, `{"resources":[{"name":"configmaps","kind":"ConfigMap","namespaced":true,"verbs":["list","watch"]},
				{"name":"secrets","kind":"Secret","namespaced":true,"verbs":["list","watch"]}]}`)
		case r.URL.Path == "/api/v1/namespaces/shop/configmaps":
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"namespace":"shop","name":"settings"}}]}`)
		default:
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":403,"message":"cannot list resource \"secrets\" in the namespace \"shop\""}`)
		}
	}))
	return &rest.Config{Host: server.URL}, server.Close
}
