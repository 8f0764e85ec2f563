package track

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead/bulkhead/applyset"
	"github.com/bulkhead/bulkhead/contract"
	"github.com/bulkhead/bulkhead/internal/object"
	"github.com/bulkhead/bulkhead/internal/retry"
)

var stateKind = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "ControllerRevision"}

// lostStates are the state objects that wait for our finalizer, and whose parent is not known.
// If that has gone with no teardown, no pass will ever come for them.
type lostStates struct {
	signal chan struct{}

	mu    sync.Mutex
	byRef map[contract.Ref]*unstructured.Unstructured
}

func (l *lostStates) note(o *unstructured.Unstructured) {
	if object.Label(o, applyset.StateLabel) == "" || !object.Terminating(o) || len(o.GetFinalizers()) == 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byRef == nil {
		l.byRef = map[contract.Ref]*unstructured.Unstructured{}
	}
	if known := l.byRef[contract.RefOf(o)]; known == nil || object.Older(known.GetResourceVersion(), o.GetResourceVersion()) {
		l.byRef[contract.RefOf(o)] = o
	}
	select {
	case l.signal <- struct{}{}:
	default:
	}
}

func (l *lostStates) take() map[contract.Ref]*unstructured.Unstructured {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.byRef
	l.byRef = nil
	return taken
}

func (ws *Watches) noteLostStateOf(p *Parent) {
	for _, w := range ws.ofChildrenInOrder() {
		if !ws.isOfStates(w) {
			continue
		}
		list, err := ws.membersOf(w, p.ID)
		for i := 0; err == nil && i < len(list.Items); i++ {
			ws.lost.note(&list.Items[i])
		}
	}
}

// ReleaseLostStates calls release for each such state object until ctx ends, and again after an error.
func (ws *Watches) ReleaseLostStates(ctx context.Context, release func(*unstructured.Unstructured) error) {
	for {
		select {
		case <-ws.lost.signal:
		case <-ctx.Done():
			return
		}
		if ctx.Err() != nil { // as in a standby that has never led
			return
		}
		hasFailed := false
		for _, state := range ws.lost.take() {
			if release(state) != nil {
				hasFailed = true
				ws.lost.note(state)
			}
		}
		if hasFailed {
			select {
			case <-time.After(retry.Transient.Longest):
			case <-ctx.Done():
			}
		}
	}
}
