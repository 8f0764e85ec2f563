// Package server is a Kubernetes API server in memory, reached as an
// http.RoundTripper. It opens no socket and starts no goroutine.
package server

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/bulkhead/bulkhead/clustertest/internal/kind"
	"github.com/bulkhead/bulkhead/clustertest/internal/wire"
)

const (
	maxBody   = 3 << 20
	maxStored = 3 << 19 // etcd's default
)

// Server is safe for concurrent use.
type Server struct {
	mu       sync.Mutex
	revision int64
	kinds    map[schema.GroupVersionResource]*kind.Kind
	sorted   []*kind.Kind // nil when kinds has changed
	tables   map[schema.GroupResource]*table
	memo     *Memo // may be nil
	identity identity
	collects bool // garbage
	deleted  map[types.UID]bool
}

// New returns a server that holds the namespaces that every cluster has. Two with
// the same salt choose the same uids, names, addresses and resource versions.
func New(salt uint16) *Server {
	s := &Server{
		revision: 1 + int64(salt), identity: identity{salt: salt, drawn: map[string]int{}}, deleted: map[types.UID]bool{},
		kinds: map[schema.GroupVersionResource]*kind.Kind{}, tables: map[schema.GroupResource]*table{},
	}
	for _, k := range kind.Builtin() {
		s.serve(k)
	}
	k := s.kinds[kind.Namespaces().WithVersion("v1")]
	for _, name := range []string{"default", "kube-node-lease", "kube-public", "kube-system"} {
		ns := k.New()
		ns.SetName(name)
		k.Default(ns)
		s.initialize(k, ns)
		s.commit(k.GroupResource(), nil, ns)
	}
	return s
}

func (s *Server) serve(k *kind.Kind) {
	s.kinds[k.GroupResource().WithVersion(k.Version)] = k
	if s.tables[k.GroupResource()] == nil {
		s.tables[k.GroupResource()] = newTable(s.revision)
	}
}

// Config leads to the server, with no rate limit.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: "http://clustertest.invalid", Transport: s, QPS: -1}
}

// Objects returns what is stored, which must not be changed, and its revision.
func (s *Server) Objects() (map[schema.GroupResource][]*object, int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	objects := map[schema.GroupResource][]*object{}
	for resource, t := range s.tables {
		if len(t.objects) > 0 {
			objects[resource] = slices.Collect(maps.Values(t.objects))
		}
	}
	return objects, s.revision
}

// RoundTrip answers one request.
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	call, err := wire.Parse(req, "")
	if err = errors.Join(err, req.Context().Err()); err != nil {
		return nil, err
	}
	code, answer, err := s.handle(call)
	if errors.Is(err, errNoSuchPath) {
		return wire.Stream(req, http.StatusNotFound, "text/plain; charset=utf-8", io.NopCloser(strings.NewReader(err.Error()+"\n"))), nil
	} else if err != nil {
		return wire.Refuse(req, err), nil
	}
	if stream, ok := answer.(io.ReadCloser); ok {
		return wire.Stream(req, code, runtime.ContentTypeJSON, stream), nil
	}
	return wire.Reply(req, code, answer), nil
}

var errNoSuchPath = errors.New("404 page not found")

// request is a call for a kind that is served.
type request struct {
	*wire.Call
	kind         *kind.Kind
	table        *table
	key          key
	metadataOnly bool
}

func (s *Server) handle(call *wire.Call) (code int, answer any, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !call.IsResourceRequest {
		answer, err = s.describe(call)
		return http.StatusOK, answer, err
	}
	r, err := s.route(call)
	if err != nil {
		return 0, nil, err
	}
	switch r.Verb {
	case "get":
		answer, err = r.get()
	case "list":
		answer, err = s.list(r)
	case "watch":
		answer, err = s.watch(r)
	case "delete":
		answer, err = s.delete(r)
	case "deletecollection":
		answer, err = s.deleteCollection(r)
	case "create", "update", "patch":
		return s.write(r)
	default:
		err = apierrors.NewMethodNotSupported(r.GroupResource(), r.HTTP.Method)
	}
	return http.StatusOK, answer, err
}

func (s *Server) route(call *wire.Call) (*request, error) {
	r := &request{
		Call: call, key: key{call.ObjectNamespace(), call.Name},
		kind: s.kinds[call.GroupResource().WithVersion(call.APIVersion)], table: s.tables[call.GroupResource()],
	}
	accept := call.HTTP.Header.Get("Accept")
	r.metadataOnly = strings.Contains(accept, "as=PartialObjectMetadata")
	reads := r.Verb == "get" || r.Verb == "list" || r.Verb == "watch"
	switch {
	case r.kind == nil && (r.APIGroup == "authorization.k8s.io" || r.APIGroup == "authentication.k8s.io" || r.APIGroup == "apiregistration.k8s.io"):
		return nil, wire.Unsupported("the API group %s", r.APIGroup)
	case r.kind == nil, !r.kind.Namespaced && r.key.Namespace != "":
		return nil, errNoSuchPath
	case r.kind.Namespaced && r.key.Namespace == "" && r.Verb != "list" && r.Verb != "watch":
		return nil, errNoSuchPath
	case r.kind.NeedsWebhook:
		return nil, wire.Unsupported("conversion webhooks: use the storage version of %s", r.GroupResource())
	case r.Subresource == "status" && !r.kind.HasStatus:
		return nil, r.notFound()
	case r.Subresource != "" && r.Subresource != "status":
		return nil, wire.Unsupported("the %s subresource", r.Subresource)
	case r.Verb == "create" && r.Name != "", r.Verb == "delete" && r.Subresource != "",
		(r.Verb == "update" || r.Verb == "patch") && r.Name == "":
		return nil, apierrors.NewMethodNotSupported(r.GroupResource(), r.Verb)
	case reads && strings.Contains(accept, "as=Table"):
		return nil, wire.Unsupported("tables")
	case len(r.Body) > maxBody:
		return nil, apierrors.NewRequestEntityTooLargeError("limit is " + version(maxBody))
	}
	return r, nil
}

func (r *request) notFound() error { return apierrors.NewNotFound(r.GroupResource(), r.Name) }

func (r *request) options(into runtime.Object) error {
	return badRequest(metascheme.ParameterCodec.DecodeParameters(r.HTTP.URL.Query(), metav1.SchemeGroupVersion, into))
}

// badRequest makes a 400 of an error that has no status yet.
func badRequest(err error) error {
	if _, ok := errors.AsType[*apierrors.StatusError](err); ok || err == nil {
		return err
	}
	return apierrors.NewBadRequest(err.Error())
}

func (r *request) get() (any, error) {
	obj := r.table.objects[r.key]
	if obj == nil {
		return nil, r.notFound()
	}
	return r.present(obj), nil
}

// present returns a stored object in the form that was asked for. Only its top level may be changed.
func (r *request) present(obj *object) map[string]any {
	if r.metadataOnly {
		return map[string]any{"apiVersion": "meta.k8s.io/v1", "kind": "PartialObjectMetadata", "metadata": obj.Object["metadata"]}
	}
	if r.kind.Custom {
		return r.kind.Read(obj).Object
	}
	return maps.Clone(obj.Object)
}

// commit stores a change, and does at once what the server's own controllers would do about it.
func (s *Server) commit(resource schema.GroupResource, before, after *object) {
	s.revision++
	if after != nil {
		after.SetResourceVersion(version(s.revision))
	} else {
		s.deleted[before.GetUID()] = true
	}
	s.tables[resource].record(change{s.revision, before, after})
	if resource == kind.Definitions() {
		s.define(before, after)
	}
}
