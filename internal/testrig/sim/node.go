package sim

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/wire"
)

const voters = 3

// node is a voter from its start until it is killed.
type node struct {
	process
	index   int
	store   *replica.Store
	applied int // entries of the world's log
	watch   replica.Clock
	standIn *ledger.StandIn
	streams []*stream

	cutUntil   time.Duration // from its peers
	slowUntil  time.Duration // its answers are late until then
	slowBy     time.Duration
	reportedTo *leader
}

func address(index int) string { return fmt.Sprint("n", index) }

// start starts a node from a snapshot of what it had before, if it has run.
func (w *World) start(index int) {
	n := &node{process: w.newProcess(), index: index, store: replica.NewStore()}
	if before := w.nodes[index]; before != nil {
		var snapshot bytes.Buffer
		_, err := before.store.Snapshot().WriteTo(&snapshot)
		must(err)
		must(n.store.Restore(&snapshot))
		n.applied = before.applied
	}
	n.standIn = ledger.NewStandIn(n.store)
	for name, set := range w.sets {
		n.standIn.SetRules(name, set)
	}
	w.nodes[index] = n
	n.tick()
}

// now is the ledger's time, as the node sees it.
func (n *node) now() int64 { return n.clock() + n.watch.Shift(n.clock()) }

func (n *node) connected() bool { return !n.dead && n.world.now >= n.cutUntil }

func (n *node) tick() {
	n.watch.Observe(n.clock(), n.store.Progress().Now)
	n.standIn.Tick(n.now())
	if !n.world.NoReport {
		n.report()
	}
	n.after(ledger.TickInterval, n.tick)
}

// catchUp applies the committed entries up to one.
func (n *node) catchUp(through int) {
	for ; n.applied < through; n.applied++ {
		must(n.store.Apply(n.world.log[n.applied]))
	}
}

// report sends the leader what the stand-in's guests have not told it.
func (n *node) report() {
	w, l := n.world, n.world.leader
	if l != n.reportedTo {
		n.standIn.ReportAgain()
	}
	if n.reportedTo = l; l == nil || !n.connected() {
		n.reportedTo = nil
		return
	}
	delay := w.Between(w.Delay/4, w.Delay)
	for {
		m := new(wire.ClientMessage)
		if !n.standIn.NextReport(n.now(), namespace, m, new(wire.Text)) {
			return
		}
		l.after(delay, func() {
			if l.ledger.Report(l.clock(), namespace, m) != nil {
				n.reportedTo = nil
			}
		})
	}
}

// kill crashes a node, which starts again after a while.
func (n *node) kill(down time.Duration) {
	if n.dead {
		return
	}
	n.dead = true
	for _, s := range n.streams {
		s.closeFromNode()
	}
	w := n.world
	w.After(down, func() {
		if w.nodes[n.index] == n {
			w.start(n.index)
		}
	})
}

// followers lists the nodes that run and do not lead, in the order of stand-ins.
func (w *World) followers() []*node {
	return slices.DeleteFunc(slices.Clone(w.nodes[:]), func(n *node) bool { return n.dead || n.index == w.lastLeader })
}

// KillStandIn crashes the node that stands in first.
func (w *World) KillStandIn(down time.Duration) {
	if followers := w.followers(); len(followers) > 0 {
		w.Notef("%s is killed for %v", address(followers[0].index), down)
		followers[0].kill(down)
	}
}

// CutStandIn cuts the node that stands in first off from its peers, so that its replica falls behind.
func (w *World) CutStandIn(length time.Duration) {
	if followers := w.followers(); len(followers) > 0 {
		w.Notef("%s is cut off from its peers for %v", address(followers[0].index), length)
		followers[0].cutUntil = w.now + length
	}
}

// SetFollowersAhead sets the wall clocks of the nodes that do not lead ahead.
func (w *World) SetFollowersAhead(by time.Duration) {
	for _, n := range w.followers() {
		n.skew += by
	}
}
