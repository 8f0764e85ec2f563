package conformance

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	extclient "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	ctrl "sigs.k8s.io/controller-runtime"
	ctrlcache "sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/bulkhead/bulkhead/schemas"
)

func configMap(name string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"a": "one"}}
}

var widgetKind = schema.GroupVersionKind{Group: "conformance.test", Version: "v1", Kind: "Widget"}

func TestClientGo(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		ctx, resource := s.Context(), corev1.SchemeGroupVersion.WithResource("configmaps")
		typed, partial := kubernetes.NewForConfigOrDie(s.config), metadata.NewForConfigOrDie(s.config)
		maps := typed.CoreV1().ConfigMaps(s.ns)
		x, err := maps.Create(ctx, configMap("x"), metav1.CreateOptions{})
		s.must(err)

		var caches []cache.SharedIndexInformer
		for _, informer := range []cache.SharedIndexInformer{
			informers.NewSharedInformerFactoryWithOptions(typed, 0, informers.WithNamespace(s.ns)).Core().V1().ConfigMaps().Informer(),
			dynamicinformer.NewFilteredDynamicInformer(dynamic.NewForConfigOrDie(s.config), resource, s.ns, 0, nil, nil).Informer(),
			metadatainformer.NewFilteredMetadataInformer(partial, resource, s.ns, 0, nil, nil).Informer(),
		} {
			go informer.RunWithContext(ctx)
			caches = append(caches, informer)
		}
		cached := func(want string) {
			s.Helper()
			s.cluster.Settle(func(context.Context) error {
				for i, informer := range caches {
					got := ""
					for _, obj := range informer.GetStore().List() {
						got += fmt.Sprint(obj.(metav1.Object).GetName(), obj.(metav1.Object).GetLabels())
					}
					if got != want {
						return fmt.Errorf("informer %d has %q, want %q", i, got, want)
					}
				}
				return nil
			})
		}
		cached("xmap[]")
		s.equal(len(s.cluster.Requests().Writes()), 1)

		x.Data["a"] = "two"
		_, err = maps.Update(ctx, x, metav1.UpdateOptions{})
		s.must(err)
		_, err = maps.Apply(ctx, corev1ac.ConfigMap("x", s.ns).WithLabels(map[string]string{"a": "1"}), metav1.ApplyOptions{FieldManager: "a"})
		s.must(err)
		_, err = partial.Resource(resource).Namespace(s.ns).Patch(ctx, "x", types.MergePatchType, []byte(`{"metadata":{"labels":{"b":"2"}}}`), metav1.PatchOptions{})
		s.must(err)
		cached("xmap[a:1 b:2]")
		list, err := partial.Resource(resource).Namespace(s.ns).List(ctx, metav1.ListOptions{})
		s.must(err)
		s.equal(list.Items[0].Name, "x")
		s.has(s.get(200, configMaps, "x"), "data.a", "two")

		s.equal(apierrors.IsConflict(maps.Delete(ctx, "x", *metav1.NewPreconditionDeleteOptions("other"))), true)
		s.must(maps.Delete(ctx, "x", *metav1.NewPreconditionDeleteOptions(string(x.UID))))
		cached("")
		generated, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "g-"}}, metav1.CreateOptions{})
		s.must(err)
		s.equal(len(generated.Name), 7)

		groups, err := restmapper.GetAPIGroupResources(discovery.NewDiscoveryClientForConfigOrDie(s.config))
		s.must(err)
		mapping, err := restmapper.NewDiscoveryRESTMapper(groups).RESTMapping(widgetKind.GroupKind())
		s.must(err)
		s.equal(mapping.Resource, widgetKind.GroupVersion().WithResource("widgets"))

		definitions := extclient.NewForConfigOrDie(s.config).ApiextensionsV1().CustomResourceDefinitions()
		crd, err := definitions.Get(ctx, "widgets.conformance.test", metav1.GetOptions{})
		s.must(err)
		crd = &extv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: s.expand("widgets.$NS.test")}, Spec: crd.Spec}
		crd.Spec.Group, crd.Spec.Names = s.expand("$NS.test"), extv1.CustomResourceDefinitionNames{Kind: "Copy", Plural: "widgets"}
		_, err = definitions.Create(ctx, crd, metav1.CreateOptions{})
		s.must(err)
		s.await(200, "GET", "/apis/$NS.test/v1/widgets", "")
	})
}

func TestSchemasFromTheCluster(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		source, err := schemas.FromCluster(s.config)
		s.must(err)
		var widget, deployment *schemas.Kind
		s.cluster.Settle(func(ctx context.Context) (err error) {
			if widget, err = source.Kind(ctx, widgetKind); err == nil && widget.Schema == nil {
				return fmt.Errorf("%s has no schema yet", widgetKind)
			}
			return err
		})
		deployment, err = source.Kind(s.Context(), schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"})
		s.must(err)
		containers := deployment.Schema.Fields["spec"].Fields["template"].Fields["spec"].Fields["containers"]
		s.equal(containers.Elem.Fields["ports"].ListKeys, []string{"containerPort", "protocol"})
		resources, err := runtime.DefaultUnstructuredConverter.ToUnstructured(containers.Elem.Fields["resources"])
		s.must(err)
		if !s.since(31) { // a claim has a request since 1.31
			unstructured.RemoveNestedField(resources, "Fields", "claims", "Elem", "Fields", "request")
		}
		s.record("schemas", map[string]any{"widget": widget.Schema.Fields["spec"], "resources": resources, "selector": deployment.Schema.Fields["spec"].Fields["selector"]})
	})
}

func TestControllerRuntime(t *testing.T) {
	t.Parallel()
	conform(t, func(s *session) {
		mgr, err := ctrl.NewManager(s.config, ctrl.Options{
			Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
			Cache:          ctrlcache.Options{DefaultNamespaces: map[string]ctrlcache.Config{s.ns: {}}},
			LeaderElection: true, LeaderElectionID: "lock", LeaderElectionNamespace: s.ns,
		})
		s.must(err)
		newWidget := func() object {
			widget := &unstructured.Unstructured{}
			widget.SetGroupVersionKind(widgetKind)
			return widget
		}
		c, events := mgr.GetClient(), mgr.GetEventRecorder("widgets")
		s.must(ctrl.NewControllerManagedBy(mgr).For(newWidget()).Owns(&corev1.Service{}).Complete(reconcile.Func(func(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
			widget := newWidget()
			if err := c.Get(ctx, req.NamespacedName, widget); err != nil {
				return ctrl.Result{}, client.IgnoreNotFound(err)
			}
			service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: req.Name, Namespace: req.Namespace}}
			if _, err := controllerutil.CreateOrUpdate(ctx, c, service, func() error {
				service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, "example.com"
				return controllerutil.SetControllerReference(widget, service, mgr.GetScheme())
			}); err != nil {
				return ctrl.Result{}, err
			}
			service.Status.Conditions = []metav1.Condition{{Type: "Seen", Status: "True", Reason: "Seen", LastTransitionTime: widget.GetCreationTimestamp()}}
			if err := c.Status().Update(ctx, service); err != nil {
				return ctrl.Result{}, err
			}
			events.Eventf(widget, nil, corev1.EventTypeNormal, "Synced", "Sync", "the Service is there")
			widget.Object["status"] = map[string]any{"host": service.Spec.ExternalName}
			return ctrl.Result{}, c.Status().Update(ctx, widget)
		})))
		ctx, stop := context.WithCancel(s.Context())
		stopped := make(chan error)
		go func() { stopped <- mgr.Start(ctx) }()
		defer func() {
			stop()
			s.must(<-stopped)
		}()

		converged := func(ctx context.Context) error {
			list, err := kubernetes.NewForConfigOrDie(s.cluster.AdminConfig()).EventsV1().Events(s.ns).List(ctx, metav1.ListOptions{})
			if err != nil {
				return err
			}
			if !s.cluster.Exists("Service", s.ns+"/x") || s.cluster.Get("Widget", s.ns+"/x").Object["status"] == nil || !strings.Contains(list.String(), "Synced") {
				return errors.New("the Service, the status or the Event is missing")
			}
			if name, _, _ := unstructured.NestedString(s.cluster.Get("Service", s.ns+"/x").Object, "spec", "externalName"); name != "example.com" {
				return errors.New("the Service leads to " + name)
			}
			return nil
		}
		s.apply(201, widgets, "x", "", "spec: {size: 1}")
		s.cluster.Settle(converged)
		s.cluster.Patch("Service", s.ns+"/x", "spec: {externalName: drift.example.com}")
		s.cluster.Settle(converged)
		s.cluster.Delete("Service", s.ns+"/x")
		s.cluster.Settle(converged)
		s.cluster.SetStatus("Widget", s.ns+"/x", "phase: Up")
		s.has(s.cluster.Get("Widget", s.ns+"/x"), "status.host", "example.com")
	})
}
