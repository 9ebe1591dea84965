package compat

import (
	"fmt"
	"maps"
	"path/filepath"
	"testing"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/ledger"
	"github.com/sluice/sluice/internal/server/replica"
	"github.com/sluice/sluice/internal/server/state"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

// From format 2 on, a stored set has this namespace too.
const (
	quotaNamespace = "quotas"
	quotaRules     = `
namespace: quotas
rules:
  - name: month
    resource: chat
    per: tenant
    unit: tokens
    limit: 1000/month
    timezone: Asia/Tokyo
    tiers: {label: plan, limits: {pro: 5000/month}}
  - {name: login, resource: login, per: user, limit: 2/d, ban: 3d}
  - {name: first, resource: first, limit: 10/s}
  - {name: second, resource: second, limit: 10/s}
`
	day = 24 * time.Hour
)

// timedChanges raise two rules from 10/s to 99/s, each for its own time.
func timedChanges() map[string]time.Duration {
	return map[string]time.Duration{"first": 10 * day, "second": 20 * day}
}

func eachSetWithQuotas(t *testing.T, test func(t *testing.T, set string)) {
	eachStoredSet(t, func(t *testing.T, set string) {
		if filepath.Base(t.Name()) != "v1" {
			test(t, set)
		}
	})
}

// useQuotas leaves one key in each state that format 1 cannot hold. Their names end in when.
func useQuotas(t *testing.T, node *tokenserver.Node, when string) {
	ctx := patient(t)
	if when == spentEarly {
		set, err := rules.Parse([]byte(quotaRules))
		check(t, err)
		_, err = node.PushRules(ctx, set)
		check(t, err)
		for name, after := range timedChanges() {
			raised := rules.Rule{Name: name, Resource: name, Limit: rules.Limit{Count: 99, Window: time.Second}}
			_, err := node.Admin().SetRule(ctx, raised, admin.Change{Namespace: quotaNamespace, RevertAfter: after})
			check(t, err)
		}
	}
	ctl, err := node.ControllerFor(quotaNamespace)
	check(t, err)
	chat := func(tenant, plan string, limits map[string]int64) flow.Decision {
		return ctl.Try(ctx, flow.Request{
			Resource: "chat", Labels: map[string]string{"tenant": tenant + "-" + when, "plan": plan},
			Costs: map[string]int64{"tokens": 300}, Limits: limits,
		})
	}
	chat("plain", "", nil)
	chat("tier", "pro", nil)
	chat("own", "", map[string]int64{"month": 700})
	debt := chat("debt", "", nil)
	check(t, debt.Settle(map[string]int64{"tokens": 1500}))
	for range 3 {
		ctl.Try(ctx, flow.Request{Resource: "login", Labels: map[string]string{"user": "banned-" + when}})
	}
	check(t, ctl.Block(ctx, "login", "blocked-"+when, 5*day))
	check(t, ctl.Grant(ctx, "month", "granted-"+when, 50))
}

func TestStoredQuotasOpen(t *testing.T) {
	want := map[string]string{}
	for _, when := range []string{spentEarly, spentLate} {
		want["plain-"+when] = "700 of 1000 left"
		want["tier-"+when] = "4700 of 5000 left"
		want["own-"+when] = "400 of 700 left"
		want["debt-"+when] = "0 of 1000 left, 500 owed"
		want["granted-"+when] = "1050 of 1000 left"
		want["banned-"+when] = "0 of 2 left, refused for 3 days"
		want["blocked-"+when] = "2 of 2 left, refused for 5 days"
	}
	tokyo := time.FixedZone("Tokyo", 9*60*60)
	eachSetWithQuotas(t, func(t *testing.T, set string) {
		eachSource(t, set, func(source string, store *replica.Store, catalog state.Catalog) {
			current, now := catalog[quotaNamespace].Current(), store.Progress().Now
			written, err := rules.Parse(current.Rules)
			check(t, err)
			resolved, err := written.Resolved()
			check(t, err)
			l := ledger.New(ledger.Config{Epoch: 1}, now, store, map[string]*ledger.RuleSet{quotaNamespace: ledger.NewRuleSet(current.Number, current.Rules, resolved)})
			year, month, _ := time.Unix(0, now).In(tokyo).Date()
			got := map[string]string{}
			for _, rule := range []string{"month", "login"} {
				keys, err := l.ListKeys(now, quotaNamespace, rule, "")
				check(t, err)
				for k := range keys {
					u := k.Usage
					got[k.Key] = fmt.Sprintf("%d of %v left", u.Remaining, u.Limit)
					if owed := u.Used - int64(u.Limit); owed > 0 {
						got[k.Key] += fmt.Sprintf(", %d owed", owed)
					}
					if u.BlockedUntil != 0 {
						got[k.Key] += fmt.Sprintf(", refused for %d days", time.Duration(u.BlockedUntil-now).Round(day)/day)
					}
					if resets := time.Unix(0, u.ResetsAt); rule == "month" && u.Used > 0 && !resets.Equal(time.Date(year, month+1, 1, 0, 0, 0, 0, tokyo)) {
						t.Errorf("%s: %s resets at %v", source, k.Key, resets)
					}
				}
			}
			if !maps.Equal(got, want) {
				t.Errorf("%s: the keys are\n%q, want\n%q", source, got, want)
			}
		})
	})
}

// A node runs on today's clock, so each stored revert is either still listed or gets made.
func TestStoredRevertsAreListedUntilTheyHappen(t *testing.T) {
	eachSetWithQuotas(t, func(t *testing.T, set string) {
		due := map[string]time.Time{}
		eachSource(t, set, func(source string, _ *replica.Store, catalog state.Catalog) {
			current := catalog[quotaNamespace].Current()
			after := map[string]time.Duration{}
			for _, r := range current.Reverts {
				due[r.Entries[0].Name], after[r.Entries[0].Name] = r.At, r.At.Sub(current.Time).Round(day)
			}
			if !maps.Equal(after, timedChanges()) {
				t.Fatalf("%s: the reverts come after %v", source, after)
			}
		})
		node := startNode(t, filepath.Join(set, dataDir))
		for name, at := range due {
			if time.Now().Before(at) {
				history, err := node.Admin().History(patient(t), quotaNamespace)
				check(t, err)
				for _, pending := range history.Pending {
					if pending.Names[0] == name {
						_, err := node.Admin().Revert(patient(t), pending.Revision, admin.Change{Namespace: quotaNamespace})
						check(t, err)
					}
				}
			}
			for ctx := patient(t); ; time.Sleep(10 * time.Millisecond) {
				stored, err := node.Admin().Rules(ctx, quotaNamespace, 0)
				check(t, err)
				if rule, _ := stored.Set.Rule(name); rule.Limit.Count == 10 {
					break
				}
			}
		}
	})
}
