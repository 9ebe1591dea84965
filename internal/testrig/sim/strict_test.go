package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// spent is the state of a strict quota: the tokens that were surely charged, and
// those of calls that got no answer and so may have been.
type spent struct{ sure, perhaps int64 }

// quotaModel is one counter that nothing ever takes past its limit, and that
// refuses only when it may be full.
func quotaModel(limit int64) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return spent{} },
		Step: func(state, input, _ any) (bool, any) {
			s, _ := state.(spent)
			call, _ := input.(*Call)
			switch {
			case call.Admitted:
				s.sure += call.Count
				return s.sure <= limit, s
			case call.Unavailable || !call.Decided:
				s.perhaps += call.Count
				return true, s
			}
			return s.sure+s.perhaps+call.Count > limit, s
		},
	}
}

// quotaHistory runs calls against a quota through repeated failures.
func quotaHistory(t *testing.T, seed uint64, fields string) (*World, []porcupine.Operation) {
	set := ruleSet(t, fields)
	w := New(Config{Seed: seed, Delay: 2 * time.Millisecond}, set)
	for range 3 {
		w.Join(set)
	}
	w.Run(time.Second)
	for _, c := range w.Clients {
		c.Offer(steady(20), func() Call { return Call{Count: 1 + w.Rand.Int64N(3)} })
	}
	for w.Now() < 9*time.Second {
		w.Run(w.Between(100*time.Millisecond, 900*time.Millisecond))
		election := w.Between(100*time.Millisecond, 400*time.Millisecond)
		switch choice := w.Rand.IntN(5); {
		case !w.HasLeader():
		case choice == 0:
			w.HandOver()
		case choice == 1:
			w.IsolateLeader(time.Second, election)
		case choice == 2:
			w.PauseLeader(500*time.Millisecond, election)
		default:
			// The client dies with the leader, so nobody is left to tell of its tokens.
			w.KillLeader(election)
			victim := w.Clients[len(w.Clients)-1]
			victim.Kill()
			w.Join(set).Offer(steady(20), plain)
		}
	}
	w.Run(10 * time.Second)
	var history []porcupine.Operation
	for _, call := range w.Calls {
		// A call that was refused on the spot for want of a leader never reached one.
		if call.Unavailable && call.DecidedAt == call.AskedAt {
			continue
		}
		op := porcupine.Operation{Input: call, Call: int64(call.AskedAt), Return: int64(call.DecidedAt)}
		if call.Unavailable || !call.Decided {
			op.Return = op.Call // what it may do, it may do from the start
		}
		history = append(history, op)
	}
	return w, history
}

func TestAStrictQuotaIsLinearizable(t *testing.T) {
	for seed := range uint64(runs() / 10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w, history := quotaHistory(t, seed, "limit: 300/d, strict: true")
			if !porcupine.CheckOperations(quotaModel(300), history) {
				t.Errorf("no order of the calls explains their answers\n%s", w.Transcript())
			}
			if admitted, _ := w.admitted(nil); admitted < 150 {
				t.Errorf("only %v were admitted, so the limit was never tested\n%s", admitted, w.Transcript())
			}
		})
	}
}

func TestTheSameQuotaWithoutStrictIsNot(t *testing.T) {
	for seed := range uint64(40) {
		_, history := quotaHistory(t, seed, "limit: 300/d, fallback: block")
		if !porcupine.CheckOperations(quotaModel(300), history) {
			return
		}
	}
	t.Error("the check cannot tell a strict rule from another")
}
