package workload

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const unrelated = "unrelated-"

func (r *Run) addSecrets(ctx context.Context) error {
	client := r.plane.Client().CoreV1().Secrets(Namespace)
	return each(ctx, r.opts.Secrets, func(ctx context.Context, i int) error {
		_, err := client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(unrelated, i)},
			Data:       map[string][]byte{"key": make([]byte, 1024)},
		}, metav1.CreateOptions{})
		return err
	})
}

// ChangeSources is the phase in which each referenced Secret changes.
const ChangeSources = "change each reference"

// Refer gives each parent of a [Reader] its Secret, converges, and then has every Secret's change followed.
func (r *Run) Refer(ctx context.Context) error {
	err := each(ctx, r.opts.Parents, func(ctx context.Context, i int) error {
		source := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: parentName(i), Labels: map[string]string{"version": "first"}}}
		_, err := r.plane.Client().CoreV1().Secrets(Namespace).Create(ctx, source, metav1.CreateOptions{})
		return err
	})
	if err != nil {
		return err
	}
	if err := r.Converge(ctx); err != nil {
		return err
	}
	seen, err := r.followConfigMaps(ctx)
	if err != nil {
		return err
	}
	defer seen.stop()
	return r.phase(ctx, ChangeSources, r.patchEach(secrets, "", `{"metadata": {"labels": {"version": "second"}}}`), seen.count("value", "second", r.opts.Parents))
}

// Exposure returns the names of the unrelated Secrets that a request is about,
// or that the server would give in answer to it.
func (r *Run) Exposure(ctx context.Context, q Request) ([]string, error) {
	switch {
	case q.Object.Resource != secrets.Resource:
		return nil, nil
	case strings.HasPrefix(q.Object.Name, unrelated):
		return []string{q.Object.Name}, nil
	case q.Verb != "list" && q.Verb != "watch":
		return nil, nil
	}
	uri, err := url.ParseRequestURI(q.URI)
	if err != nil {
		return nil, err
	}
	list, err := r.in(secrets).List(ctx, metav1.ListOptions{
		LabelSelector: uri.Query().Get("labelSelector"), FieldSelector: uri.Query().Get("fieldSelector"),
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, secret := range list.Items {
		if strings.HasPrefix(secret.GetName(), unrelated) {
			names = append(names, secret.GetName())
		}
	}
	return names, nil
}
