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

	wallet  *wallet.Wallet
	bound   []tokens.Bound
	set     *rules.Set
	clients int
	stream  *stream
	wakeAt  time.Duration
	writing bool
	reason  string

	muteUntil, deafUntil time.Duration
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
	c.disconnect()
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
			if old.Rule.Lineage() == b.Rule.Lineage() {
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
	for _, m := range c.wallet.Goodbye(c.clock()) {
		c.stream.send(m)
	}
	c.stop()
}

func (c *Client) stop() {
	if c.dead = true; c.stream != nil {
		c.stream.closeFromClient()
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

// disconnect gives up the stream, if there is one, and looks for a leader.
func (c *Client) disconnect() {
	if c.stream != nil {
		c.stream.closeFromClient()
	}
	c.stream = nil
	c.wallet.Disconnect(c.clock())
	c.sync()
	c.after(c.world.Between(time.Millisecond, 20*time.Millisecond), c.connect)
}

func (c *Client) connect() {
	w := c.world
	if w.now < max(c.muteUntil, c.deafUntil) {
		c.after(w.Between(10*time.Millisecond, 100*time.Millisecond), c.connect)
		return
	}
	c.greet(c.wallet.Hello(c.clock(), nil), w.now+electionWait)
}

// electionWait is how long a node holds a hello while there is no leader.
const electionWait = 500 * time.Millisecond

func (c *Client) greet(hello *wire.ClientMessage, until time.Duration) {
	w := c.world
	switch {
	case w.leader == nil && w.now < until:
		c.after(w.Between(5*time.Millisecond, 30*time.Millisecond), func() { c.greet(hello, until) })
		return
	case w.leader == nil:
		c.connect()
		return
	}
	s, heardAt := &stream{client: c, leader: w.leader, held: w.now - (until - electionWait)}, c.HeardAt
	c.stream = s
	s.send(hello)
	c.after(time.Second, func() {
		if c.stream == s && c.HeardAt == heardAt {
			c.disconnect()
		}
	})
}

func (c *Client) receive(m *wire.ServerMessage) {
	c.HeardAt = c.world.now
	if m.GetWelcome() != nil {
		c.shares = map[uint64]*wire.Share{}
	}
	for _, share := range m.GetShares() {
		c.shares[share.GetRule()] = share
	}
	set, clients := c.set, c.clients
	if even := m.GetEven(); even != nil {
		if c.even = even.GetFraction(); set.Rules[0].PerNode {
			clients = int(even.GetClients())
		}
	}
	if sent := m.GetRules(); sent != nil {
		set = new(rules.Set)
		must(set.UnmarshalJSON(sent.GetJson()))
		c.wallet.SetRevision(sent.GetRevision(), false)
	}
	if set != c.set || clients != c.clients {
		c.clients = clients
		c.bind(set)
	}
	c.wallet.Receive(c.clock(), m)
	c.sync()
}

// sync does what a link does after each use of its wallet.
func (c *Client) sync() {
	w := c.world
	if reason := c.wallet.Reason(); reason != c.reason {
		if (reason == "" || c.reason == "") && w.now-w.handedAt > 100*time.Millisecond {
			w.HandOvers, w.handedAt = w.HandOvers+1, w.now
		}
		if c.reason = reason; reason == "" {
			w.Notef("%s follows the leader", c.Name)
		} else {
			w.Notef("%s falls back: %s (share %.2f)", c.Name, reason, c.Share())
		}
	}
	if c.wallet.Due() && !c.writing {
		c.writing = true
		c.after(w.Delay/10, c.write)
	}
	if at := w.now + time.Duration(c.wallet.WakeAt()-c.clock()) + time.Microsecond; c.wakeAt == 0 || at < c.wakeAt-time.Millisecond/10 {
		c.wakeAt = at
		c.after(at-w.now, func() {
			if c.wakeAt == at {
				c.tick()
			}
		})
	}
}

func (c *Client) write() {
	c.writing = false
	if m := c.wallet.Next(c.clock()); m != nil {
		c.stream.send(m)
	}
	c.sync()
}

func (c *Client) tick() {
	c.wakeAt = 0
	if c.wallet.Tick(c.clock()); c.wallet.Stalled() {
		c.disconnect()
	}
	c.sync()
}
