package graph_test

import (
	"testing"

	"github.com/bulkhead/bulkhead/graph"
)

func TestAnyFieldComparesWithNull(t *testing.T) {
	const job = "{apiVersion: batch/v1, kind: Job, metadata: {name: job}}"
	done := observed(t, `job: {metadata: {labels: {a: b}}, spec: {suspend: false},
  status: {completionTime: "2020-01-01T00:00:00Z", succeeded: 1, conditions: []}}`)
	for _, field := range []string{"status.completionTime", "status.succeeded", "spec.suspend", "status.conditions", "metadata.labels", "status"} {
		for source, want := range map[string]bool{
			"job." + field + " != null": true, "null != job." + field: true, "job." + field + " == null": false, "null == job." + field: false,
			"[job].all(j, j." + field + " != null)": true,
		} {
			t.Run(source, func(t *testing.T) {
				spec := graph.Build(graph.Template("job", job), widget("w", "${"+source+"}"))
				wantStates(t, walk(t, "{}", nil, spec), states{"job": graph.Ready, "w": graph.Waiting})
				wantEqual(t, walk(t, "{}", done, spec).Object("w").Object["spec"], fields{"v": want})
			})
		}
	}

	gated := graph.Template("job", job, graph.ReadyWhen("${job.status.completionTime != null}"))
	wantStates(t, walk(t, "{}", nil, gated), states{"job": graph.NotReady})
	wantStates(t, walk(t, "{}", observed(t, "job: {status: {completionTime: null}}"), gated), states{"job": graph.NotReady})
	wantStates(t, walk(t, "{}", done, gated), states{"job": graph.Ready})

	_, err := graph.Compile(t.Context(), graph.Build(gated, widget("w", "${job.status.complitionTime != null}")), graph.Options{})
	wantError(t, err, "did you mean completionTime?")
}
