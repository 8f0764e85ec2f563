package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead/bulkhead/clustertest"
)

func configMaps(c *clustertest.Cluster) typedcorev1.ConfigMapInterface {
	return kubernetes.NewForConfigOrDie(c.Config()).CoreV1().ConfigMaps("default")
}

func setCount(ctx context.Context, client typedcorev1.ConfigMapInterface, n int) error {
	counter := corev1ac.ConfigMap("counter", "default").WithData(map[string]string{"n": strconv.Itoa(n)})
	_, err := client.Apply(ctx, counter, metav1.ApplyOptions{FieldManager: "counter"})
	return err
}

func count(c *clustertest.Cluster) any {
	return c.Get("ConfigMap", "counter").Object["data"].(map[string]any)["n"]
}

// countUp is a controller that answers each count below the limit with the next.
func countUp(t *testing.T, c *clustertest.Cluster, limit int, work func()) {
	client := configMaps(c)
	w, err := client.Watch(t.Context(), metav1.ListOptions{})
	must(t, err)
	go func() {
		for event := range w.ResultChan() {
			if counter, ok := event.Object.(*corev1.ConfigMap); ok {
				if n, _ := strconv.Atoi(counter.Data["n"]); n < limit {
					work()
					_ = setCount(t.Context(), client, n+1)
				}
			}
		}
	}()
	must(t, setCount(t.Context(), client, 0))
}

func TestSettleWaitsForAControllerThatComputes(t *testing.T) {
	c := clustertest.New(t)
	countUp(t, c, 5, func() {
		for start := time.Now(); time.Since(start) < 60*time.Millisecond; { //nolint:revive // it burns CPU time
		}
	})
	c.Settle(nil)
	equal(t, count(c), "5")
}

// A bubble also fails if a goroutine is left, so this shows that Close ends watches.
func TestSettleInABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clustertest.New(t)
		catchUp := c.Lag("ConfigMap")
		countUp(t, c, 50, func() {})
		c.Settle(nil)
		equal(t, count(c), "0")
		catchUp()
		c.Settle(nil)
		equal(t, count(c), "50")
	})
}

func TestSettleIgnoresWhatChangesNothing(t *testing.T) {
	c := clustertest.New(t)
	client, passes := kubernetes.NewForConfigOrDie(c.Config()).CoreV1(), 0
	c.Forbid("Secret")
	c.Settle(func(ctx context.Context) error {
		passes++
		_, _ = client.Secrets("default").Create(ctx, &corev1.Secret{}, metav1.CreateOptions{})
		_, eventErr := client.Events("default").Create(ctx, &corev1.Event{ObjectMeta: metav1.ObjectMeta{GenerateName: "e"}}, metav1.CreateOptions{})
		_, listErr := client.Pods("").List(ctx, metav1.ListOptions{})
		return errors.Join(eventErr, listErr, setCount(ctx, client.ConfigMaps("default"), min(passes, 3)))
	})
	equal(t, count(c), "3")
	equal(t, passes, 5)
}

func TestSettleSaysWhyItGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var failed failures
		c := clustertest.New(&failed)
		defer c.Close()
		c.Timeout = 50 * time.Millisecond
		client, n := configMaps(c), 0

		c.Settle(func(ctx context.Context) error { n++; return setCount(ctx, client, n) })
		failed.expect(t, "not done after 50ms", "apply configmaps default/counter: 200")
		c.Settle(func(context.Context) error { return fmt.Errorf("web is not ready") })
		failed.expect(t, "web is not ready")
		c.Hang("ConfigMap")
		c.Settle(func(ctx context.Context) error { return setCount(ctx, client, 0) })
		failed.expect(t, "apply configmaps default/counter: no answer")
	})
}
