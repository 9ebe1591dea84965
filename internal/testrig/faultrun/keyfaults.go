//go:build unix

package main

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
)

// faultKind says which bound a key has through a fault.
type faultKind int

const (
	// crash leaves one node deciding at a time. A key gets L, plus the grants that
	// were neither checkpointed nor replayed.
	crash faultKind = iota
	// split may leave two nodes deciding, and a key gets at most L from each.
	split
	// blackout leaves no node. A key gets at most L, and one token for each client.
	blackout
)

// keyFault is a harm that the keys of every mode must get through.
type keyFault struct {
	label string
	kind  faultKind
	span  time.Duration
	// grantsOn is how long after a crash the leader may grant what it can no longer checkpoint.
	grantsOn time.Duration
	harm     func(leader *faultrig.Node, crowds []*crowd) (undo func())
}

const faultSpan = 3 * time.Second

func killing(victims faultrig.Cluster) (undo func()) {
	victims.Kill()
	return victims.Start
}

func killLeader(*trial) keyFault {
	return keyFault{label: "leader killed", kind: crash, span: faultSpan, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		return killing(faultrig.Cluster{leader})
	}}
}

func loseQuorum(t *trial) keyFault {
	return keyFault{label: "two nodes killed", kind: crash, span: 20 * time.Second, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		return killing(faultrig.Cluster{leader, t.nodes.Without(leader)[0]})
	}}
}

func killFollowers(t *trial) keyFault {
	return keyFault{label: "both followers killed", kind: crash, span: faultSpan, grantsOn: time.Second, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		return killing(t.nodes.Without(leader))
	}}
}

func killAll(t *trial) keyFault {
	return keyFault{label: "all servers killed", kind: blackout, span: faultSpan, harm: func(*faultrig.Node, []*crowd) func() {
		return killing(t.nodes)
	}}
}

func pauseLeader(*trial) keyFault {
	return keyFault{label: "leader paused", kind: split, span: faultSpan, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		leader.Pause()
		return leader.Resume
	}}
}

func delayLeader(t *trial) keyFault {
	proxies := t.behindProxies()
	return keyFault{label: "leader slow", kind: split, span: faultSpan, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		proxies[leader].Delay(80 * time.Millisecond)
		return func() { proxies[leader].Delay(0) }
	}}
}

// stutterLeader stops the leader for too long for its clients, and too briefly for Raft.
func stutterLeader(t *trial) keyFault {
	return keyFault{label: "leader stutters", kind: split, span: faultSpan, harm: func(leader *faultrig.Node, _ []*crowd) func() {
		stop := make(chan struct{})
		var stuttering sync.WaitGroup
		stuttering.Go(func() {
			for {
				leader.Pause()
				time.Sleep(80 * time.Millisecond)
				leader.Resume()
				select {
				case <-time.After(120 * time.Millisecond):
				case <-stop:
					return
				}
			}
		})
		undo := sync.OnceFunc(func() {
			close(stop)
			stuttering.Wait()
		})
		t.Cleanup(undo)
		return undo
	}}
}

// cutLeaderOff leaves half of each crowd with the leader, and half with the followers.
func cutLeaderOff(t *trial) keyFault {
	return keyFault{label: "leader cut off", kind: split, span: faultSpan, harm: func(leader *faultrig.Node, crowds []*crowd) func() {
		withLeader, withFollowers := []faultrig.Member{leader}, []faultrig.Member{}
		for _, c := range crowds {
			withLeader, withFollowers = append(withLeader, c.halves[0]), append(withFollowers, c.halves[1])
		}
		healOne, healOther := t.Cut(t.nodes.Without(leader), withLeader...), t.Cut(faultrig.Cluster{leader}, withFollowers...)
		return func() {
			healOne()
			healOther()
		}
	}}
}
