package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/client/wallet"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// This file does for a client's wallet what a link does.

// electionWait is how long a node holds a hello while there is no leader.
const electionWait = 500 * time.Millisecond

// disconnect gives up a stream, if there is one, and soon tries again.
func (c *Client) disconnect(peer wallet.Peer) {
	if s := c.streams[peer]; s != nil {
		s.closeFromClient()
	}
	c.streams[peer] = nil
	c.wallet.Disconnect(c.clock(), peer)
	c.sync()
	if peer == wallet.Leader {
		c.after(c.world.Between(time.Millisecond, 20*time.Millisecond), c.connect)
		return
	}
	c.after(c.world.Between(10*time.Millisecond, 500*time.Millisecond), func() {
		c.dialing[peer] = false
		c.sync()
	})
}

func (c *Client) connect() {
	w := c.world
	if w.now < max(c.muteUntil, c.deafUntil) {
		c.after(w.Between(10*time.Millisecond, 100*time.Millisecond), c.connect)
		return
	}
	c.greet(c.wallet.Hello(c.clock(), wallet.Leader, nil), w.now+electionWait)
}

func (c *Client) greet(hello *wire.ClientMessage, until time.Duration) {
	w, l := c.world, c.world.leader
	if l != nil && w.now >= c.cutUntil[l.index] {
		c.begin(&stream{client: c, node: l.node, leader: l, held: w.now - (until - electionWait)}, hello)
		return
	}
	if w.StandIns && len(w.followers()) > 0 {
		c.wallet.OfferStandIns(w.standIns(), false)
		c.sync()
	}
	if w.now < until {
		c.after(w.Between(5*time.Millisecond, 30*time.Millisecond), func() { c.greet(hello, until) })
	} else {
		c.connect()
	}
}

// attend begins a stream to a stand-in.
func (c *Client) attend(peer wallet.Peer, address string) {
	index, err := strconv.Atoi(address[1:])
	must(err)
	n := c.world.nodes[index]
	if c.dialing[peer] = true; n.dead {
		c.after(c.world.Delay, func() { c.disconnect(peer) }) // the connection is refused
		return
	}
	c.begin(&stream{client: c, peer: peer, node: n}, c.wallet.Hello(c.clock(), peer, nil))
}

func (c *Client) begin(s *stream, hello *wire.ClientMessage) {
	c.streams[s.peer] = s
	s.send(hello)
	c.after(time.Second, func() {
		if c.streams[s.peer] == s && !s.welcomed {
			c.disconnect(s.peer)
		}
	})
}

func (c *Client) receive(s *stream, m *wire.ServerMessage) {
	if s.welcomed = true; s.peer == wallet.Leader {
		c.hearLeader(m)
	}
	c.wallet.Receive(c.clock(), s.peer, m)
	c.sync()
}

func (c *Client) hearLeader(m *wire.ServerMessage) {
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
		if sent.GetRevision() != c.revision {
			set, c.revision = new(rules.Set), sent.GetRevision()
			must(set.UnmarshalJSON(sent.GetJson()))
		}
		c.wallet.SetRevision(sent.GetRevision(), false)
	}
	if set != c.set || clients != c.clients {
		c.clients = clients
		c.bind(set)
	}
}

// sync does what a link does after each use of its wallet.
func (c *Client) sync() {
	w := c.world
	c.noteReason()
	for i, s := range c.streams {
		peer := wallet.Peer(i)
		if s != nil && !s.writing && c.wallet.Due(peer) {
			s.writing = true
			c.after(w.Delay/10, func() { c.write(s) })
		}
		if address := c.wallet.StandInAddress(peer); address != "" && !c.dialing[peer] {
			c.attend(peer, address)
		}
	}
	c.awaiting = slices.DeleteFunc(c.awaiting, func(a awaited) bool {
		*a.committed = c.wallet.Committed() >= a.seq
		return *a.committed
	})
	if at := w.now + time.Duration(c.wallet.WakeAt()-c.clock()) + time.Microsecond; c.wakeAt == 0 || at < c.wakeAt-time.Millisecond/10 {
		c.wakeAt = at
		c.after(at-w.now, func() {
			if c.wakeAt == at {
				c.tick()
			}
		})
	}
}

func (c *Client) noteReason() {
	w, reason := c.world, c.wallet.Reason()
	if reason == c.reason {
		return
	}
	if reason == "" || c.reason == "" {
		if w.Moves = append(w.Moves, w.now); w.now-w.handedAt > 100*time.Millisecond {
			w.HandOvers, w.handedAt = w.HandOvers+1, w.now
		}
	}
	if c.reason = reason; reason == "" {
		w.Notef("%s follows the leader", c.Name)
	} else {
		w.Notef("%s falls back: %s (share %.2f)", c.Name, reason, c.Share())
	}
}

func (c *Client) write(s *stream) {
	if s.writing = false; c.streams[s.peer] == s {
		c.send(s)
	}
	c.sync()
}

func (c *Client) send(s *stream) bool {
	m := new(wire.ClientMessage)
	due := c.wallet.Next(c.clock(), s.peer, m)
	if due {
		s.send(m)
	}
	return due
}

func (c *Client) tick() {
	c.wakeAt = 0
	c.wallet.Tick(c.clock())
	for _, s := range c.streams {
		if s != nil && s.welcomed && c.wallet.Stalled(s.peer) {
			c.disconnect(s.peer)
		}
	}
	c.sync()
}
