package peer

import (
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

const (
	pooled     = 2 // one connection for entries, one for heartbeats
	rpcTimeout = 5 * time.Second
)

var (
	errStalled = errors.New("the leader's own disk does not answer")
	errAstray  = errors.New("the member has a snapshot that this log does not lead to")
)

// Progress is what the leader has seen of a member in its present term.
type Progress struct {
	Contact time.Time // of the last answer
	Err     error     // of the last heartbeat
	Match   uint64    // the member has the log up to here
	term    uint64

	refusedAt uint64 // the member's last index, if it refused the last entries
	astray    bool   // only a snapshot beyond refusedAt can bring it back
}

// Transport is Raft's transport. It watches the calls that pass, since Raft tells
// nobody how far each follower is.
type Transport struct {
	*raft.NetworkTransport
	network *Network
	raft    atomic.Pointer[raft.Raft]
	calls   chan raft.RPC
	stalled func() bool
	moving  atomic.Pointer[move]

	mu       sync.Mutex
	progress map[raft.ServerID]Progress
}

// NewTransport returns a transport over the network. Closing it severs the network.
// While stalled reports true, a leader sends nothing: Raft would go on with its
// heartbeats while its disk hangs, and so keep its followers and commit nothing.
func NewTransport(n *Network, log raft.LogStore, logger hclog.Logger, stalled func() bool) *Transport {
	t := &Transport{network: n, stalled: stalled, calls: make(chan raft.RPC), progress: map[raft.ServerID]Progress{}}
	t.NetworkTransport = raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: stream{n}, Logger: logger, MaxPool: pooled, Timeout: rpcTimeout,
		MaxRPCsInFlight: 1, // no pipeline, so that every call passes through AppendEntries
	})
	t.TimeoutScale = 4 << 20 // a snapshot gets rpcTimeout for each 4 MiB
	n.running.Go(func() {
		for {
			select {
			case call := <-t.NetworkTransport.Consumer():
				if req, ok := call.Command.(*raft.AppendEntriesRequest); ok && len(req.Entries) > 0 {
					first, _ := log.FirstIndex() // 0 after an error, which leaves the call as it is
					skipCovered(req, first)
				}
				t.deliver(call)
			case <-n.ctx.Done():
				return
			}
		}
	})
	return t
}

// Attach tells the transport whom it serves.
func (t *Transport) Attach(r *raft.Raft) { t.raft.Store(r) }

// Consumer returns the calls for Raft's main loop.
func (t *Transport) Consumer() <-chan raft.RPC { return t.calls }

func (t *Transport) deliver(call raft.RPC) {
	select {
	case t.calls <- call:
	case <-t.network.ctx.Done():
	}
}

// SetHeartbeatHandler lets only those heartbeats bypass Raft's main loop that change
// nothing. Raft would also change its term and role on the side, while the main loop
// may be appending entries as the leader of the old term.
func (t *Transport) SetHeartbeatHandler(handle func(raft.RPC)) {
	t.NetworkTransport.SetHeartbeatHandler(func(call raft.RPC) {
		r, beat := t.raft.Load(), call.Command.(*raft.AppendEntriesRequest)
		if r != nil && r.State() == raft.Follower && r.CurrentTerm() == beat.Term {
			handle(call)
		} else {
			t.deliver(call)
		}
	})
}

// afresh repeats a call that failed on a pooled connection, which the peer may have
// closed long ago. A vote lost that way would cost a whole election.
func afresh(call func() error) (err error) {
	for range pooled + 1 {
		if err = call(); err == nil || errors.Is(err, errUnreachable) || errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
	}
	return err
}

// RequestVote asks for a vote.
func (t *Transport) RequestVote(id raft.ServerID, seat raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return afresh(func() error { return t.NetworkTransport.RequestVote(id, seat, req, resp) })
}

// RequestPreVote asks whether a vote would be granted.
func (t *Transport) RequestPreVote(id raft.ServerID, seat raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return afresh(func() error { return t.NetworkTransport.RequestPreVote(id, seat, req, resp) })
}

// TimeoutNow tells a member to stand for election.
func (t *Transport) TimeoutNow(id raft.ServerID, seat raft.ServerAddress, req *raft.TimeoutNowRequest, resp *raft.TimeoutNowResponse) error {
	return afresh(func() error { return t.NetworkTransport.TimeoutNow(id, seat, req, resp) })
}

// AppendEntries sends entries or a heartbeat.
func (t *Transport) AppendEntries(id raft.ServerID, seat raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	// Raft starts over for a member that refused even the entries after the first. That
	// member might store the log from its start, and yet keep the state of its snapshot.
	if req.PrevLogEntry == 0 && len(req.Entries) > 0 && t.noteIfAstray(id, req.Term, 1) {
		return errAstray
	}
	err := errStalled
	if !t.stalled() {
		err = afresh(func() error { return t.NetworkTransport.AppendEntries(id, seat, req, resp) })
	}
	heartbeat := req.PrevLogEntry == 0 && req.LeaderCommitIndex == 0 && len(req.Entries) == 0
	t.record(id, req.Term, func(p *Progress) {
		if err == nil {
			p.Contact = time.Now()
		}
		if err == nil || heartbeat {
			p.Err = err
		}
		if err == nil && !heartbeat && resp.Success {
			p.Match, p.refusedAt, p.astray = req.PrevLogEntry+uint64(len(req.Entries)), 0, false
		} else if err == nil && !heartbeat {
			p.refusedAt = resp.LastLog
		}
	})
	switch {
	case heartbeat:
	case t.moving.Load().outdated(id, seat):
		return errMoving
	case err != nil:
		t.awaitReturn(id, req.Term)
	}
	return err
}

// InstallSnapshot sends a snapshot.
func (t *Transport) InstallSnapshot(id raft.ServerID, seat raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) error {
	t.noteIfAstray(id, req.Term, req.LastLogIndex)
	err := t.NetworkTransport.InstallSnapshot(id, seat, req, resp, data)
	if err != nil {
		t.awaitReturn(id, req.Term)
	}
	return err
}

// noteIfAstray reports whether a member that refuses entries has gone as far as index,
// from which Raft wants to mend it. Raft remembers the end of a log that it drops for a
// snapshot, and would go on refusing what follows the snapshot.
func (t *Transport) noteIfAstray(id raft.ServerID, term, index uint64) (astray bool) {
	t.record(id, term, func(p *Progress) {
		astray = p.refusedAt >= index
		p.astray = astray
	})
	return astray
}

// Astray returns the index that a snapshot must pass to bring back the members that
// can take neither entries nor the present snapshot, or 0 if there are none in the term.
func (t *Transport) Astray(term uint64) (index uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.progress {
		if p.astray && p.term == term {
			index = max(index, p.refusedAt)
		}
	}
	return index
}

// awaitReturn holds a failed call until the member answers a heartbeat. Raft doubles
// its pause with each failure, up to 10 s, and so would neglect a member that is back.
func (t *Transport) awaitReturn(id raft.ServerID, term uint64) {
	failed := time.Now()
	tick := time.NewTicker(25 * time.Millisecond)
	defer tick.Stop()
	for {
		r := t.raft.Load()
		if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term || t.Progress(id, term).Contact.After(failed) ||
			!slices.ContainsFunc(r.GetConfiguration().Configuration().Servers, func(s raft.Server) bool { return s.ID == id }) {
			return
		}
		select {
		case <-tick.C:
		case <-t.network.ctx.Done():
			return
		}
	}
}

func (t *Transport) record(id raft.ServerID, term uint64, change func(*Progress)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.progress[id]
	if p.term > term {
		return
	} else if p.term < term {
		p = Progress{term: term}
	}
	change(&p)
	t.progress[id] = p
}

// Progress returns what was seen of a member in a term; the zero value if nothing.
func (t *Transport) Progress(id raft.ServerID, term uint64) Progress {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.progress[id]; p.term == term {
		return p
	}
	return Progress{}
}

// Prune frees what is held for nodes that are no longer members.
func (t *Transport) Prune(servers []raft.Server) {
	members := map[string]bool{}
	for _, s := range servers {
		members[string(s.ID)] = true
	}
	t.mu.Lock()
	for id := range t.progress {
		if !members[string(id)] {
			delete(t.progress, id)
		}
	}
	t.mu.Unlock()
	if t.network.Book.prune(members, time.Now().Add(-time.Minute)) {
		t.CloseStreams() // the only way to take connections out of the pool
	}
}
