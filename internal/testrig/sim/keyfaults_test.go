package sim

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
)

// The kinds of fault for which a key's bound is published.
const (
	crash    = "crash"     // one node decides at a time
	split    = "two nodes" // the leader and a stand-in may both decide
	noNode   = "no node"   // clients decide alone
	faultAt  = 5 * time.Second
	keyLimit = 12

	clientDiesAfter = 500 * time.Millisecond
)

// keyRun is one fault under a rule with `per`, with keys that are flooded from all
// clients in turn and users who keep within their limit.
type keyRun struct {
	*World
	fields   string
	kind     string
	deciders float64 // nodes that may each give a key its limit
	params   *limit.Params
	largest  int64
	healedAt time.Duration
	turn     int
}

func runKeys(t testing.TB, config Config) *keyRun {
	pick := New(config, ruleSet(t, "limit: 1/s")).Rand
	config.Delay = []time.Duration{lan, lan, 2 * time.Millisecond}[pick.IntN(3)]
	config.Drift, config.StandIns = 0.001*pick.Float64(), true
	modes := append(rateModes(), "mode: concurrency", "mode: leaky-bucket", "mode: throttling, max_wait: 0s")
	mode, window := modes[config.Seed%uint64(len(modes))], []string{"/s", "/h", "/h"}[pick.IntN(3)]
	if strings.Contains(mode, "concurrency") {
		window = ""
	}
	r := &keyRun{fields: fmt.Sprintf("limit: %d%s, %s, per: user", keyLimit, window, mode), largest: 1 + 2*pick.Int64N(2)}
	r.World = New(config, ruleSet(t, r.fields))
	for range []int{2, 5, 5, 20}[pick.IntN(4)] {
		r.Join(ruleSet(t, r.fields))
	}
	r.params = r.Clients[0].Rule().Params
	r.Run(time.Second)
	r.flood("spent", 0)
	r.flood("fresh", faultAt-r.Now()+r.Between(-300*time.Millisecond, time.Second))
	r.innocents()
	r.After(faultAt-r.Now()-r.Between(20*time.Millisecond, 400*time.Millisecond), r.spendHalf)
	r.After(faultAt-r.Now()+200*time.Millisecond, r.spendHalf)
	r.Run(faultAt - r.Now())
	r.fault()
	r.Run(r.healedAt + 5*time.Second - r.Now())
	return r
}

// next is the living client whose turn it is.
func (r *keyRun) next() *Client {
	for r.turn++; !r.Clients[r.turn%len(r.Clients)].Alive(); {
		r.turn++
	}
	return r.Clients[r.turn%len(r.Clients)]
}

func (r *keyRun) flood(key string, after time.Duration) {
	r.After(after, func() {
		count := 1 + r.Rand.Int64N(r.largest)
		if r.Rand.IntN(50) == 0 {
			count = 100 * keyLimit // it must widen nothing
		}
		if strings.Contains(r.fields, "throttling") || strings.Contains(r.fields, "smooth") {
			count = 1 // a mode that paces admits any count
		}
		r.next().Ask(Call{Key: key, Count: count, Lasts: r.Between(50*time.Millisecond, 900*time.Millisecond)})
		r.flood(key, r.Between(time.Millisecond, 30*time.Millisecond))
	})
}

// innocents are new users who make one call each.
func (r *keyRun) innocents() {
	r.After(r.Between(time.Millisecond, 40*time.Millisecond), func() {
		r.next().Ask(Call{Key: fmt.Sprint("user", len(r.Calls)), Lasts: time.Millisecond})
		r.innocents()
	})
}

// spendHalf spends a little of the key "half", one call after another.
func (r *keyRun) spendHalf() {
	for i := range 3 {
		r.After(time.Duration(i)*5*time.Millisecond, func() { r.Clients[len(r.Clients)-1].Ask(Call{Key: "half", Lasts: time.Millisecond}) })
	}
}

func (r *keyRun) fault() {
	election, length := r.Between(400*time.Millisecond, 2500*time.Millisecond), r.Between(time.Second, 6*time.Second)
	r.kind, r.deciders, r.healedAt = split, 2, r.Now()+max(election, length)
	switch choice := r.Rand.IntN(10); choice {
	case 0, 1, 2, 3, 4:
		r.kind, r.deciders = crash, 1
		r.crash(choice, election, length)
	case 5:
		r.PauseLeader(length, election)
	case 6:
		r.SlowLeader(r.Between(30*time.Millisecond, 300*time.Millisecond), length)
	case 7:
		for at := time.Duration(0); at < length; at += 200 * time.Millisecond {
			r.After(at, func() { r.PauseLeader(80*time.Millisecond, time.Hour) })
		}
	case 8:
		r.Partition(r.Clients[:1+r.Rand.IntN(len(r.Clients))], r.Between(200*time.Millisecond, 800*time.Millisecond), election, length)
	default:
		r.kind, r.deciders = noNode, 1
		r.KillAll(length)
	}
}

func (r *keyRun) crash(choice int, election, length time.Duration) {
	switch choice {
	case 0:
		r.KillLeader(election)
	case 1: // with the quorum, and the first stand-in, at once or later
		r.KillLeader(length)
		r.After(r.Between(0, length/2), func() { r.KillStandIn(length / 2) })
	case 2: // the client that spent from the stand-in dies before it can tell a leader
		r.KillLeader(length)
		r.After(clientDiesAfter, []func(){r.Clients[len(r.Clients)-1].Kill, r.Clients[len(r.Clients)-1].Close}[r.Rand.IntN(2)])
	case 3: // the first stand-in's replica is stale
		r.CutStandIn(length + 3*time.Second)
		r.After(3*time.Second, func() { r.KillLeader(election) })
		r.healedAt += 3 * time.Second
	default:
		r.KillLeader(length)
	}
}

func (r *keyRun) admissionsOf(key string) []*Call {
	return slices.DeleteFunc(r.admissions(), func(c *Call) bool { return c.Key != key })
}

// inTransit reports a call that was made while grants were on their way from one node to another.
func (r *keyRun) inTransit(c *Call) bool {
	return slices.ContainsFunc(r.Moves, func(at time.Duration) bool { return (c.AskedAt-at).Abs() <= 4*r.Delay && at >= faultAt })
}

// unreplayed reports a grant of one stand-in that the next had not been told of when it
// made one of its own, or whose client died first. A client sends its log every 20 ms, and
// notices that this is due at its next tick.
func (r *keyRun) unreplayed(c *Call, calls []*Call) bool {
	soon := func(at time.Duration) bool {
		return at >= c.DecidedAt && at-c.DecidedAt <= 40*time.Millisecond+4*r.Delay
	}
	return c.StandIn != "" && ((!c.Client.Alive() && soon(faultAt+clientDiesAfter)) || slices.ContainsFunc(calls, func(next *Call) bool {
		return next.StandIn != "" && next.StandIn != c.StandIn && soon(next.DecidedAt)
	}))
}

// decidedByClose reports a call that was waiting when its client closed, and so had no node.
func decidedByClose(c *Call) bool {
	return !c.Client.Alive() && c.StandIn == "" && c.DecidedAt == faultAt+clientDiesAfter
}

// allowed is the published bound on a key, given what one limiter allows and the calls in question.
func (r *keyRun) allowed(one float64, calls []*Call) float64 {
	bound := r.deciders * one
	if r.kind == noNode {
		// The limit among all clients, and one token each, on top of what nodes had granted.
		bound += one + float64(len(r.Clients))
		if r.params.MaxWait > 0 {
			bound += float64(len(r.Clients)) * float64(r.largest-1) // each has a queue, which a call's tokens leave together
		}
	}
	for _, c := range calls {
		if r.inTransit(c) || r.unreplayed(c, calls) || decidedByClose(c) {
			bound += float64(c.Count)
		}
	}
	return bound
}

func (r *keyRun) check() error {
	for _, check := range []func() error{r.checkWaits, r.checkInnocents, r.checkFloods, r.checkSpent, r.checkCountedOnce} {
		if err := check(); err != nil {
			return fmt.Errorf("%s: %w", r.kind, err)
		}
	}
	return nil
}

func (r *keyRun) checkWaits() error {
	for _, c := range r.Calls {
		if c.Decided && c.RetryAfter > max(time.Duration(2*r.params.Horizon), 5*time.Millisecond) && c.Count <= r.largest {
			return fmt.Errorf("%+v was told to retry later than the rule could ask", *c)
		}
	}
	return r.World.checkWaits()
}

func (r *keyRun) checkInnocents() error {
	calls, refused := 0, 0
	for _, c := range r.Calls {
		if strings.HasPrefix(c.Key, "user") && c.Decided {
			if calls++; !c.Admitted {
				refused++
			}
		}
	}
	if refused*100 >= calls {
		return fmt.Errorf("%d of %d users were refused their first call", refused, calls)
	}
	return nil
}

func (r *keyRun) checkFloods() (err error) {
	for _, key := range []string{"spent", "fresh"} {
		calls := r.admissionsOf(key)
		length := min(time.Duration(r.params.Window)*8/10, time.Minute)
		for i, first := range calls {
			within := calls[i:]
			one := r.params.Count
			if r.params.Slots() {
				within = slices.DeleteFunc(slices.Clone(calls[:i+1]), func(c *Call) bool { return c.GoesAt+c.Lasts <= first.GoesAt || !c.Client.Alive() })
			} else {
				if end := slices.IndexFunc(within, func(c *Call) bool { return c.GoesAt >= first.GoesAt+length }); end >= 0 {
					within = within[:end]
				}
				one = modeBound(r.params, length+2*r.Delay+2*time.Millisecond)
				if r.params.MaxWait > 0 {
					one += float64(r.largest - 1) // the tokens of one call leave a queue together
				}
			}
			if tokens, bound := tokensOf(within), r.allowed(one, within); tokens > bound {
				return fmt.Errorf("%s had %v tokens around %v, and the bound is %.1f", key, tokens, first.GoesAt, bound)
			}
		}
	}
	return nil
}

func tokensOf(calls []*Call) (tokens float64) {
	for _, c := range calls {
		tokens += float64(c.Count)
	}
	return tokens
}

// exact reports a rule whose budget neither refills nor warms during a run.
func (r *keyRun) exact() bool {
	return r.params.Window >= int64(time.Hour) && !r.params.Warms() && r.params.Burst() >= keyLimit
}

func (r *keyRun) checkSpent() error {
	if r.params.Window < int64(time.Hour) || r.params.Warms() {
		return nil
	}
	more := tokensOf(slices.DeleteFunc(r.admissionsOf("spent"), func(c *Call) bool { return c.AskedAt < faultAt }))
	// With no node in reach, each client that has not been refused yet has its share.
	var bound float64
	for _, c := range r.Clients {
		heard := func(call *Call) bool {
			return call.Client == c && call.Key == "spent" && call.Count == 1 && !call.Admitted && call.DecidedAt < faultAt
		}
		if r.kind == noNode && !slices.ContainsFunc(r.Calls, heard) {
			bound += math.Ceil(max(keyLimit, r.params.Burst()) / float64(len(r.Clients)))
		}
	}
	if more > bound {
		return fmt.Errorf("a spent key got %v more, and the bound is %v", more, bound)
	}
	return nil
}

// checkCountedOnce asks the leader what the key "half" has used, after the fault has healed.
func (r *keyRun) checkCountedOnce() error {
	if !r.exact() {
		return nil
	}
	usage := r.Clients[0].Usage("half")
	r.Run(Timeout)
	admitted, unanswered := 0, 0
	for _, c := range r.Calls {
		if c.Key == "half" && c.Admitted {
			admitted++
		}
		// A grant whose answer was lost stays charged.
		if c.Key == "half" && (c.Fallback || !c.Decided) && (c.DecidedAt-c.AskedAt > 2*r.Delay || r.inTransit(c)) {
			unanswered++
		}
	}
	if used := int(usage.Used); used < admitted || used > admitted+unanswered {
		return fmt.Errorf("a key was admitted %d times, %d answers may have been lost, and the leader counts %d", admitted, unanswered, used)
	}
	return nil
}

func TestAKeysLimitHoldsThroughEachFaultInRandomRuns(t *testing.T) {
	eachSeed(t, runs(), func(t *testing.T, seed uint64) (*World, string, error) {
		r := runKeys(t, Config{Seed: seed})
		return r.World, r.fields, r.check()
	})
}
