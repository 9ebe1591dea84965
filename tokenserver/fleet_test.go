package tokenserver

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenclient"
)

func TestTheFleetShowsKeysOverflowAndTheStandIn(t *testing.T) {
	nodes := trio(t, func(_ int, c *Config) { c.DataDir = t.TempDir() })
	leader, follower := nodes[0], nodes[1]
	must(leader.PushRules(patient(t), must(rules.Parse([]byte(`rules:
  - {name: login, resource: login, per: user, limit: 5/h, max_keys: 100}
  - {name: trial, resource: trial, per: user, limit: 5/h, shadow: true}`)))(t)))(t)
	client := connect(t, tokenclient.Config{Servers: addresses(nodes...)})
	try := func(ctl *flow.Controller, resource, user string) {
		ctl.Try(t.Context(), flow.Request{Resource: resource, Labels: map[string]string{"user": user}})
	}
	overview := func() *api.FleetOverview {
		return must(follower.fleet.Overview(auth.Trusted(patient(t)), &api.FleetOverviewRequest{Sort: "name"}))(t)
	}

	for user := range 130 {
		try(client.Controller(), "login", fmt.Sprint(user))
	}
	eventually(t, "the keys are counted, and the overflow alerted", func() bool {
		o := overview()
		return o.Rules[0].Keys == 100 && o.Rules[0].Overflow == 30 &&
			slices.ContainsFunc(o.Alerts, func(a *api.FleetAlert) bool { return a.Kind == "keys-overflow" && a.Rule == "login" })
	})
	expect(t, leader, "GET /metrics", "", 200,
		`sluice_fleet_keys{rule="login",sluice_namespace="default"} 100`,
		`sluice_fleet_overflow_total{rule="login",sluice_namespace="default"} 30`,
		`sluice_fleet_lost_records_total{sluice_namespace="default"} 0`)

	user := 0
	eventually(t, "the offender is first by refusals, also under a shadow rule", func() bool {
		user++
		for _, resource := range []string{"login", "trial"} {
			try(client.Controller(), resource, "mallory")
			try(follower.Controller(), resource, "mallory")
			try(client.Controller(), resource, fmt.Sprint("user", user))
		}
		return !slices.ContainsFunc(overview().Rules, func(r *api.FleetRule) bool {
			return len(r.TopRefused) == 0 || r.TopRefused[0].Key != "mallory"
		})
	})

	noError(t, nodes[2].Close())
	noError(t, leader.Close())
	eventually(t, "the last node shows that it stands in", func() bool {
		try(follower.Controller(), "login", "alice")
		return slices.Equal(overview().StandIns, addresses(follower))
	})
}

func TestANodeWhoseClockIsWrongRaisesAnAlert(t *testing.T) {
	behind := map[string]*atomic.Int64{}
	nodes := trio(t, func(_ int, c *Config) {
		lag := new(atomic.Int64)
		behind[c.Listen] = lag
		c.clock = func() int64 { return time.Now().UnixNano() - lag.Load() }
	})
	leader, slow := nodes[0], nodes[1]
	must(leader.PushRules(patient(t), perHour(1_000_000)))(t)
	behind[slow.Addr()].Store(int64(time.Hour))

	var summary string
	eventually(t, "the alert holds", func() bool {
		admitted(t, leader.Controller(), 1) // checkpoints carry the cluster's time
		for _, alert := range must(leader.fleet.Overview(auth.Trusted(patient(t)), &api.FleetOverviewRequest{}))(t).Alerts {
			if alert.Kind == "clock-skew" {
				summary = alert.Summary
			}
		}
		return summary != ""
	})
	if !strings.Contains(summary, "on "+slow.Addr()+" (") || strings.Count(summary, "behind") != 1 || strings.Contains(summary, "ahead") {
		t.Errorf("%s is behind, and the alert says: %s", slow.Addr(), summary)
	}
	expect(t, slow, "GET /metrics", "", 200, "sluice_node_clock_skew_seconds -3")
}
