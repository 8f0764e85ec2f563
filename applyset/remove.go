package applyset

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/marks"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// A removal takes members out of the set, each when nothing needs it any more.
type removal struct {
	*Pass
	found  survey
	doomed []*member // highest order first
	// staying are the objects that a Namespace or CRD must outlive, besides the doomed.
	staying []Ref
	// hold sets the note of each member that must wait for others among those left.
	hold func(left []*member)
}

// next returns the members that can be removed now, and notes why the others cannot.
func (r *removal) next() []*member {
	var left, free []*member
	for _, m := range r.doomed {
		if !m.gone {
			left = append(left, m)
		}
	}
	// A holder that waits for its content must not make that content wait in turn.
	for _, m := range left {
		if m.note = r.contentOf(m, left); m.note == "" {
			free = append(free, m)
		}
	}
	r.hold(free)
	return slices.DeleteFunc(free, func(m *member) bool {
		switch {
		case m.object.GetDeletionTimestamp() != nil:
			m.note = "it is terminating"
			if finalizers := m.object.GetFinalizers(); len(finalizers) > 0 {
				m.note += fmt.Sprintf(", with finalizers %v", finalizers)
			}
		case m.action == "" && m.note == "":
			if m.err = r.memory.memoOf(m.ref).resting(m.attempt()); m.err == nil {
				return false
			}
			m.action = Failed
		}
		return true
	})
}

func (m *member) attempt() string { return "remove" + string(m.object.GetUID()) }

func (r *removal) run(ctx context.Context) {
	for batch := r.next(); len(batch) > 0; batch = r.next() {
		for _, m := range batch {
			if r.keeps(m) {
				r.failed(m, r.protectHolders(ctx, m))
			}
		}
		each(len(batch), func(i int) {
			if m := batch[i]; m.action == "" {
				r.failed(m, r.remove(ctx, m))
			}
		})
	}
}

func (r *removal) failed(m *member, err error) {
	if err != nil {
		secrets := &redact.Values{}
		addSecrets(secrets, m.object.Object, m.SecretPaths)
		m.action, m.err = Failed, classify(m.ref, err).masked(secrets)
		m.err.Retryable = true // nothing that we could send would differ
		r.memory.memoOf(m.ref).failed(m.attempt(), m.err)
	}
}

// publish adds the members' fates to the result.
func (r *removal) publish() {
	for _, m := range r.doomed {
		result := m.result()
		if m.err != nil {
			r.result.retryIn(r.memory.memoOf(m.ref).retryAfter())
		} else if !m.gone && m.view.live && m.object.GetDeletionTimestamp() != nil {
			r.setback() // no cache is sure to tell when it has gone
		}
		r.result.Objects = append(r.result.Objects, result)
	}
}

func (m *member) result() ObjectResult {
	result := ObjectResult{Ref: m.ref, Node: m.Node, Action: m.action, Note: m.note}
	if m.err != nil {
		result.Err = m.err
	} else if m.action == "" {
		result.Action = Held
	}
	return result
}

func (r *removal) keeps(m *member) bool {
	return m.Keep || kube.Annotation(m.object, marks.HoldsKept) != "" || holds(m, r.ref)
}

// contentOf says what would be destroyed by deleting a Namespace or CRD now, if anything.
func (r *removal) contentOf(holder *member, left []*member) string {
	if !holder.ref.isHolder() || r.keeps(holder) {
		return ""
	}
	content := slices.Clone(r.staying)
	for _, m := range left {
		content = append(content, m.ref)
	}
	for s := range r.found.unseen {
		content = append(content, s.ref(""))
	}
	if content = slices.DeleteFunc(content, func(ref Ref) bool { return !holds(holder, ref) }); len(content) == 0 {
		return ""
	}
	return "it holds " + slices.MinFunc(content, Ref.compare).String()
}

func holds(holder *member, ref Ref) bool {
	if holder.ref.isNamespace() {
		return ref.Namespace == holder.ref.Name
	}
	spec := kube.Map(holder.object.Object, "spec")
	return holder.ref.isHolder() && spec["group"] == ref.Group && kube.Map(spec, "names")["kind"] == ref.Kind
}

// protectHolders marks the Namespace and the CRD of a member that is about to
// be released, since nothing else will show that they hold it.
func (r *removal) protectHolders(ctx context.Context, kept *member) error {
	for _, s := range r.found.unseenScopes() {
		if s.ref("").isHolder() {
			return r.found.unseen[s]
		}
	}
	for _, holder := range r.members(r.found, Ref.isHolder) {
		if !holds(holder, kept.ref) || kube.Annotation(holder.object, marks.HoldsKept) != "" {
			continue
		}
		if i := slices.IndexFunc(r.doomed, func(m *member) bool { return m.ref == holder.ref }); i >= 0 {
			holder = r.doomed[i]
		}
		if r.mode.DryRun {
			holder.Keep = true
		} else if err := r.patch(ctx, holder, r.applier.recordManager(), "annotations", map[string]any{marks.HoldsKept: "true"}); err != nil {
			return fmt.Errorf("protecting %s, which holds it: %w", holder.ref, err)
		}
	}
	return nil
}

func (r *removal) remove(ctx context.Context, m *member) error {
	if r.mode.DryRun {
		if m.action, m.gone = Deleted, true; r.keeps(m) {
			m.action = Released
		}
		return nil
	}
	keep, at := r.keeps(m), m.view.address(m.ref.Name)
	return r.guardedWrite(ctx, m, func() (err error) {
		var left *unstructured.Unstructured
		switch {
		case r.keeps(m) != keep:
			return errors.New("its policy has changed since it was read")
		case keep:
			m.action = Released
			_, err = r.client.PatchMetadata(ctx, at, r.applier.recordManager(), m.object, r.releasing(m))
		default:
			m.action = Deleted
			left, err = r.client.Delete(ctx, at, m.object)
		}
		if err == nil {
			if m.gone = left == nil; !m.gone {
				m.object = left
			}
			r.saw(m.view, write{m.object, m.gone})
		}
		return err
	})
}

func (r *removal) releasing(m *member) map[string]any {
	metadata := map[string]any{
		"labels":      map[string]any{marks.PartOf: nil, marks.Manager: nil},
		"annotations": map[string]any{marks.Member: nil, marks.HoldsKept: nil},
	}
	owners := m.object.GetOwnerReferences()
	if others := slices.DeleteFunc(slices.Clone(owners), func(o metav1.OwnerReference) bool { return o.UID == r.parent.GetUID() }); len(others) < len(owners) {
		metadata["ownerReferences"] = others
	}
	return metadata
}

// patch changes a member's labels or annotations.
func (p *Pass) patch(ctx context.Context, m *member, manager, collection string, entries map[string]any) error {
	return p.guardedWrite(ctx, m, func() error {
		live, err := p.client.PatchMetadata(ctx, m.view.address(m.ref.Name), manager, m.object, map[string]any{collection: entries})
		if err == nil {
			m.object = live
			p.saw(m.view, write{object: live})
		}
		return err
	})
}

// guardedWrite repeats a write whose guard failed, for as long as the object is still a member.
func (p *Pass) guardedWrite(ctx context.Context, m *member, send func() error) error {
	for try := 1; ; try++ {
		err := send()
		if !kube.IsOutdated(err) && !kube.IsObjectMissing(err) || try == guardedTries {
			return err
		}
		live, err := p.get(ctx, m.view, m.ref.Name)
		if err != nil {
			return err
		}
		if live == nil || !p.standingOf(live).proven {
			m.action, m.gone = Unchanged, true
			p.saw(m.view, write{m.object, true})
			return nil
		}
		m.object, m.tag = live, p.standingOf(live).tag
	}
}
