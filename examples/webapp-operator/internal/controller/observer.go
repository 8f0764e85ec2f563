package controller

import (
	"context"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"github.com/bulkhead/bulkhead"
	"github.com/bulkhead/bulkhead/graph"
	"github.com/bulkhead/bulkhead/informer"
)

// An observer turns what the engine does into Events and metrics. Only a change makes an Event.
type observer struct {
	events         events.EventRecorder
	passes, writes *prometheus.CounterVec
	nodes, watches *prometheus.GaugeVec

	mu      sync.Mutex
	counted map[types.NamespacedName][]graph.NodeResult
}

func newObserver(recorder events.EventRecorder, metrics prometheus.Registerer) *observer {
	o := &observer{
		events:  recorder,
		counted: map[types.NamespacedName][]graph.NodeResult{},
		passes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "webapp_passes_total", Help: "Passes, by the reason of their Ready condition."}, []string{"reason"}),
		writes: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "webapp_writes_total", Help: "Writes to children."}, []string{"kind", "action"}),
		nodes: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "webapp_nodes", Help: "WebApps whose node is in a state."}, []string{"node", "state"}),
		watches: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "webapp_watch_healthy", Help: "1 if the watch of a kind is healthy, else 0."}, []string{"kind"}),
	}
	metrics.MustRegister(o.passes, o.writes, o.nodes, o.watches)
	return o
}

func (o *observer) onPass(_ context.Context, app *unstructured.Unstructured, result *bulkhead.Result) {
	o.passes.WithLabelValues(result.Ready.Reason).Inc()
	for _, object := range result.Objects {
		if action := string(object.Action); object.Action.IsWrite() {
			o.writes.WithLabelValues(object.Ref.Kind, action).Inc()
			// Without the child as the related object, the recorder would fold these Events into one.
			child := &corev1.ObjectReference{Kind: object.Ref.Kind, Namespace: object.Ref.Namespace, Name: object.Ref.Name}
			o.events.Eventf(app, child, corev1.EventTypeNormal, strings.ToUpper(action[:1])+action[1:], "Reconcile", "%s", object)
		}
	}
	if result.Syncing {
		return // it is incomplete, and another pass follows
	}
	o.setNodes(types.NamespacedName{Namespace: app.GetNamespace(), Name: app.GetName()}, result.Nodes)
	switch ready := result.Ready; {
	case result.ReadyChanged && ready.Reason == bulkhead.ReasonFailed:
		const mostBytes = 1024 // of an Event's note
		o.events.Eventf(app, nil, corev1.EventTypeWarning, ready.Reason, "Reconcile", "%s",
			strings.ToValidUTF8(ready.Message[:min(len(ready.Message), mostBytes)], ""))
	case result.ReadyChanged && result.IsReady():
		o.events.Eventf(app, nil, corev1.EventTypeNormal, ready.Reason, "Reconcile", "every child is ready")
	}
}

// setNodes replaces one WebApp's share of the gauge.
func (o *observer) setNodes(name types.NamespacedName, nodes []graph.NodeResult) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, node := range o.counted[name] {
		o.nodes.WithLabelValues(node.ID, string(node.State)).Dec()
	}
	for _, node := range nodes {
		o.nodes.WithLabelValues(node.ID, string(node.State)).Inc()
	}
	o.counted[name] = nodes
	if len(nodes) == 0 {
		delete(o.counted, name)
	}
}

func (o *observer) onWatch(health informer.Health) {
	switch kind := health.Target.Kind.GroupKind().String(); {
	case health.Cause == informer.Stopped:
		o.watches.DeleteLabelValues(kind)
	case health.State == informer.Healthy:
		o.watches.WithLabelValues(kind).Set(1)
	default:
		o.watches.WithLabelValues(kind).Set(0)
	}
}
