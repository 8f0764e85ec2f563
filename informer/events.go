package informer

import (
	"encoding/json"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead/bulkhead/internal/rawjson"
)

// unresumable is the end of a watch that only a new list can follow.
type unresumable struct{ error }

func (e unresumable) Unwrap() error { return e.error }

// readEvents calls each for a watch's changes and bookmarks, until it ends. It returns nil for a routine end.
func readEvents(stream io.Reader, each func(watch.EventType, rawjson.Text) error) error {
	decoder := json.NewDecoder(stream)
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object rawjson.Text    `json:"object"`
		}
		err := decoder.Decode(&event)
		if _, garbled := err.(*json.SyntaxError); garbled { //nolint:errorlint // the decoder's own
			return unresumable{err}
		} else if err == io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection
			return nil
		} else if err != nil {
			return err
		}
		switch event.Type {
		case watch.Added, watch.Modified, watch.Deleted, watch.Bookmark:
			err = each(event.Type, event.Object)
		case watch.Error:
			err = statusError(event.Object)
		default:
			err = fmt.Errorf("event of unknown type %q", event.Type)
		}
		if err != nil {
			return unresumable{err}
		}
	}
}

func statusError(text rawjson.Text) error {
	var status metav1.Status
	if err := json.Unmarshal([]byte(text), &status); err != nil {
		return fmt.Errorf("unreadable error event: %w", err)
	}
	return &apierrors.StatusError{ErrStatus: status}
}
