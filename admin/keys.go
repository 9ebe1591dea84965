package admin

import (
	"context"
	"crypto/rand"
	"iter"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/sluice/sluice/api"
)

// maxPage is the most keys that a node returns at once.
const maxPage = 10_000

// Usage describes the budget of one key under one rule.
type Usage struct {
	Rule string `json:"rule"`
	// Key is empty for a rule without `per`.
	Key string `json:"key"`
	// Limit is the count that applies to this key, in each Window.
	Limit float64 `json:"limit"`
	// Window is spelt as in a rule, such as "15m" or "month". A concurrency rule has none.
	Window    string `json:"window,omitempty"`
	Used      int64  `json:"used"`
	Remaining int64  `json:"remaining"`
	// ResetsAt is when the budget is whole again if nothing more is spent. A
	// concurrency rule has none.
	ResetsAt time.Time `json:"resets_at,omitzero"`
	// BlockedUntil is set while the key is banned or blocked.
	BlockedUntil time.Time `json:"blocked_until,omitzero"`
}

// KeyQuery selects keys of a cluster rule.
type KeyQuery struct {
	Namespace, Rule string
	// Filter selects the keys that contain it.
	Filter string
	// Blocked selects the keys that are banned or blocked.
	Blocked bool
	// ByUse puts the most used first. Each page then reads all keys, and a key
	// whose use changes between two pages may be missed or listed twice. Without
	// it the order has no meaning, and a key that stays in use is listed once.
	ByUse bool
	// Limit is the most keys on a page, up to 10,000.
	Limit int
	// Cursor is the Next of the page before.
	Cursor string
}

// KeyPage is one page of a listing.
type KeyPage struct {
	Keys []Usage `json:"keys"`
	// Next is the cursor of the next page, or empty on the last.
	Next string `json:"next"`
	// Total is how many keys the rule stores, whatever the query selects. Idle
	// keys that are not yet dropped are counted, and not listed.
	Total int64 `json:"total"`
}

// KeyUsage describes one key.
type KeyUsage struct {
	Rules []Usage `json:"rules"`
	// Stale says that no leader confirmed the answer, so it may be out of date.
	Stale bool `json:"stale"`
}

// KeyChange says where a key is changed, by whom and why.
type KeyChange struct {
	Namespace string
	// Author and Reason go into the log of the node that takes the call.
	Author, Reason string
	// RequestID makes a change safe to repeat after an error: of one key's changes of one kind
	// and ID, only the first within two hours counts. By default each call has its own.
	RequestID string
}

// Keys returns one page of the keys that a rule counts, by default of 100. It needs a leader.
func (c *Client) Keys(ctx context.Context, q KeyQuery) (*KeyPage, error) {
	r, err := c.keys.ListKeys(ctx, &api.ListKeysRequest{
		Namespace: c.in(q.Namespace), Rule: q.Rule, Filter: q.Filter, Blocked: q.Blocked, ByUse: q.ByUse,
		Limit: int32(max(math.MinInt32, min(q.Limit, math.MaxInt32))), Cursor: q.Cursor,
	})
	if err != nil {
		return nil, toError(err)
	}
	return &KeyPage{Keys: each(r.Keys, toUsage), Next: r.Next, Total: r.Total}, nil
}

// KeyPages yields every page of a listing, by default of 10,000 keys each, and
// goes on through a change of leader. An error is the last thing that it yields.
func (c *Client) KeyPages(ctx context.Context, q KeyQuery) iter.Seq2[*KeyPage, error] {
	if q.Limit == 0 {
		q.Limit = maxPage
	}
	return func(yield func(*KeyPage, error) bool) {
		for q := q; ; {
			page, err := c.Keys(ctx, q)
			if !yield(page, err) || err != nil || page.Next == "" {
				return
			}
			q.Cursor = page.Next
		}
	}
}

// Key describes one key under a rule. With no rule, it describes the key under
// every cluster rule where it has spent, or has a credit, a block or an override.
func (c *Client) Key(ctx context.Context, namespace, rule, key string) (*KeyUsage, error) {
	r, err := c.keys.GetKey(ctx, &api.GetKeyRequest{Namespace: c.in(namespace), Rule: rule, Key: key})
	if err != nil {
		return nil, toError(err)
	}
	return &KeyUsage{Rules: each(r.Rules, toUsage), Stale: r.Stale}, nil
}

// Reset forgets what a key has spent or been granted under a rule, and ends its
// ban or block. A rule without `per` takes the empty key.
//
// Like every change of a key, it returns the
// key's usage once the change is committed and in force on connected clients,
// and fails with [ErrUnavailable] without a leader.
func (c *Client) Reset(ctx context.Context, rule, key string, change KeyChange) (*Usage, error) {
	return c.changeKey(ctx, c.keys.ResetKey, &api.ChangeKeyRequest{Rule: rule, Key: key}, change)
}

// Grant gives a key n more tokens under a rule.
func (c *Client) Grant(ctx context.Context, rule, key string, n int64, change KeyChange) (*Usage, error) {
	return c.changeKey(ctx, c.keys.GrantKey, &api.ChangeKeyRequest{Rule: rule, Key: key, Amount: n}, change)
}

// Block makes a rule refuse a key for d, at most 3,660 days.
func (c *Client) Block(ctx context.Context, rule, key string, d time.Duration, change KeyChange) (*Usage, error) {
	return c.changeKey(ctx, c.keys.BlockKey, &api.ChangeKeyRequest{Rule: rule, Key: key, Duration: durationpb.New(d)}, change)
}

// Unblock ends a key's block or ban under a rule, and keeps what it has spent.
func (c *Client) Unblock(ctx context.Context, rule, key string, change KeyChange) (*Usage, error) {
	return c.changeKey(ctx, c.keys.UnblockKey, &api.ChangeKeyRequest{Rule: rule, Key: key}, change)
}

func (c *Client) changeKey(
	ctx context.Context, call func(context.Context, *api.ChangeKeyRequest, ...grpc.CallOption) (*api.KeyUsage, error),
	request *api.ChangeKeyRequest, change KeyChange,
) (*Usage, error) {
	request.Namespace, request.Author, request.Reason = c.in(change.Namespace), change.Author, change.Reason
	// A call goes on to the next node if its connection breaks, and must count once.
	if request.RequestId = change.RequestID; change.RequestID == "" {
		request.RequestId = rand.Text()
	}
	r, err := call(ctx, request)
	if err != nil {
		return nil, toError(err)
	}
	return new(toUsage(r)), nil
}

func toUsage(u *api.KeyUsage) Usage {
	return Usage{
		Rule: u.Rule, Key: u.Key, Limit: u.Limit, Window: u.Window, Used: u.Used, Remaining: u.Remaining,
		ResetsAt: toTime(u.ResetsAt), BlockedUntil: toTime(u.BlockedUntil),
	}
}
