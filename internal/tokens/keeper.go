package tokens

import (
	"context"
	"errors"

	"github.com/sluice/sluice/internal/limit"
)

// ErrNoLeader reports that something needs the cluster's leader, which is out of reach.
var ErrNoLeader = errors.New("the cluster's leader cannot be reached")

// Change is spending that no decision stands behind.
type Change struct {
	Rule  uint64 // limit.Rule.ID
	Key   string
	Terms limit.Terms
	// Count above 0 is a true cost, charged now. Below 0 it refunds tokens that were
	// granted under Stamp, or the newest if that is 0.
	Count int64
	Stamp int64
}

// Keeper reads and changes the budgets of cluster rules, apart from decisions.
//
// Of all calls with one non-empty once, of at most 32 bytes, the cluster applies the
// first, for two hours.
type Keeper interface {
	// Record never blocks. The changes are kept while there is no leader, and count
	// once. Wait returns nil when they are committed, and [ErrNoLeader] at once if
	// they are only kept.
	Record(changes []Change, once string) (wait func(context.Context) error)
	// Usage answers for each claim, with instants on this process's clock. Its error wraps [ErrNoLeader].
	Usage(ctx context.Context, claims []Claim) (usage []limit.Usage, fallback bool, err error)
	// Adjust returns nil when the adjustment is committed and in force everywhere,
	// and [ErrNoLeader] otherwise.
	Adjust(ctx context.Context, claims []Claim, a limit.Adjustment, once string) error
}
