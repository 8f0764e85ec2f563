// Package kube is the small API client behind applyset and the engine.
//
// Unlike client-go's dynamic client, it gives each request a deadline, never
// sleeps on Retry-After, and tells whether a delete has finished.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

// DefaultTimeout outlasts an admission webhook's default of 10 s, so that the
// error is the server's and names the webhook.
const DefaultTimeout = 15 * time.Second

// Client is safe for concurrent use.
type Client struct {
	rest    *rest.RESTClient
	timeout time.Duration
}

// New returns a client with no rate limit of its own, unless cfg sets one.
func New(cfg *rest.Config, timeout time.Duration) (*Client, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.ContentType, cfg.AcceptContentTypes = "application/json", "application/json"
	cfg.QPS = cmp.Or(cfg.QPS, -1)
	if cfg.WarningHandler == nil && cfg.WarningHandlerWithContext == nil {
		cfg.WarningHandler = rest.NoWarnings{} // the default logs them, and they can quote a Secret
	}
	client, err := rest.UnversionedRESTClientFor(cfg)
	return &Client{rest: client, timeout: cmp.Or(timeout, DefaultTimeout)}, err
}

// Address locates an object, or a collection if Name is empty.
type Address struct {
	Mapping                      *meta.RESTMapping
	Namespace, Name, Subresource string
}

// Namespaced reports whether a kind's objects live in namespaces.
func Namespaced(m *meta.RESTMapping) bool { return m.Scope.Name() == meta.RESTScopeNameNamespace }

// Get reads an object.
func (c *Client) Get(ctx context.Context, at Address) (*unstructured.Unstructured, error) {
	return c.do(ctx, at.on(c.rest.Get()))
}

// List reads the objects that match a label selector.
func (c *Client) List(ctx context.Context, at Address, selector string) ([]*unstructured.Unstructured, error) {
	list, err := c.do(ctx, at.on(c.rest.Get()).Param("labelSelector", selector))
	if err != nil {
		return nil, err
	}
	items, _ := list.Object["items"].([]any)
	objects := make([]*unstructured.Unstructured, len(items))
	for i, item := range items {
		content, _ := item.(map[string]any)
		objects[i] = &unstructured.Unstructured{Object: content}
		objects[i].SetGroupVersionKind(at.Mapping.GroupVersionKind) // built-in lists leave it out
	}
	return objects, nil
}

// Create posts an object.
func (c *Client) Create(ctx context.Context, at Address, manager string, object map[string]any, dryRun bool) (*unstructured.Unstructured, error) {
	at.Name = ""
	request := at.on(c.rest.Post()).Param("fieldManager", manager).Param("fieldValidation", "Strict")
	if dryRun {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return c.send(ctx, request.SetHeader("Content-Type", "application/json"), object)
}

// Apply is a forced server-side apply.
func (c *Client) Apply(ctx context.Context, at Address, manager string, object map[string]any) (*unstructured.Unstructured, error) {
	return c.send(ctx, at.on(c.rest.Patch(types.ApplyPatchType)).Param("fieldManager", manager).Param("force", "true"), object)
}

// Patch sends a merge patch to an object that has not changed since it was read.
// Validation is what to do with a field that the kind lacks, such as metav1.FieldValidationStrict.
func (c *Client) Patch(ctx context.Context, at Address, manager, validation string, read *unstructured.Unstructured, patch map[string]any) (*unstructured.Unstructured, error) {
	patch, metadata := WithMetadata(patch)
	metadata["resourceVersion"] = read.GetResourceVersion()
	return c.send(ctx, at.on(c.rest.Patch(types.MergePatchType)).Param("fieldManager", manager).Param("fieldValidation", validation), patch)
}

// PatchMetadata is Patch for fields of the metadata.
func (c *Client) PatchMetadata(ctx context.Context, at Address, manager string, read *unstructured.Unstructured, metadata map[string]any) (*unstructured.Unstructured, error) {
	return c.Patch(ctx, at, manager, metav1.FieldValidationIgnore, read, map[string]any{"metadata": metadata})
}

// PatchJSON sends a JSON patch.
func (c *Client) PatchJSON(ctx context.Context, at Address, manager string, patch []byte) (*unstructured.Unstructured, error) {
	return c.do(ctx, at.on(c.rest.Patch(types.JSONPatchType)).Param("fieldManager", manager).Body(patch))
}

// Delete deletes an object that has not changed since it was read. It returns
// the object if that is still terminating, and nil if it is gone.
func (c *Client) Delete(ctx context.Context, at Address, read *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	left, err := c.send(ctx, at.on(c.rest.Delete()).SetHeader("Content-Type", "application/json"), map[string]any{
		"apiVersion": "v1", "kind": "DeleteOptions",
		"propagationPolicy": metav1.DeletePropagationBackground, // a Job would orphan its Pods
		"preconditions":     map[string]any{"uid": read.GetUID(), "resourceVersion": read.GetResourceVersion()},
	})
	if err != nil || left.GetDeletionTimestamp() == nil {
		return nil, err
	}
	if grace := left.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(left.GetFinalizers()) == 0 {
		return nil, nil
	}
	return left, nil
}

func (at Address) on(request *rest.Request) *rest.Request {
	resource := at.Mapping.Resource
	if resource.Group == "" {
		request.AbsPath("api", resource.Version)
	} else {
		request.AbsPath("apis", resource.Group, resource.Version)
	}
	if at.Namespace != "" && Namespaced(at.Mapping) {
		request.Namespace(at.Namespace)
	}
	request.Resource(resource.Resource)
	if at.Name != "" {
		request.Name(at.Name)
	}
	if at.Subresource != "" {
		request.SubResource(at.Subresource)
	}
	return request
}

func (c *Client) send(ctx context.Context, request *rest.Request, body map[string]any) (*unstructured.Unstructured, error) {
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	return c.do(ctx, request.Body(data))
}

func (c *Client) do(ctx context.Context, request *rest.Request) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	// At high verbosity client-go logs bodies, Secrets among them.
	result := request.MaxRetries(0).Do(logr.NewContext(ctx, logr.Discard()))
	if err := result.Error(); err != nil {
		return nil, err
	}
	data, _ := result.Raw() // its error was result.Error
	object := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(data, &object.Object); err != nil {
		return nil, err
	}
	return object, nil
}
