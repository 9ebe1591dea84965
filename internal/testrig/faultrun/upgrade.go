//go:build unix

package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/rules"
)

const (
	// The loads beside the usual one, which is 0. Their rules allow 20 a month for each key.
	spentUsers, activeUsers, drainingUsers = 1, 2, 3
	upgradeKeys, upgradeCap                = 100, 20

	// newField is a rule that the release cannot read.
	newField = "  - {resource: banned, per: user, limit: 5/m, ban: 15m}\n"
)

// upgradeRules has a rule of its own for the timed change to edit.
func upgradeRules(timed int) string {
	return perSecond(limit) + fmt.Sprintf(`  - {resource: spent, per: user, limit: %d/30d}
  - {resource: active, per: user, mode: token-bucket, limit: %[1]d/30d}
  - {resource: timed, limit: %d/s}
`, upgradeCap, timed)
}

// upgrading replaces the release's nodes with today's, under load from the release's clients.
type upgrading struct {
	*trial
	admin *admin.Client
}

// upgrade takes the leader once as many followers as given have had their turn.
func upgrade(followersFirst int) func(*trial) {
	return func(t *trial) {
		u := upgrading{trial: t}
		u.start()
		rulesBefore, historyBefore := u.stored()
		u.offer()

		var roles []string
		for left := t.nodes; len(left) > 0; {
			leader := t.nodes.Leader()
			next, role := left[0], "follower"
			if followers := left.Without(leader); len(followers) > 0 {
				next = followers[0]
			}
			if slices.Contains(left, leader) && (len(roles) >= followersFirst || len(left) == 1) {
				next, role = leader, "leader"
			}
			roles = append(roles, role)
			left = left.Without(next)
			u.replace(next, role, len(left))
		}
		t.note("Order", strings.Join(roles, ", "))
		u.drainKeys()

		rulesAfter, historyAfter := u.stored()
		t.require("The rules and their revision", sameness(rulesBefore == rulesAfter), "as before", rulesBefore == rulesAfter)
		t.require("The history, with the time of the pending revert", sameness(historyBefore == historyAfter), "as before", historyBefore == historyAfter)
		u.judgeMembers()
		u.judgeKeys()
		u.judgeRevert()
		u.judgeNewField()
		t.judgeOnly(0)
		t.limitHeld()
		t.draw()
	}
}

func sameness(same bool) string {
	if same {
		return "as before"
	}
	return "changed"
}

func (u *upgrading) push(file string, change admin.Change) (*admin.Result, error) {
	set, err := rules.Parse([]byte(file))
	u.Must(err)
	return u.admin.Push(u.Context(), set, change)
}

func (u *upgrading) start() {
	u.nodes = u.Cluster(servers)
	for _, n := range u.nodes {
		n.Released = true
	}
	u.startServers()
	u.admin = u.operator()
	for i, change := range []admin.Change{{Reason: "the first"}, {Reason: "the second"}, {Reason: "for an hour", RevertAfter: time.Hour}} {
		change.Author = "operator"
		result, err := u.push(upgradeRules(i+1), change)
		u.Must(err)
		u.revision = result.Revision
	}
	for range clients {
		u.workers = append(u.workers, u.Client(faultrig.WorkerConfig{Servers: u.nodes.Addresses(), Released: true}))
	}
	u.awaitRules()
}

// offer uses some keys up, and then spends others slowly enough to last through the upgrade.
func (u *upgrading) offer() {
	spending := faultrig.Load{ID: spentUsers, Resource: "spent", Keys: upgradeKeys, Rate: 1.25 * upgradeKeys * upgradeCap}
	u.spread(spending)
	u.spread(faultrig.Load{ID: activeUsers, Resource: "active", Keys: upgradeKeys, Rate: 2 * upgradeKeys, Calls: 3 * upgradeKeys})
	u.spread(faultrig.Load{Resource: resource, Rate: offered})
	u.Sleep(time.Second)
	spending.Rate = 2 * upgradeKeys
	u.spread(spending)
	u.Sleep(restFor)
}

// replace upgrades one node, which leaves the given number on the release.
func (u *upgrading) replace(n *faultrig.Node, role string, left int) {
	u.mark(role + " upgraded")
	n.Stop()
	// With one node down, a commit needs both of the others, whatever their versions.
	u.nodes.Without(n).Push(fmt.Sprintf("namespace: quorum\nrules: [{resource: r, limit: %d/s}]", left+1))
	n.Released = false
	n.Start()
	u.nodes.AwaitReady()
	if left > 0 {
		_, err := u.push("namespace: new\nrules:\n"+newField, admin.Change{})
		outcome := fmt.Sprint(err)
		if err != nil && strings.Contains(outcome, "ban") {
			outcome = "refused"
		}
		u.require(fmt.Sprintf("A rule that %d of the nodes cannot read", left), outcome, "refused", outcome == "refused")
	}
	u.Sleep(time.Second)
}

// drainKeys has a client of today use up what is left of the active keys.
func (u *upgrading) drainKeys() {
	for _, w := range u.workers {
		w.Offer(faultrig.Load{ID: activeUsers})
	}
	u.join(1)[0].Offer(faultrig.Load{ID: drainingUsers, Resource: "active", Keys: upgradeKeys, Rate: upgradeKeys * upgradeCap})
	u.finish(1500 * time.Millisecond)
}

// stored describes what the cluster keeps of the namespace's rules.
func (u *upgrading) stored() (current, history string) {
	now, err := u.admin.Rules(u.Context(), "", 0)
	u.Must(err)
	file, err := now.Set.MarshalJSON()
	u.Must(err)
	past, err := u.admin.History(u.Context(), "")
	u.Must(err)
	if now.Stale || past.Stale || len(past.Revisions) != 3 || past.Revisions[0].RevertAt.IsZero() {
		u.Fatalf("the history is not three revisions, of which the last is timed: %+v", past)
	}
	return fmt.Sprintf("%d %s", now.Number, file), fmt.Sprint(past.Revisions)
}

func (u *upgrading) judgeMembers() {
	voters := slices.DeleteFunc(u.nodes.Leader().Status().Members, func(m admin.Member) bool { return !m.Voter || !m.Healthy })
	u.exactly("Healthy voters at the end", len(voters), servers)
	u.exactly("Clusters that any node ever belonged to", len(clusterIDs(u.nodes)), 1)
}

// judgeKeys leaves out the release's own faults: in fallback its clients guess
// at a key, and a call that one of them gave up on may have been charged.
func (u *upgrading) judgeKeys() {
	for _, kind := range []struct {
		name  string
		loads []uint8
	}{{"were used up before the upgrade", []uint8{spentUsers}}, {"were spent before, during and after it", []uint8{activeUsers, drainingUsers}}} {
		byKey := make([]calls.Log, upgradeKeys)
		for _, c := range u.all {
			if slices.Contains(kind.loads, c.Load) {
				byKey[c.Key] = append(byKey[c.Key], c)
			}
		}
		var readings []reading
		guessed := 0
		for key, made := range byKey {
			admitted := made.Where(calls.Admitted)
			guesses := len(admitted.Where(calls.FellBack))
			unanswered := len(made.Where(func(c calls.Call) bool { return calls.Failed(c) || calls.FellBack(c) }))
			readings = append(readings, reading{faultrig.User(uint32(key)), len(admitted), upgradeCap - unanswered, upgradeCap + guesses})
			guessed += guesses
		}
		u.requireEach("Admitted for keys that "+kind.name, "L", readings)
		u.note("Of all those, admitted by a client in fallback", fmt.Sprint(guessed))
	}
}

// judgeRevert does now what is due in an hour.
func (u *upgrading) judgeRevert() {
	history, err := u.admin.History(u.Context(), "")
	u.Must(err)
	u.exactly("Pending reverts", len(history.Pending), 1)
	_, err = u.admin.Revert(u.Context(), u.revision, admin.Change{})
	u.Must(err)
	result, err := u.push(upgradeRules(2), admin.Change{DryRun: true})
	u.Must(err)
	u.require("The rules after that revert", sameness(result.Unchanged), "as before the timed change", result.Unchanged)
}

func (u *upgrading) judgeNewField() {
	result, err := u.push(upgradeRules(2)+newField, admin.Change{})
	u.Must(err)
	u.exactly("Clients of the release that a push of a new field names", len(result.Lagging), clients)
	kept := 0
	for _, w := range u.workers[:clients] {
		// Far more calls than a client's share must meet the limit.
		if len(w.Take(faultrig.Batch{Resource: "timed", Calls: 100}).Where(calls.Admitted)) < 50 {
			kept++
		}
	}
	u.exactly("Of those, the ones that keep their rules", kept, clients)
}
