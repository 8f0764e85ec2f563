package lang

import (
	"context"
	"fmt"
	"sync/atomic"
)

// Budget bounds work, and ends it with its context. It is not safe for concurrent use.
type Budget struct {
	Context context.Context
	// Work is what errors call it, such as "evaluation".
	Work    string
	MaxCost int
	// Pool, if set, is charged too.
	Pool *Pool

	cost, pooled, nextCheck int
	stopped                 error
}

// Pool bounds the budgets of one walk together. It is safe for concurrent use.
type Pool struct {
	MaxCost int
	cost    atomic.Int64
}

// How much is spent between two looks at the context and the pool.
const checkInterval = 4096

// Stopped returns why no more can be done: a limit is passed, or the context has ended.
func (b *Budget) Stopped() error { return b.stopped }

// Stop ends the work for a reason of the caller's, unless it has ended before.
func (b *Budget) Stop(reason error) {
	if b.stopped == nil {
		b.stopped = reason
	}
}

// Spend charges for work that is about to be done, and returns [Budget.Stopped].
func (b *Budget) Spend(cost int) error {
	if b.stopped != nil {
		return b.stopped
	}
	if cost > b.left() {
		b.stopped = fmt.Errorf("%s costs more than the limit of %d", b.Work, b.MaxCost)
		return b.stopped
	}
	b.cost += cost
	return b.spendInPool(cost)
}

// Hold charges the pool alone for memory that a limit of its own bounds, and returns [Budget.Stopped].
func (b *Budget) Hold(bytes int) error { return b.spendInPool(bytes / bytesPerUnit) }

func (b *Budget) spendInPool(cost int) error {
	b.pooled += cost
	if b.pooled <= b.nextCheck {
		return b.stopped
	}
	b.Stop(context.Cause(b.Context))
	if b.Pool != nil && b.Pool.cost.Add(int64(b.pooled)) > int64(b.Pool.MaxCost) {
		b.Stop(fmt.Errorf("all nodes and outputs together cost more than the limit of %d", b.Pool.MaxCost))
	}
	b.pooled, b.nextCheck = 0, checkInterval
	return b.stopped
}

func (b *Budget) left() int { return b.MaxCost - b.cost }
