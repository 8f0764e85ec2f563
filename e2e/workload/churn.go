package workload

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// Churning is the phase of the last call of [Run.Churn].
	Churning = "churn"

	churnInterval = 500 * time.Millisecond
)

// Churn deletes the oldest parent of an [App], creates one under a new name and edits another, twice a second for a while.
// It ends when the controller has caught up.
func (r *Run) Churn(ctx context.Context, duration time.Duration) error {
	churn := func(ctx context.Context) error {
		for end := time.Now().Add(duration); time.Now().Before(end); r.churned++ {
			oldest, count := r.churned, r.opts.Parents
			if err := r.in(parents).Delete(ctx, parentName(oldest), metav1.DeleteOptions{}); err != nil {
				return err
			}
			if err := r.createParent(ctx, oldest+count); err != nil {
				return err
			}
			if err := r.patch(ctx, parents, parentName(oldest+1+count/2), fmt.Sprintf(`{"spec": {"message": "edit %d"}}`, oldest)); err != nil {
				return err
			}
			if err := sleep(ctx, churnInterval); err != nil {
				return err
			}
		}
		return nil
	}
	return r.phase(ctx, Churning, churn, r.mirror.holds(r.opts.Parents, ownGeneration))
}
