package sim

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
)

// leader is a node during one term.
type leader struct {
	*node
	ledger     *ledger.Ledger
	over       bool
	committing bool
	flushed    func() // called once a hand-over's last checkpoint is stored
}

// after schedules f within the term.
func (l *leader) after(d time.Duration, f func()) {
	l.node.after(d, func() {
		if !l.over {
			f()
		}
	})
}

// elect makes a leader of a node that did not lead last, as soon as one can.
func (w *World) elect() {
	able := slices.DeleteFunc(w.followers(), func(n *node) bool { return !n.connected() || n.paused() })
	if len(able) == 0 {
		w.lastLeader = -1
		w.After(100*time.Millisecond, w.elect)
		return
	}
	l := &leader{node: able[w.Rand.IntN(len(able))]}
	l.catchUp(len(w.log))
	config := ledger.Config{Epoch: w.Rand.Uint64() | 1, Hold: int64(Hold), Shift: l.now() - l.clock()}
	if w.NoHold {
		config.Hold = 0
	}
	l.ledger = ledger.New(config, l.clock(), l.store, w.sets)
	w.leader, w.lastLeader, w.terms = l, l.index, append(w.terms, l)
	l.ledger.SetStandIns(w.standIns())
	for _, c := range w.Clients {
		if w.deposedAt-c.ReachedAt < Hold {
			c.ReachedAt = w.now
		}
	}
	w.Notef("%s is elected", address(l.index))
	l.tick()
}

// standIns lists the voters, with the last leader at the end.
func (w *World) standIns() (addresses []string) {
	for i := 0; i < voters && w.StandIns; i++ {
		if i != w.lastLeader {
			addresses = append(addresses, address(i))
		}
	}
	if w.StandIns && w.lastLeader >= 0 {
		addresses = append(addresses, address(w.lastLeader))
	}
	return addresses
}

func (l *leader) tick() {
	l.ledger.Tick(l.clock())
	l.commit()
	l.after(ledger.TickInterval, l.tick)
}

// commit stores a checkpoint if one is due. One that is on its way when
// leadership is lost may or may not be stored, and is never confirmed.
func (l *leader) commit() {
	if l.committing {
		return
	}
	c, flushed := l.ledger.Checkpoint(l.clock()), l.flushed
	if c == nil {
		return
	}
	l.committing = true
	w := l.world
	w.After(w.Between(time.Millisecond, 4*time.Millisecond), func() {
		if w.leader != l {
			return
		}
		known := len(w.log)
		must(c.Write(func(entry []byte) error {
			w.log = append(w.log, entry)
			return nil
		}))
		l.replicate(known, 0)
		l.replicate(len(w.log), w.Between(5*time.Millisecond, 100*time.Millisecond))
		l.after(w.Between(time.Millisecond, 4*time.Millisecond), func() {
			l.catchUp(len(w.log))
			l.ledger.Committed(l.clock(), c)
			if flushed != nil {
				flushed()
				return
			}
			l.committing = false
			l.nudge()
		})
	})
}

// replicate tells the followers after a while how far the log is committed. They
// learn that only from a leader that still leads by then.
func (l *leader) replicate(through int, delay time.Duration) {
	w := l.world
	w.After(delay, func() {
		for _, n := range w.nodes {
			if w.leader == l && n != l.node && n.connected() {
				n.do(func() { n.catchUp(through) })
			}
		}
	})
}

func (l *leader) nudge() {
	if l.ledger.Urgent() {
		l.commit()
	}
}

// stop ends the term and closes its streams.
func (l *leader) stop() {
	l.over = true
	l.standIn.Inherit(l.now(), l.ledger)
	for _, s := range l.streams {
		if s.leader == l {
			s.closeFromNode()
		}
	}
}

// depose makes the leader unable to commit, and elects another after a while.
func (w *World) depose(election time.Duration) *leader {
	l := w.leader
	w.leader, w.deposedAt = nil, w.now
	w.After(election, w.elect)
	return l
}

// HasLeader reports that a leader is running. The faults of a leader need one.
func (w *World) HasLeader() bool {
	return w.leader != nil && !w.leader.paused() && w.leader.flushed == nil
}

// AwaitsClient reports a leader that has not yet heard from a client of the one before.
func (w *World) AwaitsClient() bool {
	return w.leader != nil && slices.ContainsFunc(w.leader.ledger.Clients(namespace), func(c ledger.Client) bool { return c.Revision == 0 })
}

// KillLeader crashes the leader. The next is elected after the given time, which
// is long if quorum is lost.
func (w *World) KillLeader(election time.Duration) {
	w.Notef("the leader is killed")
	w.depose(election).kill(election + 500*time.Millisecond)
}

// KillAll crashes every node for a while.
func (w *World) KillAll(down time.Duration) {
	w.Notef("all nodes are killed for %v", down)
	w.depose(down + 300*time.Millisecond)
	for _, n := range w.nodes {
		n.kill(down)
	}
}

// PauseLeader stops the leader for a while. If that is longer than an election
// takes, it wakes up deposed and needs a moment to find out.
func (w *World) PauseLeader(pause, election time.Duration) {
	w.Notef("the leader is paused for %v", pause)
	l := w.leader
	l.pause(pause)
	if pause > election {
		w.depose(election)
		l.after(pause+20*time.Millisecond, l.stop)
	}
}

// IsolateLeader cuts the leader off from its peers but not from its clients. It
// goes on granting until it notices.
func (w *World) IsolateLeader(notice, election time.Duration) {
	w.Notef("the leader is cut off from its peers, and notices in %v", notice)
	l := w.depose(election)
	l.cutUntil = w.now + max(notice, election) + 100*time.Millisecond
	l.after(notice, l.stop)
}

// Partition puts the leader and some clients on one side, and all else on the other.
func (w *World) Partition(with []*Client, notice, election, length time.Duration) {
	l := w.leader
	w.IsolateLeader(notice, election)
	w.Notef("%d clients are on its side for %v", len(with), length)
	l.cutUntil = max(l.cutUntil, w.now+length)
	for _, c := range w.Clients {
		for i := range voters {
			if slices.Contains(with, c) != (i == l.index) {
				c.cutUntil[i] = w.now + length
			}
		}
	}
}

// SlowLeader delays the leader's answers for a while.
func (w *World) SlowLeader(by, length time.Duration) {
	w.Notef("the leader answers %v late for %v", by, length)
	w.leader.slowBy, w.leader.slowUntil = by, w.now+length
}

// HandOver is a planned change of leader.
func (w *World) HandOver() {
	w.Notef("the leader hands over")
	l := w.leader
	l.flushed = func() {
		w.depose(w.Between(5*time.Millisecond, 30*time.Millisecond))
		l.after(5*time.Millisecond, l.stop)
	}
	l.ledger.HandOver(l.clock())
	l.commit()
}
