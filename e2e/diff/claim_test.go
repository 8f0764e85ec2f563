package diff_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

// It is why the recorded case storage-class-empty-kept shows a write, with no change of content or ownership.
func TestTheFirstUpdateOfAnyClaimWrites(t *testing.T) {
	t.Parallel()
	c := connect(t)
	claim := parse(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	claim.SetNamespace(c.Namespace(t))
	created, first, second := c.mustApply(t, claim), c.mustApply(t, claim), c.mustApply(t, claim)
	if created.GetResourceVersion() == first.GetResourceVersion() || first.GetResourceVersion() != second.GetResourceVersion() {
		t.Errorf("want one write after the create, got versions %s, %s and %s", created.GetResourceVersion(), first.GetResourceVersion(), second.GetResourceVersion())
	}
	first.SetResourceVersion(created.GetResourceVersion())
	if d := cmp.Diff(created, first); d != "" {
		t.Errorf("the write changed more than the version:\n%s", d)
	}
}
