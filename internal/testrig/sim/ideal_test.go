package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/wire"
)

// healthy is a random run with no fault, on a network so quick that calls do not
// overlap. Beside it runs one ideal limiter for each key, which is charged with what
// the fleet admits, so that every call can be compared in both directions.
type healthy struct {
	*World
	mode, window string
	limit        int
	maxKeys      int
	addresses    bool // a second rule limits each address

	rules        []*limit.Rule
	ideals       map[[2]string]*ideal
	calls        int
	editedAt     time.Duration
	largestLimit int // before or after any edit
	// collisions counts refusals that only a full table explains.
	collisions int
	err        error
}

type ideal struct {
	*limit.Budget
	refusedAt time.Duration
	busyAt    []time.Duration // the latest calls
	goes      []*Call
	// A pacer that refuses with nobody in its queue counts the pause as use, which warms
	// it a little. A checkpoint leaves that out.
	queuedUntil time.Duration
	pressed     bool
	leased      bool // ever
	droppable   bool // it has been idle under an earlier limit, and unused since
}

func (h *healthy) fields() string {
	fields := fmt.Sprintf("limit: %d%s, %s, per: user, max_keys: %d", h.limit, h.window, h.mode, h.maxKeys)
	if h.addresses {
		fields += "}, {name: address, resource: r, per: address, limit: 15/s"
	}
	return fields
}

func (h *healthy) compile(t testing.TB) {
	set, err := ruleSet(t, h.fields()).Resolved()
	must(err)
	h.rules = nil
	for i := range set.Rules {
		h.rules = append(h.rules, limit.Compile(&set.Rules[i], 1))
	}
}

func runHealthy(t testing.TB, config Config) *healthy {
	pick := New(config, ruleSet(t, "limit: 1/s")).Rand
	modes := append(rateModes(), "mode: concurrency")
	h := &healthy{mode: modes[config.Seed%uint64(len(modes))], ideals: map[[2]string]*ideal{}}
	h.limit, h.window = []int{1, 5, 12, 200}[pick.IntN(4)], []string{"/s", "/s", "/m", "/h"}[pick.IntN(4)]
	h.maxKeys, h.addresses = []int{1000000, 10}[pick.IntN(2)], pick.IntN(2) == 0
	if h.mode == "mode: concurrency" {
		h.window = ""
	}
	config.StandIns = true
	h.World = New(config, ruleSet(t, h.fields()))
	h.compile(t)
	for range 1 + pick.IntN(5) {
		h.Join(ruleSet(t, h.fields()))
	}
	h.Run(3 * time.Second)
	largest := []int64{1, 3, int64(h.limit) + 1}[pick.IntN(3)]
	for h.Now() < 9*time.Second && h.err == nil {
		if pick.IntN(700) == 0 {
			h.edit(t, max(1, h.limit*(1+pick.IntN(4))/2))
		}
		call := Call{Count: 1 + pick.Int64N(largest), Peek: pick.IntN(10) == 0, Expired: pick.IntN(10) == 0, Lasts: h.Between(time.Millisecond, 300*time.Millisecond)}
		switch call.Address = fmt.Sprint(pick.IntN(20)); pick.IntN(4) {
		case 0:
			call.Key = "hot"
		case 1:
			call.Key = fmt.Sprint("user", pick.IntN(30))
		case 2:
			call.Key = fmt.Sprint("new", h.calls)
		default:
			call.Key, call.Address = fmt.Sprint("guess", h.calls), "attacker"
		}
		asked := h.Clients[pick.IntN(len(h.Clients))].Ask(call)
		h.Run(2 * time.Microsecond)
		h.compare(asked)
		h.Run(h.Between(0, 8*time.Millisecond))
	}
	// Half the calls are for new keys, and each pair of those meets in one of 2¹⁶ hashed budgets
	// by chance. A collision of a user who comes back counts each time.
	chance := math.Pow(float64(h.calls)/2, 2) / 2 / (1 << 16)
	if h.err == nil && float64(h.collisions) > chance+8*math.Sqrt(chance) {
		h.err = fmt.Errorf("%d of %d calls were refused for a collision in a full table", h.collisions, h.calls)
	}
	return h
}

// edit changes the limit. The ideal limiters forget what has drained by then, which a
// node does only once it has swept the key.
func (h *healthy) edit(t testing.TB, limit int) {
	maps.DeleteFunc(h.ideals, func(name [2]string, k *ideal) bool {
		idle := name[0] == "r" && k.Idle(h.rules[0].Params, int64(origin+h.Now()))
		k.droppable = k.droppable || idle
		// An idle pacer that is still there makes a large count wait.
		return idle && !strings.Contains(h.mode, "throttling")
	})
	// A bucket that the node has not swept drains its old debt at the new rate.
	h.largestLimit = max(h.largestLimit, h.limit, limit)
	h.limit, h.editedAt = limit, h.Now()
	h.Push(ruleSet(t, h.fields()))
	h.compile(t)
	h.Run(time.Millisecond)
}

func (h *healthy) idealOf(r *limit.Rule, call *Call) *ideal {
	name := [2]string{r.Name, call.keyFor(r)}
	if h.ideals[name] == nil {
		h.ideals[name] = &ideal{Budget: limit.NewBudget(r.Params, int64(origin)), refusedAt: -time.Hour}
	}
	return h.ideals[name]
}

// compare judges a call by the ideal limiters, and charges them if it was admitted.
func (h *healthy) compare(call *Call) {
	h.calls++
	now := int64(origin + call.DecidedAt)
	fits, excused, leased := true, false, false
	var verdicts []limit.Verdict
	for _, r := range h.rules {
		k := h.idealOf(r, call)
		v := k.Check(r.Params, now, limit.Ask{Count: call.Count})
		k.busyAt = append(slices.DeleteFunc(k.busyAt, func(at time.Duration) bool { return at < h.Now()-250*time.Millisecond }), h.Now())
		// A key that is asked often enough may have leases out, of under a twentieth of
		// its limit, and its clients let freed tokens gather for up to 40 ms.
		busy := len(k.busyAt) > 1
		if busy && r.Params.Count >= wire.SmallestLeased {
			leased, k.leased = true, true
			excused = excused || !k.Check(r.Params, now, limit.Ask{Count: call.Count, Keep: 1 + int64(r.Params.Count/wire.SmallestLeased)}).OK
		}
		leased = leased || (k.leased && k.queuedUntil > call.DecidedAt) // its queue may date from before an edit
		excused = excused || (busy && h.Now()-k.refusedAt <= 41*time.Millisecond)
		excused = excused || (!r.Params.Windowed() && h.editedAt > 0 && h.Now()-h.editedAt < time.Duration(r.Params.Horizon)*time.Duration(h.largestLimit)/time.Duration(h.limit))
		// A key may get its warmth from a hashed budget, and has it by the numbers of when
		// it was last asked. It is then held to the mode's bound alone.
		if r.Params.Warms() && (h.maxKeys < 1000 || h.editedAt > 0 || k.pressed) {
			leased, excused = true, excused || !v.OK || r.Params.MaxWait > 0 || k.Warmth(r.Params, now) > 1/r.ColdFactor+1e-6
		}
		if !v.OK || v.Remaining == 0 {
			k.refusedAt = h.Now() + min(time.Duration(v.RetryAfter), time.Second)
		}
		// An idle pacer may have been dropped, and a new one lets any count pass.
		leased = leased || (!v.OK && !v.Never && (k.droppable || k.Idle(r.Params, now)))
		if !v.OK && !call.Peek {
			k.Refused(r.Params, now, v)
			k.pressed = k.pressed || (r.Params.MaxWait > 0 && k.queuedUntil <= call.DecidedAt)
		}
		fits, verdicts = fits && v.OK, append(verdicts, v)
	}
	switch {
	case !call.Decided || call.Fallback:
		h.err = fmt.Errorf("the leader did not decide %+v", *call)
	case call.Admitted && !fits && !leased:
		h.err = fmt.Errorf("one limiter would have refused %+v", *call)
	case !call.Admitted && fits && !excused && h.maxKeys < 1000:
		h.collisions++
		h.Notef("%+v was refused, though it fitted", *call)
	case !call.Admitted && fits && !excused:
		h.err = fmt.Errorf("one limiter would have admitted %+v", *call)
	}
	for i, r := range h.rules {
		if k := h.idealOf(r, call); call.Admitted && !call.Peek {
			if (k.droppable || k.Idle(r.Params, now)) && call.GoesAt == call.DecidedAt {
				k.Budget = limit.NewBudget(r.Params, int64(origin)) // the node may have dropped it
			}
			k.Spend(r.Params, now, call.Count, verdicts[i].Wait)
			k.queuedUntil, k.droppable = call.GoesAt, false
			// A paced lease that nobody used leaves a gap in the queue, of at most its size.
			gap := float64(call.GoesAt-call.DecidedAt-time.Duration(verdicts[i].Wait)) / r.Params.Interval()
			if leased && r.Params.MaxWait > 0 && gap >= 1 && gap <= r.Params.Count/wire.SmallestLeased*float64(len(h.Clients)) {
				k.Carry(r.Params, now, int64(origin+call.GoesAt), 1)
			}
			if r.Params.Slots() {
				h.After(call.Lasts-2*time.Microsecond, func() { k.Refund(r.Params, int64(origin+h.Now()), now, call.Count) })
			} else if leased && i == 0 {
				h.checkLeased(k, r.Params, call)
			}
		}
	}
}

// checkLeased holds a key whose tokens are charged before they are used to the mode's bound.
func (h *healthy) checkLeased(k *ideal, p *limit.Params, call *Call) {
	if k.goes = append(k.goes, call); call.Revision != k.goes[0].Revision {
		k.goes = []*Call{call}
	}
	const length = 800 * time.Millisecond
	tokens, largest := 0.0, int64(0)
	for _, other := range k.goes {
		if other.GoesAt > call.GoesAt-length && other.GoesAt <= call.GoesAt {
			tokens, largest = tokens+float64(other.Count), max(largest, other.Count)
		}
	}
	bound := modeBound(p, length) + p.Count/wire.SmallestLeased
	if !p.Windowed() {
		bound += float64(largest) // a mode that paces lets one call of any count pass
	}
	if tokens > bound {
		h.err = fmt.Errorf("%v tokens went in the %v before %+v, and the bound is %.1f", tokens, length, *call, bound)
	}
}

func TestWithAHealthyLeaderEachKeyIsDecidedAsOneLimiterWould(t *testing.T) {
	eachSeed(t, runs()/2, func(t *testing.T, seed uint64) (*World, string, error) {
		h := runHealthy(t, Config{Seed: seed})
		return h.World, h.fields(), h.err
	})
}
