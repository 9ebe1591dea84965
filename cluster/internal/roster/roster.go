// Package roster decides who founds a cluster, who votes and who is removed. It
// has no clock and does no I/O.
package roster

import (
	"slices"
	"time"
)

// MaxMembers is the most nodes that a cluster admits.
const MaxMembers = 256

// Seat is the leader's view of one member.
type Seat struct {
	ID, Address   string
	Voter, Leader bool
	// Live says that the member answers, and Untried that no call has ended yet.
	Live, Untried bool
	// CaughtUp says that it is live and has nearly the whole log, up to Match.
	CaughtUp bool
	Match    uint64
	Leaving  bool
	Silent   time.Duration // since it last answered, or since the leader first tried
}

// Roster is the leader's view of all members.
type Roster []Seat

// Change is a kind of step.
type Change int

// The changes. Raft makes one at a time, so a plan is always one step.
const (
	None Change = iota
	Promote
	Demote
	Remove
	Wait // the answer depends on a member that is about to be ready
)

// Step is one change to one member.
type Step struct {
	Change Change
	Seat   Seat
}

// Voters returns how many of n nodes should vote. A fourth adds no safety.
func Voters(n int) int {
	if n == 4 {
		return 3
	}
	return min(n, 5)
}

// Find returns the member with an ID.
func (r Roster) Find(id string) (Seat, bool) {
	return r.best(func(s Seat) bool { return s.ID == id }, furthest)
}

func (r Roster) count(is func(Seat) bool) (n int) {
	for _, s := range r {
		if is(s) {
			n++
		}
	}
	return n
}

func furthest(a, b Seat) bool { return a.Match > b.Match }
func quietest(a, b Seat) bool { return a.Silent > b.Silent }

func (r Roster) best(is func(Seat) bool, better func(a, b Seat) bool) (best Seat, ok bool) {
	for _, s := range r {
		if is(s) && (!ok || better(s, best)) {
			best, ok = s, true
		}
	}
	return best, ok
}

func votes(s Seat) bool    { return s.Voter }
func follows(s Seat) bool  { return s.Voter && !s.Leader }
func isSpare(s Seat) bool  { return !s.Voter && s.CaughtUp && !s.Leaving }
func isComing(s Seat) bool { return !s.Leader && !s.Leaving && !s.CaughtUp && (s.Live || s.Untried) }

// Tend returns the next step towards three or five live voters and no dead members.
// It never leaves fewer than three voters for good: a dead one may return, and two
// are no safer.
func (r Roster) Tend(deadAfter time.Duration) Step {
	if s, ok := r.best(func(s Seat) bool { return !s.Voter && s.Silent >= deadAfter }, quietest); ok {
		return Step{Remove, s}
	}
	voters := r.count(votes)
	want := Voters(r.count(func(s Seat) bool { return isSpare(s) || s.Voter && s.Silent < deadAfter }))
	spare, haveSpare := r.best(isSpare, furthest)
	quiet, _ := r.best(follows, quietest)
	switch {
	case haveSpare && quiet.Silent >= deadAfter/6:
		// Dropping a silent vote first never makes the quorum harder to reach.
		return Step{Demote, quiet}
	case haveSpare && voters < want:
		return Step{Promote, spare}
	case voters > max(want, 3):
		return Step{Demote, quiet}
	}
	return Step{}
}

// Release returns the next step in letting a stopping member go, or None when done.
// A voter with a disk and no replacement stays, since it is probably just restarting.
// forGood says that it has no disk; patient allows Wait.
func (r Roster) Release(id string, forGood, patient bool) Step {
	leaver, ok := r.Find(id)
	if !ok || leaver.Leader {
		return Step{}
	}
	if !leaver.Voter {
		return Step{Remove, leaver}
	}
	voters := r.count(votes)
	// An even count means that the replacement is in, or that this vote adds no safety.
	surplus := voters%2 == 0
	if !surplus {
		if spare, ok := r.best(isSpare, furthest); ok {
			return Step{Promote, spare}
		}
		if patient && slices.ContainsFunc(r, func(s Seat) bool { return !s.Voter && isComing(s) }) {
			return Step{Change: Wait}
		}
	}
	staying := r.count(func(s Seat) bool { return s.Voter && s.Live && s.ID != id })
	switch quorate := staying > (voters-1)/2; {
	case !surplus && !forGood:
		return Step{}
	case quorate:
		return Step{Remove, leaver}
	case patient && slices.ContainsFunc(r, func(s Seat) bool { return s.Voter && s.Untried }):
		return Step{Change: Wait}
	}
	// The rest would have no quorum, unless a silent voter stops counting.
	if quiet, ok := r.best(func(s Seat) bool { return follows(s) && !s.Live && s.ID != id }, quietest); ok {
		return Step{Demote, quiet}
	}
	return Step{}
}

// LosingQuorum reports that the voters that are up and not about to stop are too few
// to commit anything.
func (r Roster) LosingQuorum() bool {
	return 2*r.count(func(s Seat) bool { return s.Voter && (s.Live || s.Untried) && !s.Leaving }) <= r.count(votes)
}

// Successor returns the member best fitted to lead next. It is a nonvoter only if no
// voter will do. With none, coming says that one may be ready soon.
func (r Roster) Successor() (s Seat, ok, coming bool) {
	if s, ok = r.best(func(s Seat) bool { return follows(s) && s.CaughtUp && !s.Leaving }, furthest); ok {
		return s, true, false
	}
	if s, ok = r.best(isSpare, furthest); ok {
		return s, true, false
	}
	return Seat{}, false, slices.ContainsFunc(r, isComing)
}
