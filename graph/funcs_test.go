package graph_test

import (
	"context"
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/graph"
)

func returning[T runtime.Object](id string, made T, options ...graph.NodeOption) graph.Spec {
	return graph.Func(id, func(context.Context, *object, graph.Deps) (T, error) { return made, nil }, options...)
}

func TestTypedObjectLosesOnlyWhatGoCannotLeaveOut(t *testing.T) {
	result := walk(t, "{}", nil,
		returning("d", &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "d"}, Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(0)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
				Containers: []corev1.Container{{Name: "c"}},
				Volumes:    []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}},
			}},
		}}),
		returning("s", &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "s"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}),
		returning("u", &object{Object: fields{"apiVersion": "a/v1", "kind": "U", "metadata": map[string]string{"name": "u"}, "spec": fields{"i": 1, "l": []string{}}}}))
	wantEqual(t, result.Object("d").Object, data(t, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: d},
  spec: {replicas: 0, template: {spec: {containers: [{name: c}], volumes: [{name: v, emptyDir: {}}]}}}}`))
	wantEqual(t, result.Object("s").Object, data(t, "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {ports: [{port: 80}]}}"))
	wantEqual(t, result.Object("u").Object["spec"], data(t, "{i: 1, l: []}"))
}

type Cache struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              struct {
		Enabled bool `json:"enabled"`
	} `json:"spec"`
	Status struct {
		Host string `json:"host"`
	} `json:"status"`
}

func (c *Cache) DeepCopyObject() runtime.Object { return new(*c) }

func TestOwnGoTypes(t *testing.T) {
	cache := returning("cache", &Cache{ObjectMeta: metav1.ObjectMeta{Name: "c"}})
	_, err := graph.Compile(t.Context(), cache, graph.Options{})
	wantError(t, err, "cache: the kind of *graph_test.Cache is unknown; add it to Options.Scheme")

	opts := graph.Options{Scheme: runtime.NewScheme()}
	opts.Scheme.AddKnownTypes(schema.GroupVersion{Group: "example.com", Version: "v1"}, &Cache{})
	_, err = graph.Compile(t.Context(), graph.Build(cache, graph.Status("host", "${cache.status.hots}")), opts)
	wantError(t, err, "did you mean host?")

	result := compile(t, opts, cache).Walk(t.Context(), nil, nil, graph.WalkOptions{})
	wantEqual(t, result.Object("cache").Object, data(t, "{apiVersion: example.com/v1, kind: Cache, metadata: {name: c}, spec: {enabled: false}}"))
}

func TestFuncStates(t *testing.T) {
	calling := func(id string, fn func(graph.Deps) error, options ...graph.NodeOption) graph.Spec {
		return graph.Func(id, func(_ context.Context, parent *object, deps graph.Deps) (*corev1.ConfigMap, error) {
			parent.SetName("changed")
			return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: id}}, fn(deps)
		}, options...)
	}
	readOff := func(deps graph.Deps) error { _, err := graph.Get[object](deps, "off"); return err }
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p"}}
	result := walk(t, "{}", nil,
		returning("off", pod, graph.IncludeIf(func(p *object, _ graph.Deps) (bool, error) { return p.GetName() != "shop", nil })),
		returning("none", (*corev1.Pod)(nil)),
		returning("unnamed", &corev1.Pod{}),
		returning("slow", pod, graph.ReadyIf(func(p *corev1.Pod) bool { return p.Status.PodIP != "" })),
		returning("otherKind", pod, graph.Kinds(schema.GroupVersionKind{Version: "v1", Kind: "Service"})),
		calling("waits", func(graph.Deps) error { return graph.Wait(errors.New("for the licence")) }),
		calling("fails", func(graph.Deps) error { return errRefused }),
		calling("panics", func(graph.Deps) error { panic("boom") }),
		calling("reaches", readOff, graph.DependsOn("off")),
		calling("undeclared", readOff),
		calling("avoids", func(deps graph.Deps) error {
			if deps.Excluded("off") {
				return nil
			}
			return readOff(deps)
		}, graph.DependsOn("off")),
		graph.Status("name", "${schema.metadata.name}"))
	wantStates(t, result, states{"off": graph.Excluded, "none": graph.Excluded, "unnamed": graph.Failed, "slow": graph.NotReady, "otherKind": graph.Failed,
		"waits": graph.Waiting, "fails": graph.Failed, "panics": graph.Failed, "reaches": graph.Excluded, "undeclared": graph.Failed, "avoids": graph.Ready})
	wantError(t, result.Node("panics").Err, "panics: panic at funcs_test.go:", "boom")
	wantError(t, result.Node("undeclared").Err, `graph.DependsOn("off")`)
	wantEqual(t, outputs(result)["name"], "shop")
}

func TestGoAndExpressionsReadEachOther(t *testing.T) {
	result := walk(t, "{}", refusing("broken"),
		graph.Value("zones", `${["a", "b"]}`), widget("broken", ""),
		graph.FuncList("pods", func(_ context.Context, _ *object, deps graph.Deps) ([]*corev1.Pod, error) {
			zones, err := graph.List[string](deps, "zones")
			var pods []*corev1.Pod
			for _, zone := range zones {
				pods = append(pods, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: zone}})
			}
			return pods, err
		}, graph.DependsOn("zones")),
		graph.Status("names", "${pods.map(p, p.metadata.name)}"),
		graph.LabelFunc("last", func(_ *object, deps graph.Deps) (string, error) {
			pods, err := graph.List[object](deps, "pods")
			return pods[1].GetName(), err
		}),
		graph.StatusFunc("unknown", func(_ *object, deps graph.Deps) (*object, error) { return graph.Get[object](deps, "broken") }),
		graph.StatusFunc("absent", func(*object, graph.Deps) (*string, error) { return nil, nil }),
		graph.AnnotationFunc("panics", func(*object, graph.Deps) (string, error) { panic("boom") }))
	wantEqual(t, outputs(result), map[string]string{"names": "[a b]", "last": "b", "unknown": "Unknown", "absent": "Absent", "panics": "Failed"})
}
