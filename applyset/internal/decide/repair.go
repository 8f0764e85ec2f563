package decide

import (
	"hash/crc32"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/rawjson"
)

// While a node waits or has failed, its objects are kept as they were last applied. Only changes wait.

// applied is what an object was last given, with our marks. It is never changed.
type applied struct {
	body rawjson.Split
	*treatment
}

// A treatment is how the fields of a body are compared and shown.
type treatment struct {
	ignored     []fieldpath.Path
	secretPaths []string
	createOnly  bool
}

// usualTreatment is shared by all the children that need no other.
var usualTreatment = &treatment{}

func (u *upkeep) pack() *applied {
	body, _ := rawjson.Marshal(u.content.body) // it was marshalled for its digest
	packed := &applied{rawjson.Text(body).Split(), usualTreatment}
	if len(u.ignored)+len(u.content.secretPaths) > 0 || u.createOnly {
		packed.treatment = &treatment{u.ignored, u.content.secretPaths, u.createOnly}
	}
	return packed
}

// CanRepair reports whether the memo has what its object was last given.
func (m Memo) CanRepair() bool { return m.applied != nil }

// stampOf changes when we apply something else to an object, and not when others change it. It is 0 if nothing is ours.
func stampOf(live *unstructured.Unstructured, manager fieldset.Manager) uint32 {
	entries, _ := object.Map(live.Object, "metadata")["managedFields"].([]any)
	for _, item := range entries {
		if entry, _ := item.(map[string]any); entry["manager"] == manager.Name && entry["operation"] == "Apply" {
			time, _ := entry["time"].(string)
			return crc32.ChecksumIEEE([]byte(time + stored.ReadAnnotation(live).Fingerprint))
		}
	}
	return 0
}

// IsOvertaken reports whether an object has been applied since the memo's content was, as by
// the process before this one if the memo is from a cache that was behind. A repair would undo that.
func (m Memo) IsOvertaken(set *Set, key Key, live *unstructured.Unstructured) bool {
	u := upkeep{TaskState: TaskState{Key: key}}
	stamp := stampOf(live, u.applier(set))
	isMarked := key.IsEffect() || set.MembershipOf(live).Hash != ""
	return stamp != 0 && stamp != m.stamp && isMarked
}

// Recovered returns the memo with what a live object was last given, which a restart has lost.
// That is the fields which are still ours, so what has drifted meanwhile waits for the node.
func (m Memo) Recovered(set *Set, key Key, live *unstructured.Unstructured, policy contract.Policy) Memo {
	u := upkeep{TaskState: TaskState{Key: key}, createOnly: policy.CreateOnly}
	owned := fieldset.Of(live.Object, u.applier(set)).Extract(live.Object)
	if owned == nil || object.Terminating(live) {
		return m
	}
	body, metadata := object.WithMetadata(owned)
	stub := object.Stub(live).Object
	maps.Copy(metadata, object.Map(stub, "metadata"))
	body["apiVersion"] = stub["apiVersion"]
	body["kind"] = stub["kind"]
	if !key.IsEffect() {
		annotations := map[string]any{}
		maps.Copy(annotations, object.Map(metadata, "annotations"))
		annotations[marks.Member] = object.Annotation(live, marks.Member)
		metadata["annotations"] = annotations
		u.content.secretPaths = stored.ReadAnnotation(live).SecretPaths
	}
	u.content.body = body
	u.ignored, _ = parsePaths(policy.Ignore, body) // they were checked when it was written
	m.applied = u.pack()
	m.stamp = stampOf(live, u.applier(set))
	m.wanted = 0
	return m
}

// LastApplied returns what the memo's object was last given.
func (m Memo) LastApplied() *unstructured.Unstructured {
	content, _ := m.applied.body.Value().(map[string]any)
	return &unstructured.Unstructured{Object: content}
}

// NewRepair returns the task of keeping an object, which may be nil, as [Memo.LastApplied] has it.
func NewRepair(set *Set, key Key, memo Memo, last, live *unstructured.Unstructured) Task {
	u := upkeep{isRepair: true, steady: last.Object, ignored: memo.applied.ignored, createOnly: memo.applied.createOnly}
	u.TaskState = TaskState{Key: key, Live: live, Memo: memo, IsWanted: true, first: live}
	u.content = content{body: last.Object, secretPaths: memo.applied.secretPaths, digest: memo.wanted}
	if key.IsEffect() {
		u.hadSecret = true // only the ledger could tell that it has not
		return &Patch{upkeep: u}
	}
	t := &Write{upkeep: u, want: &want{annotation: object.Annotation(last, marks.Member)}}
	t.want.Depth = stored.ReadAnnotation(last).Depth
	t.want.Policy.Keep = stored.ReadAnnotation(last).Keep
	t.content.body = t.carrying(set, slices.Repeat([]bool{true}, len(t.ignored)), last) // with the labels that the set has now
	t.steady = t.carrying(set, nil, nil)
	return t
}
