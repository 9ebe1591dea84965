package sim

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// Client is a process with a wallet.
type Client struct {
	process
	Name string
	// HeardAt is when a leader last answered it, or negative if none has.
	HeardAt time.Duration
	// ReachedAt is when a leader last heard from it or, if later, was elected.
	ReachedAt time.Duration

	wallet   *wallet.Wallet
	bound    []tokens.Bound
	set      *rules.Set
	revision uint64
	clients  int
	streams  [wallet.Peers]*stream
	dialing  [wallet.Peers]bool // to a stand-in, or has a stream to it
	wakeAt   time.Duration
	reason   string

	muteUntil, deafUntil time.Duration
	cutUntil             [voters]time.Duration // from each node
	awaiting             []awaited
	even                 float64
	shares               map[uint64]*wire.Share
}

// Join starts a client, with the given rules until it gets the cluster's.
func (w *World) Join(set *rules.Set) *Client {
	c := &Client{process: w.newProcess(), Name: fmt.Sprint("c", len(w.Clients)), HeardAt: -1, clients: 1, even: 1.0 / ExpectedNodes}
	c.wallet = wallet.New(wallet.Config{ID: c.Name, Name: c.Name, Namespace: namespace, Timeout: int64(Timeout), ExpectedNodes: ExpectedNodes}, c.clock())
	c.bind(set)
	w.Clients = append(w.Clients, c)
	w.Notef("%s starts", c.Name)
	c.disconnect(wallet.Leader)
	return c
}

// bind does what a controller does with a rule set.
func (c *Client) bind(written *rules.Set) {
	set, err := written.Resolved()
	must(err)
	before := c.bound
	c.set, c.bound = set, nil
	for i := range set.Rules {
		b := tokens.Bound{Rule: limit.Compile(&set.Rules[i], c.clients), Meter: &tokens.Meter{}}
		for _, old := range before {
			if old.Rule.ID == b.Rule.ID {
				b.Meter = old.Meter
			}
		}
		c.bound = append(c.bound, b)
	}
	c.wallet.Bind(c.clock(), c.bound)
}

// Alive reports a client that has not been stopped.
func (c *Client) Alive() bool { return !c.dead }

// OutOfTouch is how long leaders have not heard from a client. Time with no leader
// does not count.
func (w *World) OutOfTouch(c *Client) time.Duration {
	if w.leader == nil {
		return w.deposedAt - c.ReachedAt
	}
	return w.now - c.ReachedAt
}

// InFallback reports that it decides without the leader.
func (c *Client) InFallback() bool { return c.wallet.Reason() != "" }

// Messages is how many it has sent.
func (c *Client) Messages() uint64 { return c.wallet.Messages() }

// Rule is the first rule in force at the client.
func (c *Client) Rule() *limit.Rule { return c.bound[0].Rule }

// Share is the client's part of its first rule, as it was last told.
func (c *Client) Share() float64 {
	if share := c.shares[c.Rule().ID]; share != nil && !share.GetQuiet() {
		return share.GetFraction()
	}
	return c.even
}

// Kill crashes the client. Its connection is closed by the operating system.
func (c *Client) Kill() {
	c.world.Notef("%s is killed", c.Name)
	c.stop()
}

// Close stops the client with a goodbye.
func (c *Client) Close() {
	c.world.Notef("%s says goodbye", c.Name)
	c.wallet.Goodbye(c.clock())
	for _, s := range c.streams {
		for s != nil && c.send(s) {
			continue
		}
	}
	c.stop()
}

func (c *Client) stop() {
	c.dead = true
	for _, s := range c.streams {
		if s != nil {
			s.closeFromClient()
		}
	}
}

// Pause stops the client for a while.
func (c *Client) Pause(d time.Duration) {
	c.world.Notef("%s is paused for %v", c.Name, d)
	c.pause(d)
}

// Cut keeps the client's messages from leaving, the leader's from arriving, or both.
func (c *Client) Cut(d time.Duration, mute, deaf bool) {
	c.world.Notef("%s is cut off for %v (cannot send: %t, cannot receive: %t)", c.Name, d, mute, deaf)
	if mute {
		c.muteUntil = max(c.muteUntil, c.world.now+d)
	}
	if deaf {
		c.deafUntil = max(c.deafUntil, c.world.now+d)
	}
}
