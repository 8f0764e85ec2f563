package serve

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-logr/logr"
	apiext "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead/bulkhead/examples/internal/operate"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/crd"
	"github.com/bulkhead/bulkhead/examples/rgd-controller/internal/definition"
)

const allowLossAnnotation = "kro.run/allow-breaking-changes"

// AllowsLoss reports whether a definition may change its CRD so that stored data is lost.
func AllowsLoss(d *unstructured.Unstructured) bool {
	return d.GetAnnotations()[allowLossAnnotation] == "true"
}

// A refusal is the server's answer to a build's CRD, kept so that not every pass sends it again.
type refusal struct {
	of           *definition.Compiled
	err          error
	since, until time.Time // until is zero if another try is of no use
}

// install makes the CRD match a valid definition. It returns the CRD as it now is, also beside an error.
func (k *kind) install(ctx context.Context, d *unstructured.Unstructured, live *apiext.CustomResourceDefinition) (*apiext.CustomResourceDefinition, error) {
	c, earlier := k.claims[d.GetUID()], crd.RecordOf(live)
	record := crd.Record{Name: d.GetName(), UID: d.GetUID(), Generation: d.GetGeneration(), Spec: &c.compiled.Spec}
	if live != nil {
		switch same := earlier.UID == record.UID; {
		case same && earlier.Generation > record.Generation: // another shard was quicker
			return live, errBehind
		case live.DeletionTimestamp != nil:
			return live, fmt.Errorf("the CRD %s is being deleted", k.name)
		case same && earlier.Generation == record.Generation && len(c.lookups.Unchecked) > 0:
			return live, nil // its status may have been typed with schemas that are out of reach now
		}
		changes := crd.Compare(live, c.compiled.CRD)
		if len(changes.Losses) > 0 && !AllowsLoss(d) {
			return live, fmt.Errorf("this breaking change would lose stored data: %s (the annotation %s=true allows it)", strings.Join(changes.Losses, ", "), allowLossAnnotation)
		}
		record.Warnings = append(changes.Losses, changes.Tightenings...)
	}
	next, err := crd.Next(live, c.compiled.CRD, record)
	if next == nil {
		return live, err
	}

	r := &c.refusal
	if r.of != c.compiled || !r.until.IsZero() && !time.Now().Before(r.until) {
		saved, err := k.save(ctx, next)
		if err == nil {
			*r = refusal{}
			logr.FromContextOrDiscard(ctx).Info("Wrote the CRD", "definition", d.GetName(), "warnings", record.Warnings)
			return saved, nil
		}
		if errors.Is(err, errBehind) {
			return live, err
		}
		*r = refusal{of: c.compiled, err: err, since: cmp.Or(r.since, time.Now())}
		if !apierrors.IsInvalid(err) {
			r.until = time.Now().Add(backoff(r.since, 10*time.Second))
		}
	}
	if !r.until.IsZero() {
		k.recheckAt(r.until)
	}
	return live, r.err
}

func (k *kind) save(ctx context.Context, next *apiext.CustomResourceDefinition) (*apiext.CustomResourceDefinition, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data, err := runtime.DefaultUnstructuredConverter.ToUnstructured(next)
	if err != nil {
		return nil, err
	}
	object, crds := &unstructured.Unstructured{Object: data}, k.client.Resource(operate.CRDs)
	if next.ResourceVersion == "" {
		object, err = crds.Create(ctx, object, metav1.CreateOptions{FieldManager: Name})
	} else {
		object, err = crds.Update(ctx, object, metav1.UpdateOptions{FieldManager: Name})
	}
	if err != nil {
		return nil, behindIfStale(err)
	}
	saved := &apiext.CustomResourceDefinition{}
	return saved, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, saved)
}

func behindIfStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		return errBehind
	}
	return err
}
