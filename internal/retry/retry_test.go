package retry_test

import (
	"fmt"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead/bulkhead/internal/retry"
)

var start = time.Unix(1e9, 0)

func TestDelaysDoubleUpToALimitAndAreSpread(t *testing.T) {
	policy := retry.Policy{First: time.Second, Longest: 5 * time.Second}
	for failures, full := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 3: 4 * time.Second, 4: 5 * time.Second, 1000: 5 * time.Second} {
		delays := map[time.Duration]bool{}
		for key := range 100 {
			delay := policy.Delay(failures, fmt.Sprint(key))
			if delays[delay] = true; delay > full || delay < full*4/5 {
				t.Errorf("%v after %d failures", delay, failures)
			}
		}
		if len(delays) < 50 {
			t.Errorf("only %d of 100 delays differ", len(delays))
		}
	}
}

func TestAnEarlyTryDoesNotCount(t *testing.T) {
	first := retry.Backoff{}.After(retry.Transient, "", 0, start)
	if early := first.After(retry.Transient, "", 0, start.Add(time.Millisecond)); early != first {
		t.Errorf("%v became %v", first, early)
	}
	if due := first.After(retry.Transient, "", 0, first.Until); due.Failures != 2 {
		t.Errorf("%v became %v", first, due)
	}
}

func TestTheSoonestReasonWakes(t *testing.T) {
	throttled := retry.Failure(apierrors.NewTooManyRequests("", 30))
	for name, c := range map[string]struct {
		wake retry.Wake
		want time.Duration
	}{
		"none":                    {retry.Wake{}, 0},
		"two times":               {retry.At(start.Add(time.Hour)).And(retry.At(start.Add(time.Minute))), time.Minute},
		"one that has passed":     {retry.At(start.Add(-time.Hour)), time.Millisecond},
		"the server's is a floor": {throttled.And(retry.Failure(nil)), 30 * time.Second},
		"but only for failures":   {throttled.And(retry.At(start.Add(time.Second))), time.Second},
	} {
		if got, _ := c.wake.Next(retry.Backoff{}, retry.Transient, "", start); got != c.want {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestAStreakSlowsAndEnds(t *testing.T) {
	var streak retry.Streak
	for now := start; now.Before(start.Add(time.Hour)); now = streak.Next() {
		streak = streak.After(now)
	}
	if streak.Writes > 30 || !streak.Slowed(streak.Next()) || streak.After(streak.Ends().Add(time.Second)).Writes != 1 {
		t.Errorf("after an hour: %+v", streak)
	}
}
