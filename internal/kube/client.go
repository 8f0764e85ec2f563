// Package kube is how the library talks to the API server.
package kube

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/flowcontrol"

	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/rawjson"
)

const (
	// ReadTimeout is the default deadline of a read.
	ReadTimeout = 15 * time.Second
	// writeTimeout outlasts the server's own limit of 34 s, so that slow
	// webhooks get their time, and an error is the server's and names them.
	writeTimeout = 40 * time.Second

	pageSize = 500
)

// Client is the dynamic client with a deadline on each request. It is safe for concurrent use.
// The objects that it returns share their sets of managed fields, which must not be changed.
type Client struct {
	// REST is for the paths that are no resource.
	REST rest.Interface

	dynamic     dynamic.Interface
	limiter     flowcontrol.RateLimiter // nil for no limit
	read, write time.Duration
	onSend      func() (done func() bool)
	onWarning   func(text string)
	tenant      *tenant
	snapshot    *snapshot // nil if reads go to the server
}

// New returns a client. A timeout of zero stands for the defaults.
func New(cfg *rest.Config, timeout time.Duration) (*Client, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.WarningHandlerWithContext = warnings{cfg.WarningHandler, cfg.WarningHandlerWithContext}
	client, err := NewREST(cfg)
	timeout = cmp.Or(timeout, cfg.Timeout)
	return &Client{
		REST: client, dynamic: dynamic.New(client), limiter: Limiter(cfg),
		read: cmp.Or(timeout, ReadTimeout), write: cmp.Or(timeout, writeTimeout),
	}, err
}

// OnSend returns a client that calls f once the rate limit lets a request go, and done when that has ended.
func (c Client) OnSend(f func() (done func() bool)) *Client {
	c.onSend = f
	return &c
}

// OnWarning returns a client that gives f the server's warnings, which can quote a Secret.
func (c Client) OnWarning(f func(text string)) *Client {
	c.onWarning = f
	return &c
}

// Address locates an object, or a collection if Name is empty.
type Address struct {
	Mapping                      *meta.RESTMapping
	Namespace, Name, Subresource string
}

// Namespaced reports whether a kind's objects live in namespaces.
func Namespaced(m *meta.RESTMapping) bool { return m.Scope.Name() == meta.RESTScopeNameNamespace }

func (at Address) namespace() string {
	if Namespaced(at.Mapping) {
		return at.Namespace
	}
	return ""
}

func (c *Client) in(at Address) dynamic.ResourceInterface {
	return c.dynamic.Resource(at.Mapping.Resource).Namespace(at.namespace())
}

// Get reads an object.
func (c *Client) Get(ctx context.Context, at Address) (*unstructured.Unstructured, error) {
	if c.snapshot != nil {
		return c.snapshot.get(ctx, c.withoutSnapshot(), at)
	}
	return send(ctx, c, c.read, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.in(at).Get(ctx, at.Name, metav1.GetOptions{})
	})
}

// Each yields the objects that match a label selector, a page at a time, and then perhaps an error.
func (c *Client) Each(ctx context.Context, at Address, selector string) iter.Seq2[*unstructured.Unstructured, error] {
	return func(yield func(*unstructured.Unstructured, error) bool) {
		opts := metav1.ListOptions{LabelSelector: selector, Limit: pageSize}
		for more := true; more; more = opts.Continue != "" {
			page, err := send(ctx, c, c.read, func(ctx context.Context) (*unstructured.UnstructuredList, error) { return c.in(at).List(ctx, opts) })
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range page.Items {
				if !yield(&page.Items[i], nil) {
					return
				}
			}
			opts.Continue = page.GetContinue()
		}
	}
}

// List reads all the objects that match a label selector.
func (c *Client) List(ctx context.Context, at Address, selector string) (objects []*unstructured.Unstructured, err error) {
	if c.snapshot != nil {
		return c.snapshot.list(ctx, c.withoutSnapshot(), at, selector)
	}
	for item, err := range c.Each(ctx, at, selector) {
		if err != nil {
			return nil, err
		}
		objects = append(objects, item)
	}
	return objects, nil
}

// Create posts an object.
func (c *Client) Create(ctx context.Context, at Address, manager string, body map[string]any, dryRun bool) (*unstructured.Unstructured, error) {
	opts := metav1.CreateOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationStrict}
	if dryRun {
		opts.DryRun = []string{metav1.DryRunAll}
	}
	return send(ctx, c, c.write, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.in(at).Create(ctx, &unstructured.Unstructured{Object: body}, opts)
	})
}

// Apply is a forced server-side apply.
func (c *Client) Apply(ctx context.Context, at Address, manager string, body map[string]any) (*unstructured.Unstructured, error) {
	return c.patch(ctx, at, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager, Force: new(true)})
}

// Share is a server-side apply that takes no field from another manager.
func (c *Client) Share(ctx context.Context, at Address, manager string, body map[string]any) (*unstructured.Unstructured, error) {
	return c.patch(ctx, at, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: manager})
}

// Patch sends a merge patch to an object that has not changed since it was read.
func (c *Client) Patch(ctx context.Context, at Address, read *unstructured.Unstructured, patch map[string]any, opts metav1.PatchOptions) (*unstructured.Unstructured, error) {
	patch, metadata := object.WithMetadata(patch)
	metadata["resourceVersion"] = read.GetResourceVersion()
	return c.patch(ctx, at, types.MergePatchType, patch, opts)
}

// Lenient is the options of a patch that does not mind an unknown field elsewhere in the object.
func Lenient(manager string) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: manager, FieldValidation: metav1.FieldValidationIgnore}
}

func (c *Client) patch(ctx context.Context, at Address, how types.PatchType, body map[string]any, opts metav1.PatchOptions) (*unstructured.Unstructured, error) {
	data, err := rawjson.Marshal(body)
	if err != nil {
		return nil, err
	}
	var subresources []string
	if at.Subresource != "" {
		subresources = []string{at.Subresource}
	}
	return send(ctx, c, c.write, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return c.in(at).Patch(ctx, at.Name, how, data, opts, subresources...)
	})
}

// Delete deletes an object that has not changed since it was read. It returns
// the object if that is still terminating, and nil if it is gone. The dynamic
// client drops that answer, so this request is made by hand.
func (c *Client) Delete(ctx context.Context, at Address, read *unstructured.Unstructured, how metav1.DeletionPropagation) (*unstructured.Unstructured, error) {
	opts := &metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		PropagationPolicy: new(cmp.Or(how, metav1.DeletePropagationBackground)), // a Job's own default would orphan its Pods
		Preconditions:     &metav1.Preconditions{UID: new(read.GetUID()), ResourceVersion: new(read.GetResourceVersion())},
	}
	left, err := send(ctx, c, c.write, func(ctx context.Context) (*unstructured.Unstructured, error) {
		answer := &unstructured.Unstructured{}
		return answer, c.REST.Delete().AbsPath(Path(at.Mapping.Resource.GroupVersion())).NamespaceIfScoped(at.namespace(), at.namespace() != "").
			Resource(at.Mapping.Resource.Resource).Name(at.Name).Body(opts).Do(ctx).Into(answer)
	})
	if err != nil || !object.Terminating(left) {
		return nil, err
	}
	if grace := left.GetDeletionGracePeriodSeconds(); grace != nil && *grace == 0 && len(left.GetFinalizers()) == 0 {
		return nil, nil
	}
	return left, nil
}

// send starts a request's deadline only once the rate limit has let it go.
func send[T any](ctx context.Context, c *Client, timeout time.Duration, request func(context.Context) (*T, error)) (*T, error) {
	if c.tenant != nil && c.tenant.unknown != nil {
		return nil, c.tenant.unknown
	}
	ctx = context.WithValue(ctx, impersonating{}, c.tenant)
	if c.limiter != nil {
		if err := c.limiter.Wait(ctx); err != nil {
			return nil, err
		}
	}
	if c.onSend != nil {
		defer c.onSend()()
	}
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, warnings{}, c.onWarning), timeout)
	defer cancel()
	return request(logr.NewContext(ctx, logr.Discard())) // at high verbosity client-go logs bodies, Secrets among them
}

// warnings hands the server's warnings to the client that sent the request, and to the
// config's own handler if it has one. client-go's default would log them unmasked.
type warnings struct {
	plain       rest.WarningHandler
	withContext rest.WarningHandlerWithContext
}

func (w warnings) HandleWarningHeaderWithContext(ctx context.Context, code int, agent, text string) {
	if listen, _ := ctx.Value(warnings{}).(func(string)); listen != nil && code == 299 && text != "" {
		listen(text)
	}
	if w.withContext != nil {
		w.withContext.HandleWarningHeaderWithContext(ctx, code, agent, text)
	} else if w.plain != nil {
		w.plain.HandleWarningHeader(code, agent, text)
	}
}
