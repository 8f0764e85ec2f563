// Package snapshot answers the reads of many plans from a few lists. It sits in
// the transport, so a preview runs the very code that a plan does.
package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// few is how many different reads of a resource are passed on before all of it is listed.
// So a graph that reads one Secret does not fetch them all.
const few = 8

// A Snapshot is safe for concurrent use.
type Snapshot struct {
	setLabel string

	mu      sync.Mutex
	lists   map[listKey]*list
	answers map[listKey]*answer
	reads   map[listKey]int
}

// New returns an empty snapshot. Objects with setLabel are listed apart from the others, and indexed by it.
func New(setLabel string) *Snapshot {
	return &Snapshot{setLabel: setLabel, lists: map[listKey]*list{}, answers: map[listKey]*answer{}, reads: map[listKey]int{}}
}

// A listKey has the identity that asked, so that no tenant is answered from another's list.
type listKey struct{ who, path, selector string }

// Before returns a transport that asks next only for what the snapshot lacks.
func (s *Snapshot) Before(next http.RoundTripper) http.RoundTripper { return transport{s, next} }

type transport struct {
	*Snapshot
	next http.RoundTripper
}

var resourcePath = regexp.MustCompile(`^(.*?/(?:api/v1|apis/[^/]+/[^/]+))(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?$`)

// A read is a get or a list.
type read struct {
	*http.Request
	who, root, namespace, resource, name string
	selector                             labels.Selector
}

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	parts, query := resourcePath.FindStringSubmatch(request.URL.Path), request.URL.Query()
	selector, err := labels.Parse(query.Get("labelSelector"))
	if request.Method != http.MethodGet || parts == nil || err != nil || strings.Contains(parts[1], "/openapi/") || query.Has("continue") || query.Has("fieldSelector") {
		return t.next.RoundTrip(request)
	}
	r := read{request, identity(request.Header), parts[1], parts[2], parts[3], parts[4], selector}
	set, isOfSet := selector.RequiresExactMatch(t.setLabel)
	if isOfSet {
		if l := t.listFor(r, t.setLabel); l != nil {
			return l.answer(r, l.bySet[set]).response(request), nil
		}
	}
	key := listKey{r.who, request.URL.Path, selector.String()}
	if !isOfSet && t.isFrequent(r, key) {
		if l := t.listFor(r, ""); l != nil {
			return l.answer(r, l.byNamespace(r.namespace)).response(request), nil
		}
	}
	a := entry(t.Snapshot, t.answers, key)
	a.fill(func() error { return a.fetch(t.next, request) })
	if a.err != nil {
		return nil, a.err
	}
	return a.response(request), nil
}

func identity(header http.Header) string {
	var who []string
	for name, values := range header {
		if strings.HasPrefix(name, "Impersonate-") {
			who = append(who, fmt.Sprintf("%s%q", name, values))
		}
	}
	slices.Sort(who)
	return strings.Join(who, "")
}

func (s *Snapshot) isFrequent(r read, key listKey) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	resource := listKey{who: r.who, path: r.root + "/" + r.resource}
	if s.answers[key] != nil {
		return false
	}
	s.reads[resource]++
	return s.reads[resource] > few
}

// listFor returns a list that covers a read, or nil if none may be had.
func (t transport) listFor(r read, selector string) *list {
	paths := []string{r.root + "/" + r.resource}
	if r.namespace != "" {
		paths = append(paths, r.root+"/namespaces/"+r.namespace+"/"+r.resource)
	}
	if r.who != "" { // a tenant seldom has rights beyond its namespace
		paths = paths[len(paths)-1:]
	}
	for _, path := range paths {
		l := entry(t.Snapshot, t.lists, listKey{r.who, path, selector})
		l.fill(func() error { return l.fetch(t, r.Request, path, selector) })
		if l.err == nil {
			return l
		}
	}
	return nil
}

func entry[T any](s *Snapshot, in map[listKey]*T, key listKey) *T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in[key] == nil {
		in[key] = new(T)
	}
	return in[key]
}

// A lazy is filled by the first who asks.
type lazy struct {
	start sync.Once
	done  chan struct{}
	err   error
}

func (l *lazy) fill(fetch func() error) {
	isFirst := false
	l.start.Do(func() { l.done, isFirst = make(chan struct{}), true })
	if isFirst {
		defer close(l.done)
		l.err = fetch()
		return
	}
	<-l.done
}

type answer struct {
	lazy
	code int
	body []byte
}

func (a *answer) fetch(next http.RoundTripper, request *http.Request) error {
	response, err := next.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	a.code = response.StatusCode
	a.body, err = io.ReadAll(response.Body)
	return err
}

func (a *answer) response(request *http.Request) *http.Response {
	return &http.Response{StatusCode: a.code, Request: request, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(a.body))}
}
