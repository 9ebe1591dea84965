package sim

import (
	"bytes"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/ledger"
)

// leader is a node during one term.
type leader struct {
	process
	ledger     *ledger.Ledger
	streams    []*stream
	committing bool
	flushed    func()        // called once a hand-over's last checkpoint is stored
	slowUntil  time.Duration // its answers are late until then
	slowBy     time.Duration
}

// elect starts a new leader from a snapshot of what was committed.
func (w *World) elect() {
	var snapshot bytes.Buffer
	_, err := w.store.Snapshot().WriteTo(&snapshot)
	must(err)
	w.store = ledger.NewStore()
	must(w.store.Restore(&snapshot))

	l := &leader{process: w.newProcess()}
	config := ledger.Config{Epoch: w.Rand.Uint64() | 1, Hold: int64(Hold)}
	if w.NoHold {
		config.Hold = 0
	}
	l.ledger, err = ledger.New(config, l.clock(), w.store, w.sets)
	must(err)
	w.leader = l
	for _, c := range w.Clients {
		if w.deposedAt-c.ReachedAt < Hold {
			c.ReachedAt = w.now
		}
	}
	w.Notef("a leader is elected")
	l.tick()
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
	entries, err := c.Entries()
	must(err)
	w.After(w.Between(time.Millisecond, 4*time.Millisecond), func() {
		if w.leader != l {
			return
		}
		for _, entry := range entries {
			must(w.store.Apply(entry))
		}
		l.after(w.Between(time.Millisecond, 4*time.Millisecond), func() {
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

func (l *leader) nudge() {
	if l.ledger.Urgent() {
		l.commit()
	}
}

// stop ends the term and closes its streams.
func (l *leader) stop() {
	l.dead = true
	for _, s := range l.streams {
		s.closeFromLeader()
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
	w.depose(election).stop()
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
	l.after(notice, l.stop)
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
