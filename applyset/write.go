package applyset

import (
	"context"
	"errors"
	"reflect"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
)

// write carries out the job's action, and remembers a failure so that it is not repeated too soon.
func (p *Pass) write(ctx context.Context, j *job, recordErr error) error {
	if !j.action.IsWrite() {
		return nil
	}
	planned := *j // converge may find another object
	if recordErr != nil {
		j.fail(j.heldUp(recordErr))
	} else {
		j.fail(p.converge(ctx, j))
	}
	if j.err != nil && ctx.Err() == nil && j.err.Reason != Terminating && !errors.Is(j.err, errParentChanged) {
		// The server may still be checking against the CRD's previous schema.
		j.err.Retryable = j.err.Retryable || j.err.Reason == Invalid && p.memory.schemaIsNew()
		j.memo.failed(p.attempt(&planned), j.err)
	}
	return nil
}

// heldUp is the failure of a job that a request about the parent has stopped.
func (j *job) heldUp(err error) error {
	reason := Unavailable
	if kube.IsRefusal(err) && !kube.IsOutdated(err) && !apierrors.IsNotFound(err) {
		reason = Denied
	}
	return &Error{Ref: j.ref, Reason: reason, Retryable: true, Err: err}
}

// converge writes, and decides again whenever a guard shows that the object is not what we took it for.
func (p *Pass) converge(ctx context.Context, j *job) error {
	refusesGuard := false
	for try := 1; j.action.IsWrite(); try++ {
		if j.live == nil {
			if err := p.confirmAlive(ctx, j.ref.scope(), j.node.order); err != nil {
				return j.heldUp(err)
			}
		}
		err := p.send(ctx, j, refusesGuard)
		if err == nil || !kube.IsRefusal(err) {
			p.untouched.Delete(j.ref.scope())
		}
		if kube.IsTypeMissing(err) {
			p.opts.Mapper.Forget(j.ref.scope().kind)
		}
		if err == nil {
			if p.settle(j); j.repairing {
				j.memo.fight.repaired()
				j.memo.resorted = p.isReordered(ctx, j)
			}
			return nil
		}
		creating := j.live == nil
		misjudged := kube.IsOutdated(err) || apierrors.IsAlreadyExists(err) || !creating && kube.IsObjectMissing(err) ||
			creating && kube.Mentions(err.Error(), "resourceVersion")
		if !misjudged || try == guardedTries {
			return err
		}
		if j.live, err = p.get(ctx, j.view, j.ref.Name); err != nil {
			return err
		}
		refusesGuard = creating && j.live == nil
		if err := p.choose(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pass) send(ctx context.Context, j *job, refusesGuard bool) error {
	switch {
	case j.live == nil && refusesGuard:
		return p.post(ctx, j)
	case j.live == nil:
		return p.create(ctx, j)
	case j.policy.CreateOnly:
		return p.landed(j)(p.client.PatchMetadata(ctx, j.view.address(j.ref.Name), p.opts.Name, j.live, map[string]any{
			"labels": p.memberLabels(), "annotations": map[string]any{marks.Member: j.tag},
		}))
	}
	err := p.update(ctx, j)
	if isImmutable(err) && j.policy.Recreate && j.ours && !j.policy.Keep && !j.ref.isHolder() {
		return p.recreate(ctx, j, err)
	}
	return err
}

// landed notes the answer to a write.
func (p *Pass) landed(j *job) func(*unstructured.Unstructured, error) error {
	return func(live *unstructured.Unstructured, err error) error {
		if err == nil {
			j.live, j.ours = live, true
			p.saw(j.view, write{object: live})
			if j.ref.isHolder() && !j.ref.isNamespace() {
				p.memory.schemaChanged.Store(new(time.Now()))
			}
		}
		return err
	}
}

// create needs no read first: the server ignores a resourceVersion when it
// creates, and no object that exists has version 1.
func (p *Pass) create(ctx context.Context, j *job) error {
	body, metadata := kube.WithMetadata(j.body)
	metadata["resourceVersion"] = "1"
	return p.landed(j)(p.client.Apply(ctx, j.view.address(j.ref.Name), p.opts.Name, body))
}

// post creates on a server that refuses create's guard. The update after it
// turns the fields into applied ones.
func (p *Pass) post(ctx context.Context, j *job) error {
	err := p.landed(j)(p.client.Create(ctx, j.view.address(""), p.opts.Name, j.body, false))
	if err != nil || j.policy.CreateOnly {
		return err
	}
	p.untouched.Delete(j.ref.scope())
	return p.update(ctx, j)
}

func (p *Pass) update(ctx context.Context, j *job) error {
	if err := p.takeOver(ctx, j); err != nil {
		return err
	}
	body, carried := p.keepIgnored(j)
	body, metadata := kube.WithMetadata(body)
	metadata["uid"] = string(j.live.GetUID())
	if carried || !j.ours {
		metadata["resourceVersion"] = j.live.GetResourceVersion()
	}
	return p.landed(j)(p.client.Apply(ctx, j.view.address(j.ref.Name), p.opts.Name, body))
}

// takeOver turns fields written by plain updates into ours, since an apply cannot remove those.
func (p *Pass) takeOver(ctx context.Context, j *job) error {
	managers := sets.New[string]()
	if !j.ours {
		managers.Insert(j.policy.TakeOver...).Insert("kubectl-client-side-apply")
	} else if kube.FieldsOf(j.live, p.opts.Name, "Apply", "") == nil {
		managers.Insert(p.opts.Name)
	}
	if managers.Len() == 0 {
		return nil
	}
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(j.live, managers, p.opts.Name)
	if err != nil || patch == nil {
		return err
	}
	live, err := p.client.PatchJSON(ctx, j.view.address(j.ref.Name), p.opts.Name, patch)
	if err == nil {
		j.live = live
	}
	return err
}

// keepIgnored returns the body of an update. An ignored path is left out,
// unless that would reset it: because we still own it, or it lies in an atomic
// list. Then its live value is carried over.
func (p *Pass) keepIgnored(j *job) (body map[string]any, carried bool) {
	if len(j.ignored) == 0 {
		return j.body, false
	}
	effect := func(body map[string]any) []diff.Change {
		result, _ := diff.Compare(&unstructured.Unstructured{Object: body}, j.live, diff.Options{Manager: p.opts.Name})
		return result.Changes
	}
	body, _ = copyJSON(j.body) // it was marshalled for its fingerprint
	for _, path := range j.ignored {
		path.CopyFrom(body, j.live.Object)
	}
	for _, path := range j.ignored {
		without, _ := copyJSON(body)
		if path.Remove(without); reflect.DeepEqual(effect(without), effect(body)) {
			body = without
		} else {
			carried = true
		}
	}
	p.addMarks(j, body)
	return body, carried
}

func (p *Pass) recreate(ctx context.Context, j *job, refusal error) error {
	if !p.standingOf(j.live).proven {
		return refusal
	}
	// The server validates a new object before it finds the name taken.
	at := j.view.address(j.ref.Name)
	if _, err := p.client.Create(ctx, at, p.opts.Name, j.body, true); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	left, err := p.client.Delete(ctx, at, j.live)
	if err != nil {
		return err
	}
	if left != nil {
		j.live = left
		p.saw(j.view, write{object: left})
		return p.terminating(j)
	}
	p.saw(j.view, write{object: j.live, gone: true})
	j.live, j.action = nil, Recreated
	return p.create(ctx, j)
}
