//go:build unix

package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/rules"
)

// keyRule is a rule with `per`. None gives a token back within a scenario, so
// that a key's limit is one number.
type keyRule struct {
	name, fields string
	strict       bool
	slots        bool // a concurrency rule, whose slots are never checkpointed

	// The rest is what one local limiter does with the rule.
	limit        int  // the calls that it admits for a new key
	refusesHuge  bool // it does not admit a huge count for a new key
	longestRetry time.Duration
}

const hugeCount = 1_000_000

func (r keyRule) item() string {
	return fmt.Sprintf("{resource: %s, per: user, strict: %t, %s}", r.name, r.strict, r.fields)
}

func (t *trial) keyRules() []keyRule {
	list := []keyRule{
		{name: "default", fields: "limit: 20/d"},
		{name: "login", fields: "limit: 5/m"},
		{name: "leased", fields: "limit: 100/h"},
		{name: "strict", fields: "limit: 20/d", strict: true},
		{name: "fixed-window", fields: "mode: fixed-window, limit: 20/d"},
		{name: "sliding-log", fields: "mode: sliding-log, limit: 20/d"},
		{name: "token-bucket", fields: "mode: token-bucket, limit: 20/d"},
		{name: "leaky-bucket", fields: "mode: leaky-bucket, limit: 20/d, burst: 19, nodelay: true"},
		{name: "throttling", fields: "mode: throttling, limit: 20/d"},
		{name: "smooth", fields: "mode: smooth, limit: 20/d"},
		{name: "warm-up", fields: "mode: warm-up, limit: 20/d, warm_up: 30d"},
		{name: "warm-up-throttling", fields: "mode: warm-up-throttling, limit: 20/d, warm_up: 30d"},
		{name: "smooth-warm-up", fields: "mode: smooth-warm-up, limit: 20/d, warm_up: 30d"},
		{name: "concurrency", fields: "mode: concurrency, limit: 2", slots: true},
	}
	for i := range list {
		t.tryLocally(&list[i])
	}
	return list
}

func (t *trial) tryLocally(r *keyRule) {
	set, err := rules.Parse([]byte("rules: [" + r.item() + "]"))
	t.Must(err)
	local, err := flow.New(set)
	t.Must(err)
	ask := func(user string, count int) flow.Decision {
		return local.Try(t.Context(), flow.Request{Resource: r.name, Count: count, Labels: map[string]string{"user": user}})
	}
	r.refusesHuge = !ask("greedy", hugeCount).Allowed
	d := ask("plain", 1)
	for ; d.Allowed; d = ask("plain", 1) {
		r.limit++
	}
	r.longestRetry = max(d.RetryAfter, set.Rules[0].Limit.Window)
}

// role is the story of one key under each rule. It is also the key's number.
type role uint8

const (
	spentKey   role = iota // used up a second before the fault, and flooded from the fault on
	liveKey                // half spent in the second up to the fault, and flooded from then on
	freshKey               // flooded from the fault on
	meteredKey             // half spent during the fault, and flooded once that has healed
	visitor                // many keys, each of which asks for half its limit
	greedy                 // asks for a huge count of the fresh key before the fault
	roles
)

func loadID(rule int, r role) uint8 { return uint8(rule)*uint8(roles) + uint8(r) }

// The times of a scenario.
const (
	spendFor   = 1500 * time.Millisecond
	restFor    = 1250 * time.Millisecond // a second, and the checkpoint before it
	meterAfter = time.Second             // into the fault
)

// keyRun is one fault, met by some crowds at once.
type keyRun struct {
	*trial
	keyFault
	rules  []keyRule
	crowds []*crowd

	struck, healed, drained calls.Instant
}

// largeCrowd is the size from which a crowd meets a fault by itself, since it keeps two cores busy.
const largeCrowd = 100

func keysThrough(newFault func(*trial) keyFault) func(*trial) {
	return func(t *trial) {
		fault, rules := newFault(t), t.keyRules()
		t.startServers()
		var rounds [][]int
		for i, size := range slices.Sorted(slices.Values(t.sizes.fleets)) {
			if i == 0 || size >= largeCrowd {
				rounds = append(rounds, nil)
			}
			rounds[len(rounds)-1] = append(rounds[len(rounds)-1], size)
		}
		for _, sizes := range rounds {
			k := &keyRun{trial: t, keyFault: fault, rules: rules}
			k.play(sizes)
			for _, c := range k.crowds {
				k.judge(c)
				c.halves[0].Stop()
				c.halves[1].Stop()
			}
		}
	}
}

func (k *keyRun) play(sizes []int) {
	// The fixed window must not turn during the scenario.
	const day = 24 * time.Hour
	if left := day - calls.Now()%day; left < 2*time.Minute {
		k.Sleep(left)
	}
	var items []string
	for _, r := range k.rules {
		items = append(items, r.item())
	}
	for _, size := range sizes {
		k.crowds = append(k.crowds, k.gather(size, items...))
	}

	k.offer(spentKey, k.flood)
	k.Sleep(spendFor)
	leader := k.nodes.Leader()
	k.offer(spentKey, func(*crowd, keyRule) faultrig.Load { return faultrig.Load{} })
	if k.kind == blackout {
		k.offer(greedy, hugeAtEachClient)
	}
	k.offer(visitor, k.visiting)
	k.offer(liveKey, halfIn(restFor))
	k.Sleep(restFor)

	k.struck = calls.Now()
	undo := k.harm(leader, k.crowds)
	for _, r := range []role{spentKey, liveKey, freshKey} {
		k.offer(r, k.flood)
	}
	k.Sleep(meterAfter)
	k.offer(meteredKey, halfIn(time.Second))
	k.Sleep(k.span - meterAfter)
	k.healed = calls.Now()
	undo()

	k.nodes.AwaitReady()
	for _, c := range k.crowds {
		c.awaitLeader()
	}
	k.Sleep(time.Second) // for the reports of what was spent meanwhile
	k.drained = calls.Now()
	k.offer(meteredKey, k.flood)
	k.Sleep(spendFor)
	for _, c := range k.crowds {
		c.rest()
	}
}

// offer gives a role its load, under every rule and in every crowd.
func (k *keyRun) offer(r role, shape func(*crowd, keyRule) faultrig.Load) {
	for _, c := range k.crowds {
		var loads []faultrig.Load
		for i, rule := range k.rules {
			load := shape(c, rule)
			load.ID, load.Resource = loadID(i, r), rule.name
			if load.Keys == 0 {
				load.Keys, load.FirstKey, load.Keep = 1, uint32(r), rule.slots
			}
			loads = append(loads, load)
		}
		c.offer(loads...)
	}
}

// flood uses a key up within a second, and comes round to every client within a fault.
func (k *keyRun) flood(c *crowd, r keyRule) faultrig.Load {
	return faultrig.Load{Rate: max(1.25*float64(r.limit), float64(c.size)/k.span.Seconds())}
}

func halfIn(span time.Duration) func(*crowd, keyRule) faultrig.Load {
	return func(_ *crowd, r keyRule) faultrig.Load {
		return faultrig.Load{Calls: r.limit / 2, Rate: float64(r.limit/2) / span.Seconds()}
	}
}

func (k *keyRun) visiting(c *crowd, r keyRule) faultrig.Load {
	const mostCalls = 6 // so that a fault sees many visitors
	calls := min(r.limit/2, mostCalls)
	if k.kind == blackout {
		// A visitor is then promised a share at each client, and comes to half of them.
		calls = min(calls, c.size/2*max(1, r.limit/c.size))
	}
	return faultrig.Load{Rate: 20, FirstKey: firstVisitor, Keys: visitors, CallsPerKey: uint32(calls)}
}

func hugeAtEachClient(c *crowd, r keyRule) faultrig.Load {
	if !r.refusesHuge {
		return faultrig.Load{}
	}
	return faultrig.Load{Rate: float64(c.size), Calls: c.size, Count: hugeCount, Keys: 1, FirstKey: uint32(freshKey)}
}
