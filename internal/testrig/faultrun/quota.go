//go:build unix

package main

import (
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

const (
	quota = 1000 // an hour
	// checkpointEvery is the span of grants that a crash may forget.
	checkpointEvery = 250 * time.Millisecond
	// halfSpentAfter is when the fault comes.
	halfSpentAfter = 2500 * time.Millisecond
)

// quotaRule is a rule of 1000/h and the load on it. One fault meets them all.
type quotaRule struct {
	name   string
	rate   float64 // calls a second for each budget
	keys   uint32  // 0 without per
	strict bool
}

// quotaRules is in the order in which the loads start. The slow ones make 250 ms
// of grants a tight bound, and the fast one has leases out when the fault comes.
func quotaRules() []quotaRule {
	return []quotaRule{
		{name: "plain", rate: 200},
		{name: "per", rate: 200, keys: 3},
		{name: "strict", rate: 200, strict: true},
		{name: "strict-per", rate: 200, keys: 2, strict: true},
		{name: "plain-fast", rate: offered},
	}
}

func quotaFile(list []quotaRule) string {
	file := "rules:\n"
	for _, r := range list {
		per := ""
		if r.keys > 0 {
			per = ", per: user"
		}
		file += fmt.Sprintf("  - {resource: %s, limit: %d/h, strict: %t%s}\n", r.name, quota, r.strict, per)
	}
	return file
}

// halfSpend starts each load so that all have spent half at the moment it returns.
func (t *trial) halfSpend() (leader *faultrig.Node) {
	t.serve(quotaFile(quotaRules()))
	leader = t.nodes.Leader()
	half := time.Now().Add(halfSpentAfter)
	for id, r := range quotaRules() {
		t.Sleep(time.Until(half) - time.Duration(quota/2/r.rate*float64(time.Second)))
		t.spread(faultrig.Load{ID: uint8(id), Resource: r.name, Rate: r.rate * float64(max(r.keys, 1)), Keys: r.keys})
	}
	t.Sleep(time.Until(half))
	return leader
}

func quotaLeaderKilled(t *trial) {
	leader := t.halfSpend()
	killed := t.mark("leader killed")
	leader.Kill()
	t.finish(5 * time.Second)
	t.quotasHeld(killed, true)
}

func quotaAllKilled(t *trial) {
	t.halfSpend()
	killed := t.mark("all servers killed")
	t.nodes.Kill()
	t.Sleep(time.Second)
	t.mark("restarted")
	t.nodes.Start()
	t.finish(6 * time.Second)
	t.quotasHeld(killed, true)
}

func quotaTerminated(t *trial) {
	leader := t.halfSpend()
	stopped := t.mark("leader stopped")
	leader.Stop()
	t.finish(5 * time.Second)
	t.quotasHeld(stopped, false)
}

// quotasHeld judges the fullest budget of each rule, and checks that the rest of
// the quota was not simply lost.
func (t *trial) quotasHeld(fault calls.Instant, crash bool) {
	chart := t.quotaChart()
	for id, r := range quotaRules() {
		var fullest calls.Log
		least := quota
		for key := range max(r.keys, 1) {
			budget := t.all.Where(func(c calls.Call) bool { return c.Allowed && int(c.Load) == id && c.Key == key })
			if least = min(least, len(budget)); len(budget) > len(fullest) {
				fullest = budget
			}
		}
		spent, most := len(fullest.Between(0, fault)), quota
		if crash && !r.strict {
			most += len(fullest.Between(fault-checkpointEvery, fault))
		}
		measured := fmt.Sprint(len(fullest))
		if least < min(len(fullest), quota) {
			measured = fmt.Sprint(least, " to ", len(fullest))
		}
		t.require(fmt.Sprintf("Admitted under %s, %d of them before the fault", r.name, spent), measured,
			fmt.Sprint(quota*9/10, " to ", most), least >= quota*9/10 && len(fullest) <= most)
		chart.Series = append(chart.Series, plot.Series{Name: r.name, Points: t.soFar(fullest)})
	}
	t.exactly("Calls that hung", t.hung, 0)
	t.within("Cluster decides again, after the fault", t.returned(fault, t.ended), time.Second+returnWithin)
	t.charts[""] = chart
}

func quotaNewClients(t *trial) {
	load := faultrig.Load{Resource: "plain", Rate: offered}
	t.serve(quotaFile([]quotaRule{{name: load.Resource}}))
	t.spread(load)
	t.Sleep(2 * time.Second)
	t.mark("clients replaced")
	for _, w := range t.running() {
		w.Kill()
	}
	// Two of the new clients have heard a refusal when the leader dies. The others have never asked.
	t.join(2)
	t.spread(load)
	t.join(clients - 2)
	t.Sleep(time.Second)
	leader := t.nodes.Leader()
	killed := t.mark("leader killed")
	leader.Kill()
	t.spread(load)
	t.finish(4 * time.Second)

	t.between("Admitted by the first clients", len(calls.Merge(t.logs[:clients]...).Where(calls.Admitted)), quota*95/100, quota)
	t.exactly("Admitted by the new clients", len(calls.Merge(t.logs[clients:]...).Where(calls.Admitted)), 0)
	t.callsAnswered()
	t.recovered("the kill", killed, failoverWithin)
	chart := t.quotaChart()
	chart.Series = append(chart.Series, plot.Series{Name: "admitted", Points: t.soFar(t.admitted())})
	t.charts[""] = chart
}

func (t *trial) quotaChart() plot.Chart {
	line := []plot.Point{{X: 0, Y: quota}, {X: (t.ended - t.began).Seconds(), Y: quota}}
	return plot.Chart{
		Title: t.title, XLabel: "seconds", YLabel: "admitted so far", Marks: t.marks, YMax: 1.5 * quota,
		Series: []plot.Series{{Name: "limit", Points: line, Muted: true, Dashed: true}},
	}
}

func (t *trial) soFar(log calls.Log) (points []plot.Point) {
	for at := t.began; at <= t.ended; at += 50 * time.Millisecond {
		points = append(points, plot.Point{X: (at - t.began).Seconds(), Y: float64(len(log.Between(0, at)))})
	}
	return points
}
