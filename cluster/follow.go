package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/sluice/sluice/cluster/internal/peer"
	"github.com/sluice/sluice/cluster/internal/roster"
)

const (
	checkInEvery = 5 * time.Second
	firstRetry   = 25 * time.Millisecond
	lastRetry    = 500 * time.Millisecond
	// smallSurvey is the most addresses that a node calls at those intervals. Every node
	// without a leader calls every other, so with more it rests longer in proportion.
	smallSurvey = 5
)

// follower keeps a node in its cluster. Only the goroutine of follow uses it.
type follower struct {
	*Node
	heard    []string // addresses that other members know
	previous uint64   // the leader's index at the last check-in
	surveyed int      // addresses called in the last search

	troubled  time.Time // since when rounds have failed; zero after a check-in
	complaint string    // the last cause logged,
	logged    time.Time // and when
}

// follow checks in with the leader, and looks for one when there is none.
func (n *Node) follow() {
	f := follower{Node: n}
	retry := firstRetry
	for !n.leaving.Load() {
		leader, changed := n.Leader()
		var err error
		switch leader {
		case "":
			err = f.seek(changed)
		case n.address:
		default:
			err = f.checkIn(leader)
		}
		wait := checkInEvery
		if leader == "" || err != nil {
			wait, retry = retry/2+rand.N(retry), min(2*retry, lastRetry)
		} else {
			retry, f.troubled = firstRetry, time.Time{}
		}
		if leader == "" && f.surveyed > smallSurvey {
			wait = wait * time.Duration(f.surveyed) / smallSurvey
		}
		if err != nil && n.Err() == nil {
			f.complain(err)
		}
		select {
		case <-time.After(wait):
		case <-changed:
			// Most gaps are a transfer or an election, which need no search.
			if next, changed := n.Leader(); next == "" {
				select {
				case <-changed:
				case <-time.After(n.cfg.HeartbeatTimeout):
				case <-n.ctx.Done():
				}
			}
		case <-n.ctx.Done():
		}
		if n.Err() != nil {
			return
		}
	}
}

// complain says what the node lacks, once that has lasted longer than an election.
func (f *follower) complain(cause error) {
	if f.troubled.IsZero() {
		f.troubled = time.Now()
	}
	repeat := time.Minute
	if cause.Error() != f.complaint {
		repeat = 5 * time.Second
	}
	if time.Since(f.troubled) > f.electionTime() && time.Since(f.logged) > repeat {
		f.complaint, f.logged = cause.Error(), time.Now()
		f.log.Warn("waiting for the cluster", "cause", cause)
	}
}

// checkIn asks the leader to have this node as a member, which it may be already.
func (f *follower) checkIn(leader string) error {
	reply, err := f.network.Call(f.ctx, peer.Target{Address: leader}, peer.Request{Op: peer.OpJoin})
	if err != nil {
		return err
	}
	for id, reads := range reply.Readers { // for when this node leads, and one of them is down
		f.store.Readers.Set(id, reads)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checkedIn {
		f.needed = f.previous
	} else {
		f.checkedIn, f.needed = true, reply.Index
	}
	f.previous = reply.Index
	return nil
}

// seek makes one round of calls, and joins or founds a cluster if it can. News of a
// leader ends the round, which might otherwise wait for addresses that are silent.
func (f *follower) seek(news <-chan struct{}) error {
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	f.spawn(func() {
		select {
		case <-news:
			cancel()
		case <-ctx.Done():
		}
	})
	seeker := roster.Seeker{ID: f.store.ID, Cluster: f.store.Cluster(), Expect: f.cfg.Expect}
	seen, byDNS := f.survey(ctx, seeker.Cluster)
	seeker.MayFound, f.surveyed = f.cfg.Bootstrap || !byDNS, len(seen)
	if leader, _ := f.Leader(); leader != "" || ctx.Err() != nil || f.leaving.Load() {
		return nil
	}
	switch course := seeker.Decide(seen); {
	case course.Join == f.address:
		return nil // old news of this node, or of the one that had its address
	case course.Join != "":
		return f.checkIn(course.Join)
	case course.Found != nil:
		return f.found(course.Found)
	default:
		return errors.New(course.Wait)
	}
}
