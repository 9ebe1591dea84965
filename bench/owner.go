package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/flow"
)

const (
	spentLimit, spentWindow = 5, time.Minute
	spentKey                = "victim"
	spentClients            = 10
	// noticeAfter is when the benchmark does the work of a peer's failure detector.
	noticeAfter = time.Second
	// callTimeout is Sluice's default Timeout, which the peers' callers are given too.
	callTimeout = 50 * time.Millisecond
)

// spentKeyRig is a limiter of several processes, which has a rule of 5/m.
type spentKeyRig struct {
	name string
	// ask makes a call for the key, through one of the clients.
	ask func(client int) (admitted bool, err error)
	// kill ends the process that decides for the key, and notice tells the others.
	kill, notice func()
}

// ownerKilled spends a key, kills the process that owns it, and goes on asking.
func (b *bench) ownerKilled() {
	b.table("Limiter", "Admitted before the kill", "Admitted after it", "Calls after it", "Of those, failed")
	for _, start := range []func() spentKeyRig{b.spentSluice, b.spentRedis, b.spentGubernator} {
		b.scoped(func() {
			rig := start()
			before := b.flood(rig, 500*time.Millisecond)
			if before.admitted.Load() != spentLimit {
				check(fmt.Errorf("%s admitted %d under a limit of %d, with no fault", rig.name, before.admitted.Load(), spentLimit))
			}
			b.sleep(time.Second) // it is checkpointed, or replicated
			rig.kill()
			unnoticed := b.flood(rig, noticeAfter)
			rig.notice()
			noticed := b.flood(rig, 2*time.Second)
			if noticed.failed.Load() == noticed.calls {
				check(fmt.Errorf("%s did not recover", rig.name))
			}
			b.row(rig.name, whole(spentLimit), whole(int(unnoticed.admitted.Load()+noticed.admitted.Load())),
				whole(int(unnoticed.calls+noticed.calls)), whole(int(unnoticed.failed.Load()+noticed.failed.Load())))
		})
	}
}

type outcomes struct {
	calls            int64
	admitted, failed atomic.Int64
}

// flood makes 100 calls a second, through each client in turn, without waiting for answers.
func (b *bench) flood(rig spentKeyRig, span time.Duration) *outcomes {
	const every = 10 * time.Millisecond
	result := &outcomes{calls: int64(span / every)}
	var calls sync.WaitGroup
	defer calls.Wait()
	began := time.Now()
	for i := range int(result.calls) {
		calls.Go(func() {
			if admitted, err := rig.ask(i % spentClients); err != nil {
				result.failed.Add(1)
			} else if admitted {
				result.admitted.Add(1)
			}
		})
		b.sleep(time.Until(began.Add(time.Duration(i+1) * every)))
	}
	return result
}

func (b *bench) spentSluice() spentKeyRig {
	nodes := b.cluster(3)
	controllers := b.join(nodes[0], parse("rules: [{resource: login, per: user, limit: %d/m}]", spentLimit), spentClients)
	leader, _ := b.leaderOf(nodes)
	// A client that has been refused repeats that by itself. Half of them have
	// not asked before the kill, so that the nodes' memory is what is measured.
	var killed atomic.Bool
	return spentKeyRig{
		name: "Sluice, three nodes",
		ask: func(client int) (bool, error) {
			if !killed.Load() {
				client /= 2
			}
			d := decide(controllers[client], flow.Request{Resource: "login", Labels: map[string]string{"user": spentKey}})
			if !d.Allowed && d.Reason != flow.ReasonLimit {
				return false, d.Err()
			}
			return d.Allowed, nil
		},
		kill: func() {
			killed.Store(true)
			check(leader.Kill())
		},
		notice: func() {}, // its nodes do that themselves
	}
}

func (b *bench) spentRedis() spentKeyRig {
	primary, replica := b.replicatedRedis()
	var serving atomic.Pointer[redisServer]
	serving.Store(&primary)
	return spentKeyRig{
		name: "Redis with one replica",
		ask: func(int) (bool, error) {
			ctx, cancel := context.WithTimeout(b.ctx, callTimeout)
			defer cancel()
			return increx(ctx, serving.Load().control, spentKey, spentLimit, spentWindow)
		},
		kill: func() { check(primary.Kill()) },
		notice: func() {
			must(replica.do(b.ctx, "REPLICAOF", "NO", "ONE"))
			serving.Store(&replica)
		},
	}
}

func (b *bench) spentGubernator() spentKeyRig {
	peers := b.gubernator(3)
	// A call of another peer says who the owner is, and one with a limit of 0 spends nothing of the real one.
	_, address, err := peers[0].ask(b.ctx, spentKey, 0, time.Millisecond)
	check(err)
	at := max(0, slices.IndexFunc(peers, func(p gubernatorPeer) bool { return p.address == address }))
	if address != "" && peers[at].address != address {
		check(errors.New("the owner of the key is no known peer: " + address))
	}
	b.sleep(10 * time.Millisecond) // that call's window ends
	owner, others := peers[at], slices.Delete(slices.Clone(peers), at, at+1)
	return spentKeyRig{
		name: "Gubernator, three peers",
		ask: func(client int) (bool, error) {
			ctx, cancel := context.WithTimeout(b.ctx, callTimeout)
			defer cancel()
			admitted, _, err := others[client%len(others)].ask(ctx, spentKey, spentLimit, spentWindow)
			return admitted, err
		},
		kill:   func() { check(owner.Kill()) },
		notice: func() { introduce(others) },
	}
}
