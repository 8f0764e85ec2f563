package decide

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/applyset/internal/stored"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fault"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/redact"
	"github.com/bulkhead/bulkhead/internal/retry"
)

// upkeep is what a [Write] and a [Patch] share: both keep fields on an object, and repair them.
type upkeep struct {
	TaskState
	// steady is the content without the ignored paths.
	steady  map[string]any
	ignored []fieldpath.Path
	// createOnly says that the content of an object which exists is never compared.
	createOnly bool
	// hadSecret says that a patch has put a Secret's value on the object, so that no diff may show what was there.
	hadSecret bool
	// isRepair says that the content is what was last applied, and not what a node has rendered now.
	isRepair bool
	// isRun says that the object must not be made again by a repair.
	isRun bool

	described bool
	// repairs says that the write only restores what we wrote before.
	repairs bool
}

// RepeatVerb is for a request that the server has refused for its content. With
// a wait queue of its own, it keeps no healthy object waiting.
const RepeatVerb = "repeat a terminal error"

// applier is the manager that the task applies as.
func (u *upkeep) applier(set *Set) fieldset.Manager {
	if u.Key.IsEffect() {
		return set.Patcher(u.Key.Node)
	}
	return set.Applier()
}

// restarted returns u as it would have begun with a newer object.
func (u upkeep) restarted(live *unstructured.Unstructured) upkeep {
	u.TaskState = TaskState{Key: u.Key, Live: live, Memo: u.Memo, IsWanted: u.IsWanted, Watched: u.Watched, Kind: u.Kind, content: u.content, first: live}
	u.repairs = false
	return u
}

func isSameVersion(a, b *unstructured.Unstructured) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.GetUID() == b.GetUID() && a.GetResourceVersion() == b.GetResourceVersion()
}

// learnKind takes the answer to Describe. A diff can do without a schema.
func (u *upkeep) learnKind(answer Answer) {
	u.Kind = answer.Kind
	u.described = true
}

// resetVerdict starts to judge the object anew.
func (u *upkeep) resetVerdict() {
	u.Verdict = Verdict{Action: contract.ActionUnchanged, ServerWarnings: u.Verdict.ServerWarnings}
}

func (u *upkeep) intend(action contract.Action, cause contract.Cause) {
	u.Verdict.Action = action
	u.Verdict.Cause = cause
}

// isSettled reports whether we still want what we did when the object was last
// right, and still own the same fields. Any foreign change to a field takes it
// out of our managedFields entry. Only a new order of list items does not.
func (u *upkeep) isSettled(set *Set) bool {
	memo := u.Memo
	switch {
	case memo.wanted != u.content.digest, memo.uid != sumOf(u.Live.GetUID()):
		return false
	case memo.version == u.Live.GetResourceVersion():
		return true
	case memo.fields != u.fields(set):
		return false
	}
	return memo.serverSorts || !u.isReordered(set)
}

func (u *upkeep) isReordered(set *Set) bool {
	if u.createOnly {
		return false
	}
	result, _ := u.compare(set, u.steady, u.Live) // what cannot be compared shows no order
	return slices.ContainsFunc(result.Changes, func(c diff.Change) bool { return c.Op == diff.Reorder })
}

// settle ends the task, and remembers that Live is as wanted.
func (u *upkeep) settle(set *Set) {
	memo := &u.Memo
	if memo.uid != sumOf(u.Live.GetUID()) || memo.version != u.Live.GetResourceVersion() {
		memo.fields = u.fields(set)
		memo.stamp = stampOf(u.Live, u.applier(set))
	}
	if isNew := memo.applied == nil || memo.wanted != u.content.digest; isNew && !u.isRepair {
		memo.applied = u.pack()
	}
	if u.isRun {
		memo.applied = nil
	}
	memo.wanted = u.content.digest
	memo.uid = sumOf(u.Live.GetUID())
	memo.version = u.Live.GetResourceVersion()
	memo.cooldown = nil
	memo.takesFrom = nil
	memo.carried = nil
	u.isDone = true
	u.Ours = true
}

// fields digests what we own of Live.
func (u *upkeep) fields(set *Set) sum {
	applied := fieldset.Digest(u.Live.Object, u.applier(set))
	updated := fieldset.Digest(u.Live.Object, fieldset.Manager{Name: set.Manager, Operation: fieldset.Update})
	return sumOf(fmt.Sprintln(applied, updated, HasLabels(set, u.Live), object.Annotation(u.Live, marks.Member)))
}

// wrote ends the task with the server's answer to its write.
func (u *upkeep) wrote(set *Set, live *unstructured.Unstructured, now time.Time) {
	u.Live = live
	u.settle(set)
	if u.repairs {
		u.countRepair(now)
		u.Memo.serverSorts = u.isReordered(set)
	}
	u.reportFight(now)
}

// failWrite ends the task with the server's refusal of its write.
func (u *upkeep) failWrite(set *Set, err error, now time.Time) {
	if !fault.IsTerminal(err) {
		u.failRequest(err)
		return
	}
	policy := retry.Terminal
	if now.Sub(set.SchemaChanged) < retry.SchemaDelay {
		policy = retry.Transient
	} else if fault.IsAllocated(err) { // which ends when the other Service goes
		policy = retry.Foreign
	}
	u.failWithCooldown(set, contract.Invalid, err, policy, now)
}

// compare diffs a body against an object, which may be nil, leaving out our own marks.
func (u *upkeep) compare(set *Set, body map[string]any, live *unstructured.Unstructured) (diff.Result, error) {
	opts := diff.Options{Manager: u.applier(set).Name, Kind: u.Kind, SecretPaths: slices.Clip(u.content.secretPaths)}
	opts.IgnorePaths = slices.Clip(markPaths)
	var existing runtime.Object
	if live != nil {
		existing = live
		opts.SecretPaths = append(opts.SecretPaths, stored.ReadAnnotation(live).SecretPaths...)
		for _, path := range u.ignored {
			opts.IgnorePaths = append(opts.IgnorePaths, path.String())
		}
	} else { // the result's Ref says these already
		opts.IgnorePaths = append(opts.IgnorePaths, "apiVersion", "kind", "metadata.name", "metadata.namespace")
	}
	result, err := diff.Compare(&unstructured.Unstructured{Object: body}, existing, opts)
	for i, change := range result.Changes {
		if u.hadSecret && change.Old != nil {
			result.Changes[i].Old = redact.Mask
			result.Changes[i].Masked = true
		}
	}
	if len(result.Changes) > 0 && len(opts.SecretPaths) > 0 {
		// A list may have been reordered since the paths were noted, so the values are masked wherever they are.
		secrets := u.secrets()
		for i := range result.Changes {
			change := &result.Changes[i]
			change.Path = secrets.Text(change.Path)
			change.Old = maskValue(change.Old, secrets)
			change.New = maskValue(change.New, secrets)
		}
	}
	return result, err
}

func maskValue(value any, secrets *redact.Values) any {
	data, _ := json.Marshal(value) // it came from JSON
	if secrets.Text(string(data)) != string(data) {
		return redact.Mask
	}
	return value
}

var markPaths = []string{markPath("annotations", marks.Member), markPath("labels", marks.PartOf), markPath("labels", marks.Manager)}

func markPath(collection, key string) string {
	return fieldpath.Path{}.Field("metadata").Field(collection).Field(key).String()
}
