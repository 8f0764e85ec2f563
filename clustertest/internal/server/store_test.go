package server

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestHistoryIsBounded(t *testing.T) {
	tab := newTable(0)
	var last *object
	for revision := int64(1); revision <= history+5; revision++ {
		next := &object{}
		next.SetResourceVersion(version(revision))
		tab.record(change{revision, last, next})
		last = next
	}
	if _, err := tab.since(4); !apierrors.IsResourceExpired(err) {
		t.Errorf("a forgotten revision: got %v", err)
	}
	if objects, err := tab.at(5); err != nil || len(objects) != 1 || objects[0].GetResourceVersion() != "5" {
		t.Errorf("the oldest revision: got %v, %v", objects, err)
	}
}
