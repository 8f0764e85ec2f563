package snapshot

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const pageTimeout = 30 * time.Second

// A list keeps its objects as text, which is a tenth of their size.
type list struct {
	lazy
	metav1.TypeMeta
	all       []*item
	bySet     map[string][]*item
	namespace map[string][]*item
	byName    map[[2]string]*item
}

type item struct {
	namespace string
	labels    labels.Set
	text      json.RawMessage
}

type page struct {
	metav1.TypeMeta
	Metadata metav1.ListMeta   `json:"metadata"`
	Items    []json.RawMessage `json:"items"`
}

// fetch outlasts the read that started it, as all others need the list too.
func (l *list) fetch(t transport, like *http.Request, path, selector string) error {
	l.bySet, l.namespace, l.byName = map[string][]*item{}, map[string][]*item{}, map[[2]string]*item{}
	query := url.Values{"limit": {"500"}, "labelSelector": {selector}}
	for more := true; more; more = query.Get("continue") != "" {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(like.Context()), pageTimeout)
		request, a, p := like.Clone(ctx), &answer{}, page{}
		request.URL.Path, request.URL.RawPath, request.URL.RawQuery = path, "", query.Encode()
		err := a.fetch(t.next, request)
		cancel()
		if err != nil || a.code != http.StatusOK {
			return fmt.Errorf("status %d: %w", a.code, err)
		}
		if err := json.Unmarshal(a.body, &p); err != nil {
			return err
		}
		l.TypeMeta = p.TypeMeta
		for _, text := range p.Items {
			if err := l.add(text, t.setLabel); err != nil {
				return err
			}
		}
		query.Set("continue", p.Metadata.Continue)
	}
	return nil
}

func (l *list) add(text json.RawMessage, setLabel string) error {
	var object struct {
		Kind     string
		Metadata struct {
			Name, Namespace string
			Labels          labels.Set
		}
	}
	if err := json.Unmarshal(text, &object); err != nil {
		return err
	}
	if object.Kind == "" { // as in a list of a built-in kind
		text = append(fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,`, l.APIVersion, strings.TrimSuffix(l.Kind, "List")), text[1:]...)
	}
	m := object.Metadata
	it := &item{m.Namespace, m.Labels, text}
	l.all, l.byName[[2]string{m.Namespace, m.Name}] = append(l.all, it), it
	l.namespace[m.Namespace], l.bySet[m.Labels[setLabel]] = append(l.namespace[m.Namespace], it), append(l.bySet[m.Labels[setLabel]], it)
	return nil
}

func (l *list) byNamespace(namespace string) []*item {
	if namespace == "" {
		return l.all
	}
	return l.namespace[namespace]
}

// answer is what the server would have said to a read. A list is of some candidates.
func (l *list) answer(r read, candidates []*item) *answer {
	if r.name == "" {
		p := page{TypeMeta: l.TypeMeta, Items: []json.RawMessage{}}
		for _, it := range candidates {
			if slices.Contains([]string{"", it.namespace}, r.namespace) && r.selector.Matches(it.labels) {
				p.Items = append(p.Items, it.text)
			}
		}
		body, _ := json.Marshal(p) // it came from JSON
		return &answer{code: http.StatusOK, body: body}
	}
	if it := l.byName[[2]string{r.namespace, r.name}]; it != nil {
		return &answer{code: http.StatusOK, body: it.text}
	}
	status := apierrors.NewNotFound(schema.GroupResource{Resource: r.resource}, r.name).ErrStatus
	status.APIVersion, status.Kind = "v1", "Status"
	body, _ := json.Marshal(status) // it is plain data
	return &answer{code: http.StatusNotFound, body: body}
}
