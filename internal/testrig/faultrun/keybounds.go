//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

// unsaved is the age up to which a grant may be in no checkpoint: their
// interval, and time for the commit.
const unsaved = checkpointEvery + 50*time.Millisecond

// callTimeout is a token client's default.
const callTimeout = 50 * time.Millisecond

// reading is what one key of one rule was admitted, and what it may be.
type reading struct {
	rule             string
	got, least, most int
}

// requireEach makes one row of the readings of all rules. It shows those that
// are out of bounds, or else that of the first rule.
func (t *trial) requireEach(measure, required string, readings []reading) {
	describe := func(r reading) string {
		bound := fmt.Sprint(r.least, " to ", r.most)
		if r.least == r.most {
			bound = fmt.Sprint(r.most)
		}
		return fmt.Sprintf("%s %d, for a bound of %s", r.rule, r.got, bound)
	}
	var missed []string
	for _, r := range readings {
		if r.got < r.least || r.got > r.most {
			missed = append(missed, describe(r))
		}
	}
	measured := fmt.Sprintf("all %d hold, as %s", len(readings), describe(readings[0]))
	if len(missed) > 0 {
		measured = strings.Join(missed, "; ")
	}
	t.require(measure, measured, required, len(missed) == 0)
}

func (k *keyRun) judge(c *crowd) {
	prefix := fmt.Sprintf("%d clients. ", c.size)
	var before, spent, others, metered []reading
	var lenient, visits calls.Log // without those of a strict rule, which wait and fail by design
	var overlong []string
	for i, r := range k.rules {
		// Leased tokens that a client has not used count as spent.
		leased := 0
		if r.limit > 20 {
			leased = r.limit / 20
		}
		earlier := len(c.admitted(loadID(i, spentKey)).Between(0, k.struck-time.Second))
		before = append(before, reading{r.name, earlier, r.limit - leased, r.limit})
		spent = append(spent, k.spentReading(c, i))
		for _, role := range []role{liveKey, freshKey} {
			admitted := c.admitted(loadID(i, role))
			others = append(others, reading{r.name, len(admitted), 0, k.mostForAKey(c, r, admitted)})
		}
		metered = append(metered, k.meteredReading(c, i, leased))
		if r.strict {
			continue
		}
		visits = calls.Merge(visits, c.calls(loadID(i, visitor)).Between(k.struck, k.drained))
		own := c.log.Where(func(call calls.Call) bool { return call.Load >= loadID(i, 0) && call.Load < loadID(i, greedy) })
		lenient = calls.Merge(lenient, own)
		// A debt that the leader learns of afterwards may rightly take longer to repay.
		during := own.Between(k.struck, k.healed).Where(calls.FellBack)
		if late := during.Where(func(call calls.Call) bool { return call.RetryAfter > r.longestRetry }); len(late) > 0 && !r.slots {
			overlong = append(overlong, fmt.Sprintf("%s %v", r.name, late[0].RetryAfter.Round(time.Second)))
		}
	}
	k.requireEach(prefix+"A spent key, before the fault", "L", before)
	k.requireEach(prefix+"A spent key, in all", [...]string{"nothing more", "nothing more", "L, and a share for each client that had not heard"}[k.kind], spent)
	k.requireEach(prefix+"Any other key, in all", [...]string{"L, and the grants in no checkpoint", "2 L", "L, and one for each client"}[k.kind], others)
	k.requireEach(prefix+"A key half spent during the fault and used up after it", "L", metered)
	k.seldomRefused(prefix+"Refused calls of users within their limit", visits, 1)
	k.require(prefix+"A RetryAfter in fallback beyond the rule's own", orNone(overlong), "none", len(overlong) == 0)
	k.answered(prefix, lenient, c.hung)
	fellBack := len(lenient.Between(k.struck, k.healed).Where(calls.FellBack))
	k.require(prefix+"Calls decided without the leader", fellBack, "some, or the fault missed", fellBack > 0)
	k.summary = append(k.summary, []string{
		fmt.Sprint(c.size), k.furthestBeyond(spent), k.furthestBeyond(others),
		fmt.Sprintf("%d of %d", len(visits.Where(calls.Refused)), len(visits)), duration(lenient.Longest()),
	})
}

// furthestBeyond describes the reading that exceeds its rule's limit by the most tokens.
func (k *keyRun) furthestBeyond(readings []reading) string {
	most, text := 0, "0"
	for _, r := range readings {
		limit := k.rules[slices.IndexFunc(k.rules, func(rule keyRule) bool { return rule.name == r.rule })].limit
		if r.got-limit > most {
			most, text = r.got-limit, fmt.Sprintf("%d, where L is %d", r.got-limit, limit)
		}
	}
	return text
}

func orNone(list []string) string {
	if len(list) == 0 {
		return "none"
	}
	return strings.Join(list, "; ")
}

func (k *keyRun) mostForAKey(c *crowd, r keyRule, admitted calls.Log) int {
	switch {
	case r.strict:
		return r.limit
	case k.kind == split:
		return 2 * r.limit
	case k.kind == blackout:
		// What the leader had granted comes on top, since most clients never heard of it.
		return len(admitted.Between(0, k.struck)) + r.limit + c.size
	}
	if r.slots {
		// Slots are in no checkpoint, and their holders take a moment to list them at the stand-in.
		early := admitted.Where(calls.FellBack).Between(k.struck, k.struck+k.grantsOn+callTimeout)
		return r.limit + min(len(early), r.limit)
	}
	byLeader := admitted.Where(func(call calls.Call) bool { return call.Source == flow.SourceCluster })
	const killing = 20 * time.Millisecond // until the signal has taken effect
	return r.limit + len(byLeader.Between(k.struck-unsaved, k.struck+killing+k.grantsOn))
}

func (k *keyRun) spentReading(c *crowd, rule int) reading {
	r, made := k.rules[rule], c.calls(loadID(rule, spentKey))
	admitted := made.Where(calls.Admitted)
	result := reading{rule: r.name, got: len(admitted), most: r.limit}
	switch {
	case r.slots:
		result.most = k.mostForAKey(c, r, admitted)
	case k.kind == blackout && !r.strict:
		heard := map[uint16]bool{}
		for _, call := range made.Between(0, k.struck).Where(calls.Refused) {
			heard[call.Client] = true
		}
		share := (r.limit + c.size - 1) / c.size
		result.most += (c.size - len(heard)) * share
	}
	return result
}

// meteredReading is over L if spending during the fault was forgotten, and under
// it if that was counted twice.
func (k *keyRun) meteredReading(c *crowd, rule, leased int) reading {
	r, made := k.rules[rule], c.calls(loadID(rule, meteredKey))
	result := reading{rule: r.name, got: len(made.Where(calls.Admitted)), least: r.limit - leased, most: r.limit}
	if r.strict {
		result.least -= len(made.Where(calls.Failed)) // a call that got no answer may have been charged
	}
	return result
}
