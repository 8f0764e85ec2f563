package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/informer"
)

const (
	pageSize    = 500
	pageTimeout = 30 * time.Second
)

// parents reads an engine's parents from the server.
type parents struct {
	client     dynamic.Interface
	mapper     *informer.Registry
	kind       schema.GroupVersionKind
	shard      string
	namespaces []string
}

func newParents(cfg *rest.Config, kind schema.GroupVersionKind, shard string, namespaces []string) (p *parents, err error) {
	if kind.Kind == "" || kind.Version == "" {
		return nil, errors.New("rollout: the parents' kind needs a version and a name")
	}
	if _, err := labels.Parse(shard); err != nil {
		return nil, fmt.Errorf("Options.Shard: %w", err)
	}
	p = &parents{kind: kind, shard: shard, namespaces: namespaces}
	if p.mapper, err = informer.New(cfg, informer.Options{}); err != nil {
		return nil, err
	}
	p.client, err = dynamic.NewForConfig(cfg)
	return p, err
}

func (p *parents) each(ctx context.Context, visit func(*unstructured.Unstructured)) error {
	return p.list(ctx, p.namespaces, "", visit)
}

// has reports whether a parent exists, and is in the shard.
func (p *parents) has(ctx context.Context, name types.NamespacedName) (found bool, err error) {
	err = p.list(ctx, []string{name.Namespace}, fields.OneTermEqualSelector("metadata.name", name.Name).String(), func(*unstructured.Unstructured) { found = true })
	return found, err
}

func (p *parents) list(ctx context.Context, namespaces []string, fieldSelector string, visit func(*unstructured.Unstructured)) error {
	mapping, err := p.mapper.Lookup(ctx, p.kind)
	if err != nil {
		return err
	}
	if len(namespaces) == 0 || mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		opts := metav1.ListOptions{LabelSelector: p.shard, FieldSelector: fieldSelector, Limit: pageSize}
		for more := true; more; more = opts.Continue != "" {
			ctx, cancel := context.WithTimeout(ctx, pageTimeout)
			page, err := p.client.Resource(mapping.Resource).Namespace(namespace).List(ctx, opts)
			cancel()
			if err != nil {
				return fmt.Errorf("listing %s: %w", mapping.Resource.GroupResource(), err)
			}
			for i := range page.Items {
				visit(&page.Items[i])
			}
			opts.Continue = page.GetContinue()
		}
	}
	return nil
}
