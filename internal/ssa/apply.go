package ssa

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v4/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v4/merge"
	"sigs.k8s.io/structured-merge-diff/v4/schema"
	"sigs.k8s.io/structured-merge-diff/v4/typed"
	"sigs.k8s.io/structured-merge-diff/v4/value"

	"github.com/bulkhead/bulkhead/internal/fieldset"
	"github.com/bulkhead/bulkhead/schemas"
)

// Apply returns a copy of live as a forced apply of desired would leave it,
// with its managedFields. Both live and kind may be nil.
func Apply(desired, live map[string]any, manager string, kind *schemas.Kind) (map[string]any, error) {
	gvk := (&unstructured.Unstructured{Object: desired}).GroupVersionKind()
	r, err := NewRequest(desired, live, fieldset.Manager{Name: manager, Operation: fieldset.Apply}, gvk, kind)
	if err != nil {
		return nil, err
	}
	object, _, err := r.Result()
	return object, err
}

// Result is Apply for a request. It also reports whether the server would refuse a list item of the body.
func (r *Request) Result() (object map[string]any, refused bool, err error) {
	outcome, err := r.Merge()
	if err != nil {
		return nil, false, err
	}
	object = runtime.DeepCopyJSON(outcome.Object)
	return object, outcome.refused, fieldset.Write(object, outcome.owners)
}

// identity is what no entry lists, and no apply removes.
var identity = fieldpath.NewSet(
	fieldpath.MakePathOrDie("apiVersion"), fieldpath.MakePathOrDie("kind"), fieldpath.MakePathOrDie("metadata"),
	fieldpath.MakePathOrDie("metadata", "name"), fieldpath.MakePathOrDie("metadata", "namespace"),
)

// An Outcome is what an apply leaves.
type Outcome struct {
	// Object shares memory with Live, and still has its managedFields.
	Object map[string]any
	// Ours is what the manager would own.
	Ours, owners fieldset.Set
	refused      bool
}

// Merge replays the apply. A body with a list item that the server refuses is
// merged all the same, but moves no ownership.
func (r *Request) Merge() (Outcome, error) {
	owners := slices.Clone(r.entries)
	us := slices.IndexFunc(owners, func(share fieldset.Share) bool { return share.Manager == r.manager })
	if us < 0 {
		us, owners = len(owners), append(owners, fieldset.Share{Manager: r.manager, Beneath: &fieldpath.Set{}})
	}
	// The library knows an entry by its index here. One more keeps metadata from being pruned.
	sets := fieldpath.ManagedFields{"server": fieldpath.NewVersionedSet(identity, "", false)}
	for i, share := range owners {
		sets[strconv.Itoa(i)] = fieldpath.NewVersionedSet(share.Beneath, "", share.Operation == fieldset.Apply)
	}

	// The fitter edits its own copies.
	desired, live := runtime.DeepCopyJSON(r.Desired), map[string]any{}
	maps.Copy(live, r.Live)
	maps.DeleteFunc(live, r.ignores)
	live = runtime.DeepCopyJSON(live)
	fit := fitter{lifted: map[string]any{}}
	types, root := &schema.Schema{}, fit.typeOf(r.Root, []sample{{desired, true}, {live, false}})
	typedOf := func(object map[string]any) *typed.TypedValue {
		return typed.AsTypedUnvalidated(value.NewValueInterface(object), types, root) //nolint:staticcheck // the type was made to fit
	}
	updater := (&merge.UpdaterBuilder{Converter: oneVersion{}, ReturnInputOnNoop: true}).BuildUpdater()
	merged, sets, err := updater.Apply(typedOf(live), typedOf(desired), "", sets, strconv.Itoa(us), true)
	if err != nil {
		return Outcome{}, errors.New("the objects cannot be merged") // the library's errors quote values
	}

	object := map[string]any{}
	fields, _ := fit.restore(merged.AsValue().Unstructured()).(map[string]any)
	maps.Copy(object, fields)
	for name, field := range r.Live {
		if r.ignores(name, field) {
			object[name] = field
		}
	}
	if fit.refused {
		return Outcome{object, r.Root.Ours, r.entries, true}, nil
	}
	owners[us].APIVersion = r.apiVersion
	for i := range owners {
		owners[i].Beneath = &fieldpath.Set{}
		if set, stays := sets[strconv.Itoa(i)]; stays {
			owners[i].Beneath = set.Set().Difference(identity)
		}
	}
	return Outcome{object, owners[us : us+1], owners, false}, nil
}

// oneVersion takes a field to have the same name in every version. Only the server can convert.
type oneVersion struct{}

func (oneVersion) Convert(object *typed.TypedValue, _ fieldpath.APIVersion) (*typed.TypedValue, error) {
	return object, nil
}

func (oneVersion) IsMissingVersionError(error) bool { return false }
