package diff_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/e2e/controlplane"
	"github.com/bulkhead/bulkhead/manifest"
	"github.com/bulkhead/bulkhead/schemas"
)

var (
	seed      = flag.Uint64("seed", 1, "of the differential test")
	histories = flag.Int("histories", 4, "live objects for each manifest of the differential test")
)

const triesPerHistory = 10

// servedSince is the minor version of Kubernetes that brought a kind of the corpus, if the oldest supported one lacks it.
var servedSince = map[string]uint{"ValidatingAdmissionPolicy": 30, "DeviceClass": 34}

// TestDifferential gives each manifest some histories, in which we and others
// edit it, then compares our verdict on further edits with a dry run's.
func TestDifferential(t *testing.T) {
	t.Parallel()
	c := connect(t)
	corpus, seen := readCorpus(t)
	score := &score{kinds: map[string]bool{}}
	t.Run("kinds", func(t *testing.T) {
		for i, base := range corpus {
			if minor, recent := servedSince[base.GetKind()]; recent && !c.Since(t, minor) {
				continue
			}
			t.Run(base.GetKind(), func(t *testing.T) {
				t.Parallel()
				if base.GetKind() == "PriorityLevelConfiguration" && !c.Since(t, 30) { // 0 is allowed since 1.30
					must(t, unstructured.SetNestedField(base.Object, int64(1), "spec", "limited", "nominalConcurrencyShares"))
				}
				kind := c.kind(t, base.GroupVersionKind())
				trial := trial{T: t, kind: kind, score: score, mutator: mutator{rand.New(rand.NewPCG(*seed, uint64(i))), kind.Schema, seen}}
				if kind.Scope == schemas.Namespaced {
					trial.namespace = c.Namespace(t)
				}
				trial.resource = c.resource(kind, trial.namespace)
				for history := range *histories {
					trial.run(base.DeepCopy(), history)
				}
			})
		}
	})
	t.Logf("%d kinds, %d pairs: %d drift, %d hidden; %d clean, %d false alarms (%d unsure), %d wrong on ownership; %d spellings of nothing",
		len(score.kinds), score.drift+score.clean+score.nothing, score.drift, score.hidden, score.clean, score.alarms, score.unsure, score.ownership, score.nothing)
	if score.drift+score.clean < 1000 || score.drift < 200 || len(score.kinds) < 30 {
		t.Error("too few pairs to tell")
	}
	if score.alarms*100 > score.clean*4 || score.ownership*100 > score.clean*4 {
		t.Error("wrong about more than 4% of the clean pairs")
	}
}

// readCorpus returns the manifests, and their values by field name.
func readCorpus(t *testing.T) (corpus []*unstructured.Unstructured, seen map[string][]any) {
	objects, err := os.ReadFile("testdata/objects.yaml")
	must(t, err)
	pods, err := os.ReadFile("testdata/pods.yaml")
	must(t, err)
	seen = map[string][]any{}
	for text := range strings.SplitSeq(string(objects), "---\n") {
		for pod := range strings.SplitSeq(string(pods), "---\n") {
			spec := parse(t, "apiVersion: v1\nkind: PodSpec\n"+pod).Object
			delete(spec, "apiVersion")
			delete(spec, "kind")
			doc := manifest.Read("objects.yaml", []byte(strings.Replace(text, "POD", toJSON(spec), 1)))[0]
			must(t, doc.Err)
			corpus = append(corpus, doc.Object)
			collect(doc.Object.Object, seen)
			if !strings.Contains(text, "POD") {
				break
			}
		}
	}
	return corpus, seen
}

type score struct {
	sync.Mutex
	kinds                                                    map[string]bool
	drift, hidden, clean, alarms, unsure, ownership, nothing int
}

type trial struct {
	*testing.T
	mutator
	kind      *schemas.Kind
	namespace string
	resource  dynamic.ResourceInterface
	score     *score
}

func (t trial) run(base *unstructured.Unstructured, history int) {
	base.SetName(controlplane.Unique("object"))
	base.SetNamespace(t.namespace)
	if history%2 == 1 {
		base.SetLabels(map[string]string{"app": "web"})
		base.SetAnnotations(map[string]string{"example.com/a": "b"})
	}
	if t.kind.Kind == "CustomResourceDefinition" {
		group := base.GetName() + ".example.com"
		base.SetName("things." + group)
		must(t.T, unstructured.SetNestedField(base.Object, group, "spec", "group"))
	}
	var live *unstructured.Unstructured
	var err error
	if history%4 == 3 {
		live, err = t.resource.Create(t.Context(), base, metav1.CreateOptions{FieldManager: "creator"})
	} else {
		live, err = t.apply("us", base, false)
	}
	must(t.T, err)
	defer func() { _ = t.resource.Delete(t.Context(), base.GetName(), metav1.DeleteOptions{}) }()

	for range min(history*3, 8) { // the server refuses many an edit, which then is no part of the history
		var next *unstructured.Unstructured
		switch t.IntN(5) {
		case 0:
			next, err = t.resource.Update(t.Context(), t.edited(live, live, 1), metav1.UpdateOptions{FieldManager: "editor"})
		case 1:
			next, err = t.apply("other", t.edited(base, live, 3), false)
		default:
			edited := t.edited(base, live, 2)
			if next, err = t.apply("us", edited, false); err == nil {
				base = edited
			}
		}
		if err == nil {
			live = next
		}
	}
	for try := range triesPerHistory {
		desired := t.edited(base, live, min(try, 1+try%3))
		outcome, err := t.apply("us", desired, true)
		if err != nil {
			t.checkRefused(desired, live, err)
			continue
		}
		if outcome.GetResourceVersion() != live.GetResourceVersion() { // one of the server's own controllers wrote
			live, err = t.resource.Get(t.Context(), base.GetName(), metav1.GetOptions{})
			must(t.T, err)
			continue
		}
		t.check(desired, live, outcome)
	}
}

func (t trial) edited(object, live *unstructured.Unstructured, edits int) *unstructured.Unstructured {
	edited := &unstructured.Unstructured{Object: t.mutate(object.Object, live.Object, edits)}
	if _, ok := edited.Object["metadata"].(map[string]any); !ok {
		delete(edited.Object, "metadata")
	}
	edited.SetGroupVersionKind(object.GroupVersionKind())
	edited.SetName(object.GetName())
	edited.SetNamespace(object.GetNamespace())
	if object != live {
		for _, name := range []string{"managedFields", "uid", "resourceVersion"} {
			unstructured.RemoveNestedField(edited.Object, "metadata", name)
		}
	}
	return edited
}

func (t trial) apply(manager string, object *unstructured.Unstructured, dryRun bool) (*unstructured.Unstructured, error) {
	opts := metav1.ApplyOptions{FieldManager: manager, Force: true}
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	return t.resource.Apply(t.Context(), object.GetName(), object, opts)
}

func (t trial) compare(desired, live *unstructured.Unstructured, kind *schemas.Kind) diff.Result {
	result, err := diff.Compare(desired, live, diff.Options{Manager: "us", Kind: kind})
	must(t.T, err)
	return result
}

func (t trial) checkRefused(desired, live *unstructured.Unstructured, refusal error) {
	text := refusal.Error()
	malformed := strings.Contains(text, "failed to create typed patch") && (strings.Contains(text, "expected") || strings.Contains(text, "not declared"))
	if result := t.compare(desired, live, t.kind); malformed && len(result.Changes) == 0 {
		t.Errorf("called clean, but %v\ndesired: %s", refusal, toJSON(desired))
	}
}

func (t trial) check(desired, live, outcome *unstructured.Unstructured) {
	before, after := content(live), content(outcome)
	result := t.compare(desired, live, t.kind)
	custom := t.kind.Group == "diff.example.com"
	pair := fmt.Sprintf("desired: %s\nlive: %s", toJSON(desired), toJSON(live))

	s := t.score
	s.Lock()
	defer s.Unlock()
	s.kinds[t.kind.Kind] = true
	switch {
	case reflect.DeepEqual(before, after):
		s.clean++
		moves := !reflect.DeepEqual(ourFields(live), ourFields(outcome))
		if len(result.Changes) > 0 {
			s.alarms++
			if !slices.ContainsFunc(result.Changes, func(c diff.Change) bool { return !c.Unsure }) {
				s.unsure++
			}
			t.Logf("false alarm:\n%s%s", result, pair)
		} else if moves != (len(result.Claimed)+len(result.Released) > 0) {
			s.ownership++
			t.Logf("ownership: we say %q; the server:\n%s%s", result, cmp.Diff(ourFields(live), ourFields(outcome)), pair)
		}
	case reflect.DeepEqual(withoutNothing(before, t.schema), withoutNothing(after, t.schema)):
		s.nothing++
	default:
		s.drift++
		if custom && len(t.compare(desired, live, nil).Changes) == 0 {
			t.Logf("hidden without its schema:\n%s%s", cmp.Diff(before, after), pair)
		}
		// A built-in kind must do as well with no cluster to ask.
		if len(result.Changes) == 0 || !custom && len(t.compare(desired, live, nil).Changes) == 0 {
			s.hidden++
			t.Errorf("hidden drift:\n%s%s", cmp.Diff(before, after), pair)
		}
	}
}

func content(object *unstructured.Unstructured) map[string]any {
	fields := runtime.DeepCopyJSON(object.Object)
	// A dry run echoes selfLink, which is never stored.
	for _, name := range []string{"managedFields", "resourceVersion", "generation", "selfLink"} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	return fields
}

func ourFields(object *unstructured.Unstructured) any {
	entries, _, _ := unstructured.NestedSlice(object.Object, "metadata", "managedFields")
	for _, entry := range entries {
		if entry := entry.(map[string]any); entry["manager"] == "us" {
			return entry["fieldsV1"]
		}
	}
	return nil
}

// withoutNothing drops the documented spellings of nothing: null, [] and an empty map, but no empty struct.
func withoutNothing(value any, s *schemas.Schema) any {
	switch value := value.(type) {
	case []any:
		var items []any
		for _, item := range value {
			items = append(items, withoutNothing(item, fieldOf(s, "")))
		}
		if len(items) == 0 {
			return nil
		}
		return items
	case map[string]any:
		fields := map[string]any{}
		for name, field := range value {
			if field = withoutNothing(field, fieldOf(s, name)); field != nil {
				fields[name] = field
			}
		}
		if len(fields) == 0 && s != nil && s.Type == schemas.Map {
			return nil
		}
		return fields
	}
	return value
}

func toJSON(value any) string {
	text, _ := json.Marshal(value) // all values here came from JSON
	return string(text)
}
