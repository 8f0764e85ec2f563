package schemas

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/internal/kube"
)

const (
	freshFor    = time.Second
	loadTimeout = 30 * time.Second
)

// FromCluster asks a cluster's discovery and OpenAPI v3 endpoints, which need no
// RBAC grant, one group version at a time and only when Kind is called.
//
// An answer is reused for a second. After that, Kind sends two small requests to
// see whether the group version has changed, and downloads its schemas again
// only if so; an unchanged kind is the same *Kind. If those requests fail, a kind
// that was known is returned as it was. To send no request at all, keep the *Kind.
func FromCluster(config *rest.Config) (Source, error) {
	client, err := kube.NewREST(config) // with no rate limit, as freshFor is one
	if err != nil {
		return nil, fmt.Errorf("cluster schemas: %w", err)
	}
	return &clusterSource{client: client, groups: map[schema.GroupVersion]*servedGroup{}}, nil
}

type clusterSource struct {
	client rest.Interface
	loads  singleflight.Group

	mu     sync.Mutex
	groups map[schema.GroupVersion]*servedGroup
}

// servedGroup is an immutable view of one group version.
type servedGroup struct {
	checked  time.Time
	err      error  // of the last check
	document string // the URL of its OpenAPI document, which holds a hash of the content
	schemas  map[string]*Schema
	kinds    map[string]*Kind
}

func (c *clusterSource) Kind(ctx context.Context, gvk schema.GroupVersionKind) (*Kind, error) {
	gv := gvk.GroupVersion()
	if gv.Version == "" || len(rest.IsValidPathSegmentName(gv.Group))+len(rest.IsValidPathSegmentName(gv.Version)) > 0 {
		return nil, notFound(gvk)
	}
	group := c.cached(gv)
	err := group.err
	if time.Since(group.checked) >= freshFor {
		// The load is shared, so no one caller's context may cancel it.
		done := c.loads.DoChan(gv.String(), func() (any, error) { return c.refresh(context.WithoutCancel(ctx), gv), nil })
		select {
		case <-done:
			group = c.cached(gv)
			err = group.err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if kind := group.kinds[gvk.Kind]; kind != nil {
		return kind, nil
	}
	if err != nil {
		return nil, fmt.Errorf("schemas of %s: %w", gv, err)
	}
	return nil, notFound(gvk)
}

func (c *clusterSource) cached(gv schema.GroupVersion) servedGroup {
	c.mu.Lock()
	defer c.mu.Unlock()
	if group := c.groups[gv]; group != nil {
		return *group
	}
	return servedGroup{}
}

func (c *clusterSource) refresh(ctx context.Context, gv schema.GroupVersion) *servedGroup {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	old := c.cached(gv)
	group, err := c.load(ctx, gv, old)
	if err != nil {
		group = old
	}
	group.checked, group.err = time.Now(), err
	c.mu.Lock()
	defer c.mu.Unlock()
	c.groups[gv] = &group
	return &group
}

func (c *clusterSource) load(ctx context.Context, gv schema.GroupVersion, old servedGroup) (servedGroup, error) {
	root := strings.TrimPrefix(kube.Path(gv), "/")
	var resources metav1.APIResourceList
	if err := c.get(ctx, root, "", &resources); err != nil || len(resources.APIResources) == 0 {
		return servedGroup{}, err
	}
	var index struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	if err := c.get(ctx, "openapi/v3", "", &index); err != nil {
		return servedGroup{}, err
	}
	group := servedGroup{document: index.Paths[root].ServerRelativeURL, schemas: old.schemas, kinds: map[string]*Kind{}}
	if group.document != old.document && group.document != "" {
		var document struct {
			Components struct{ Schemas map[string]*openAPISchema }
		}
		_, query, _ := strings.Cut(group.document, "?")
		values, _ := url.ParseQuery(query) // without the hash, the server sends the latest
		if err := c.get(ctx, path.Join("openapi/v3", root), values.Get("hash"), &document); err != nil {
			return servedGroup{}, err
		}
		group.schemas = schemasOf(gv, document.Components.Schemas)
	}
	for _, resource := range resources.APIResources {
		if strings.Contains(resource.Name, "/") {
			continue
		}
		kind := &Kind{GroupVersionKind: gv.WithKind(resource.Kind), Resource: resource.Name, Scope: scopeOf(resource.Namespaced), Schema: group.schemas[resource.Kind]}
		kind.StatusSubresource = slices.ContainsFunc(resources.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/status" })
		if known := old.kinds[resource.Kind]; known != nil && *known == *kind {
			kind = known
		}
		group.kinds[resource.Kind] = kind
	}
	return group, nil
}

// get leaves into as it is if the server has nothing at that path.
func (c *clusterSource) get(ctx context.Context, path, hash string, into any) error {
	request := c.client.Get().AbsPath(path).MaxRetries(2)
	if hash != "" {
		request.Param("hash", hash)
	}
	result := request.Do(ctx)
	if err := result.Error(); apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	data, _ := result.Raw()
	return json.Unmarshal(data, into)
}

func schemasOf(gv schema.GroupVersion, definitions map[string]*openAPISchema) map[string]*Schema {
	found := map[string]*Schema{}
	c, goTypes := converter{definitions: definitions}, overlay{}
	for name, definition := range definitions {
		if definition == nil {
			continue
		}
		for _, gvk := range definition.Kinds {
			if gvk.GroupVersion() != gv {
				continue
			}
			if kind := builtins().find(gvk); kind != nil {
				found[gvk.Kind] = goTypes.apply(c.definition(name), kind.Schema)
			} else {
				found[gvk.Kind] = asResource(c.definition(name))
			}
		}
	}
	return found
}
