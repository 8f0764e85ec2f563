package applyset

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// decide sets the job's action. A write is due when what we want has changed,
// or when someone took a field from us; never because the server, or a
// webhook, stores something other than what we sent.
func (p *Pass) decide(ctx context.Context, j *job) (err error) {
	if j.live == nil && !j.confirmed && p.mode.DryRun { // no create will show whether the name is taken
		if j.live, err = p.get(ctx, j.view, j.ref.Name); err != nil {
			return err
		}
	}
	if err := p.choose(ctx, j); err != nil {
		return err
	}
	if !j.action.IsWrite() {
		j.memo.failure = nil
		return nil
	}
	if j.memo.failure != nil {
		if err := j.memo.resting(p.attempt(j)); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pass) choose(ctx context.Context, j *job) error {
	j.action, j.ours, j.repairing, j.diff = Unchanged, false, false, diff.Result{}
	if j.live == nil {
		if j.action = Created; p.mode.DryRun {
			j.diff, _ = p.compare(ctx, j, j.body, false) // a plan without a diff is still a plan
		}
		return nil
	}
	if j.live.GetDeletionTimestamp() == nil && p.isSettled(ctx, j) {
		j.ours = true
		return nil
	}
	standing := p.standingOf(j.live)
	label := kube.Label(j.live, marks.PartOf)
	if j.ours = standing.ours || j.memo.uid == j.live.GetUID() && (label == "" || label == p.id); !j.ours {
		if err := p.refuse(j.live, j.policy.Adopt); err != nil {
			return err
		}
	}
	switch {
	case j.live.GetDeletionTimestamp() != nil:
		return p.terminating(j)
	case !j.ours:
		j.action = Adopted
	case !standing.proven || !p.hasMarks(j.live, j.tag):
		j.action = Updated
	case j.policy.CreateOnly:
	case j.memo.uid == j.live.GetUID() && j.memo.wanted != j.wanted: // a secret value has changed
		j.action = Updated
	default:
		p.checkDrift(ctx, j)
		return nil
	}
	if j.action.IsWrite() && !j.policy.CreateOnly {
		j.diff, _ = p.compare(ctx, j, j.steady, p.mode.DryRun) // the server judges what diff cannot
	}
	return nil
}

func (p *Pass) terminating(j *job) error {
	watched := j.ours && !j.view.live
	return &Error{Ref: j.ref, Reason: Terminating, Retryable: !watched, Err: errors.New("it is being deleted, and is made again once it is gone")}
}

// isSettled reports whether we still want what we did when the object was last
// right, and still own the same fields. Any foreign change to a field takes it
// out of our managedFields entry. Only a new order of list items does not.
func (p *Pass) isSettled(ctx context.Context, j *job) bool {
	m := j.memo
	if m.wanted != j.wanted || m.uid != j.live.GetUID() {
		return false
	}
	if m.version != j.live.GetResourceVersion() && (m.fields != p.fieldsOf(j.live) || !m.resorted && p.isReordered(ctx, j)) {
		return false
	}
	m.version = j.live.GetResourceVersion()
	return true
}

func (p *Pass) isReordered(ctx context.Context, j *job) bool {
	if j.policy.CreateOnly {
		return false
	}
	result, _ := p.compare(ctx, j, j.steady, false) // what cannot be compared shows no order
	return slices.ContainsFunc(result.Changes, func(c diff.Change) bool { return c.Op == diff.Reorder })
}

func (p *Pass) settle(j *job) {
	m := j.memo
	m.wanted, m.uid, m.version, m.fields, m.failure = j.wanted, j.live.GetUID(), j.live.GetResourceVersion(), p.fieldsOf(j.live), nil
}

func (p *Pass) fieldsOf(live *unstructured.Unstructured) string {
	data, _ := json.Marshal([]any{ // it came from JSON
		kube.FieldsOf(live, p.opts.Name, "Apply", ""), kube.FieldsOf(live, p.opts.Name, "Update", ""), kube.Annotation(live, marks.Member),
	})
	return digest(data)
}

func (p *Pass) hasMarks(live *unstructured.Unstructured, tag string) bool {
	return kube.Annotation(live, marks.Member) == tag && p.hasLabels(live)
}

func (p *Pass) hasLabels(live *unstructured.Unstructured) bool {
	for key, value := range p.memberLabels() {
		if kube.Map(live.Object, "metadata", "labels")[key] != value {
			return false
		}
	}
	return true
}

// checkDrift looks at an object whose fingerprint says that it got what we want.
func (p *Pass) checkDrift(ctx context.Context, j *job) {
	// The kind's schema may cost a request, so it only settles a doubt.
	result, err := p.compare(ctx, j, j.steady, false)
	if err != nil || slices.ContainsFunc(result.Changes, isDrift) || len(result.Claimed) > 0 {
		result, err = p.compare(ctx, j, j.steady, true)
	}
	result.Changes = slices.DeleteFunc(result.Changes, func(c diff.Change) bool { return !isDrift(c) })
	switch {
	case err != nil:
		j.action = Updated
	case len(result.Changes) == 0:
		p.settle(j)
	default:
		j.action, j.repairing, j.diff = Updated, true, result
		if j.memo.fight = j.memo.fight.after(result.Changes, p.otherManagers(j.live)); j.memo.fight.isResting() {
			j.action, j.note = Held, j.memo.fight.report
		}
	}
}

// isDrift leaves out a field that differs and is still ours: it was rewritten on
// its way in. The fingerprint does not vouch for secret values, so those count.
func isDrift(c diff.Change) bool { return !c.Owned || c.Masked || c.Op == diff.Reorder }

// compare diffs a body against the live object, leaving out our own marks.
func (p *Pass) compare(ctx context.Context, j *job, body map[string]any, withSchema bool) (diff.Result, error) {
	opts := diff.Options{Manager: p.opts.Name, SecretPaths: slices.Clip(j.secretPaths), IgnorePaths: []string{
		markPath("annotations", marks.Member), markPath("labels", marks.PartOf), markPath("labels", marks.Manager),
	}}
	var live runtime.Object
	if j.live != nil {
		live = j.live
		opts.SecretPaths = append(opts.SecretPaths, readTag(j.live).SecretPaths...)
		for _, path := range j.ignored {
			opts.IgnorePaths = append(opts.IgnorePaths, path.String())
		}
	} else { // the result's Ref says these already
		opts.IgnorePaths = append(opts.IgnorePaths, "apiVersion", "kind", "metadata.name", "metadata.namespace")
	}
	if withSchema {
		ctx, cancel := context.WithTimeout(ctx, kube.DefaultTimeout)
		defer cancel()
		opts.Kind, _ = p.opts.Schemas.Kind(ctx, j.view.mapping.GroupVersionKind) // diff does without
	}
	result, err := diff.Compare(&unstructured.Unstructured{Object: body}, live, opts)
	if len(result.Changes) > 0 && len(opts.SecretPaths) > 0 {
		// A list may have been reordered since the paths were noted.
		secrets := j.secrets()
		for i, change := range result.Changes {
			result.Changes[i].Path = secrets.Text(change.Path)
			result.Changes[i].Old, result.Changes[i].New = maskValue(change.Old, secrets), maskValue(change.New, secrets)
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

func markPath(collection, key string) string {
	return fieldpath.Path{}.Field("metadata").Field(collection).Field(key).String()
}

// attempt names a write, so that its failure is remembered until either side
// changes, or until a person edits the parent in the hope of another try.
func (p *Pass) attempt(j *job) string {
	state := []any{j.wanted, inputOf(p.given)}
	if j.live != nil && j.live.GetGeneration() != 0 {
		state = append(state, j.live.GetUID(), j.live.GetGeneration())
	} else if j.live != nil {
		state = append(state, j.live.GetResourceVersion())
	}
	data, _ := json.Marshal(state) // it came from JSON
	return digest(data)
}
