package applyset

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead/bulkhead/diff"
	"github.com/bulkhead/bulkhead/internal/fieldpath"
	"github.com/bulkhead/bulkhead/internal/kube"
	"github.com/bulkhead/bulkhead/internal/redact"
)

// A job is one wanted object on its way through a pass.
type job struct {
	node   *node
	policy Policy
	ref    Ref
	view   *view // set once ref is certain
	payload

	claimed bool
	memo    *memo

	live      *unstructured.Unstructured
	confirmed bool // live is the server's word, not the cache's
	ours      bool

	action    Action
	repairing bool // the write only undoes drift
	diff      diff.Result
	note      string
	err       *Error
}

// prepare works out which object a child is, what to send, and what is there now.
func (p *Pass) prepare(ctx context.Context, j *job, child Child) error {
	object, err := kube.Unstructured(child.Object, p.opts.Scheme)
	if err != nil {
		return invalid(Ref{Kind: "child"}, err)
	}
	j.ref = RefOf(object)
	if err := kube.CheckName(j.ref.Namespace, j.ref.Name); err != nil {
		return invalid(j.ref, err)
	}
	mapping, err := p.opts.Mapper.Lookup(ctx, object.GroupVersionKind())
	if err != nil {
		failure := classify(j.ref, err)
		failure.Retryable = !p.cacheAwaits(ctx, object.GroupVersionKind())
		return failure
	}
	switch {
	case !kube.Namespaced(mapping):
		j.ref.Namespace = ""
	case j.ref.Namespace == "" && p.ref.Namespace == "":
		return invalid(j.ref, errors.New("metadata.namespace is required, since the parent has none"))
	case j.ref.Namespace == "":
		j.ref.Namespace = p.ref.Namespace
	}
	if j.ref == p.ref {
		return invalid(j.ref, errors.New("a parent cannot be its own child"))
	}
	if p.opts.Confine != nil {
		if err := p.opts.Confine(p.ref, j.ref); err != nil {
			return &Error{Ref: j.ref, Reason: Denied, Err: err}
		}
	}
	j.view = p.viewOf(ctx, mapping, j.ref.Namespace)
	if j.live, j.confirmed, err = p.find(ctx, j.view, j.ref.Name); err != nil {
		return err
	}
	_, untyped := child.Object.(*unstructured.Unstructured)
	if err := p.buildPayload(j, object.Object, !untyped, child.SecretPaths); err != nil {
		return invalid(j.ref, err)
	}
	return nil
}

// A contest is a node's wish for an object that another may still want.
type contest struct {
	job    *job
	holder *node
}

// claim gives each object to one node. The node that had it keeps it, whichever
// of the two runs first, or they would overwrite each other in turn.
func (p *Pass) claim(j *job) {
	if j.view == nil {
		return
	}
	memo := p.memory.memoOf(j.ref)
	p.mu.Lock()
	defer p.mu.Unlock()
	if first := p.claims[j.ref]; first != nil {
		j.fail(duplicate(j, first.node))
		return
	}
	if memo.node == "" && j.live != nil {
		memo.node = readTag(j.live).Node
	}
	if holder := p.byID[memo.node]; holder != nil && holder != j.node && !holder.rendered && !p.mode.DryRun && !p.follows(holder, j.node) {
		p.contested = append(p.contested, contest{j, holder})
		j.fail(duplicate(j, holder))
		return
	}
	p.claims[j.ref], j.claimed, j.memo, memo.node = j, true, memo, j.node.ID
}

func (p *Pass) follows(later, earlier *node) bool {
	reached := map[string]bool{}
	p.edges().visit(later.ID, reached, func(string) {})
	return reached[earlier.ID]
}

// settleContests hands over the objects that their holders turned out not to want.
func (p *Pass) settleContests() {
	for _, c := range p.contested {
		if p.claims[c.job.ref] == nil {
			p.claims[c.job.ref] = c.job
			if c.holder.rendered {
				p.memory.memoOf(c.job.ref).node, p.result.Rerun = c.job.node.ID, true
			}
		}
	}
}

func duplicate(j *job, other *node) error {
	if other == j.node {
		return invalid(j.ref, errors.New("it is wanted twice"))
	}
	return invalid(j.ref, fmt.Errorf("node %s makes it too", other.ID))
}

func (j *job) fail(err error) {
	if err == nil {
		return
	}
	j.err, j.action = classify(j.ref, err).masked(j.secrets()), Failed
	if j.err.Ref.Name == "" && j.ref.Name != "" {
		j.err.Ref = j.ref
	}
}

func (j *job) secrets() *redact.Values {
	values := &redact.Values{}
	addSecrets(values, j.body, j.secretPaths)
	if j.live != nil {
		addSecrets(values, j.live.Object, readTag(j.live).SecretPaths)
	}
	return values
}

func addSecrets(values *redact.Values, object map[string]any, paths []string) {
	values.AddSecret(object)
	for _, text := range paths {
		if path, err := fieldpath.Parse(text); err == nil {
			values.Add(path.Values(object))
		}
	}
}

func (j *job) result() ObjectResult {
	result := ObjectResult{Ref: j.ref, Node: j.node.ID, Action: j.action, Diff: j.diff, Note: j.note}
	if j.err != nil {
		result.Err = j.err
	}
	return result
}

// observed returns the object as it is now or, in a dry run, as it would be.
func (j *job) observed(dryRun bool) *unstructured.Unstructured {
	switch {
	case dryRun && j.action == Created:
		return &unstructured.Unstructured{Object: j.body}
	case dryRun && j.action.IsWrite() && !j.policy.CreateOnly:
		return &unstructured.Unstructured{Object: merged(j.live.Object, j.steady)}
	case j.ours:
		return j.live
	}
	return nil
}

func merged(base, over map[string]any) map[string]any {
	out := maps.Clone(base)
	for key, value := range over {
		below, wasMap := base[key].(map[string]any)
		if above, isMap := value.(map[string]any); isMap && wasMap && below != nil {
			value = merged(below, above)
		}
		out[key] = value
	}
	return out
}
