//go:build unix

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
	"github.com/sluice/sluice/internal/testrig/plot"
)

// keyFailover follows one key that is half spent when the leader dies. Beside
// it a bucket that was used slowly is flooded during the election.
func keyFailover(t *trial) {
	const (
		hourly, bucket = 0, 1 // the loads
		allowed        = 100
	)
	t.startServers()
	c := t.gather(50, "{resource: hourly, per: user, limit: 100/h}", "{resource: bucket, per: user, mode: token-bucket, limit: 100/m}")
	leader := t.nodes.Leader()
	t.began = calls.Now()
	c.offer(faultrig.Load{ID: hourly, Resource: "hourly", Keys: 1, Rate: 25}, faultrig.Load{ID: bucket, Resource: "bucket", Keys: 1, Rate: 2})
	t.Sleep(2 * time.Second)
	killed := t.mark("leader killed")
	leader.Kill()
	c.offer(faultrig.Load{ID: bucket, Resource: "bucket", Keys: 1, Rate: 1000})
	t.nodes.Without(leader).Leader()
	t.mark("new leader")
	t.Sleep(killed + 4*time.Second - calls.Now())
	t.ended = calls.Now()
	c.rest()

	admitted := c.admitted(hourly)
	t.between("Admitted of 100/h", len(admitted), allowed*95/100, allowed+len(admitted.Between(killed-unsaved, killed)))
	refill := round((t.ended-t.began).Minutes()*allowed) + 1
	t.between("Admitted of a bucket of 100/m that is flooded in the election", len(c.admitted(bucket)), allowed*95/100, allowed+refill+1)
	t.answered("", c.log, c.hung)
	t.charts[""] = plot.Chart{
		Title: t.title, XLabel: "seconds", YLabel: "calls so far", Marks: t.marks,
		Series: []plot.Series{
			{Name: "admitted", Points: t.soFar(admitted)},
			{Name: "of those, without a leader", Points: t.soFar(admitted.Where(calls.FellBack))},
			{Name: "offered", Points: t.soFar(c.calls(hourly)), Muted: true},
			{Name: "limit", Points: []plot.Point{{X: 0, Y: allowed}, {X: (t.ended - t.began).Seconds(), Y: allowed}}, Muted: true, Dashed: true},
		},
	}
}

// smallLimits has far more clients than the limit has tokens, so that shares cannot divide it.
func smallLimits(t *trial) {
	const (
		light, heavy = 0, 1 // the loads
		small        = 20
	)
	t.startServers()
	c := t.gather(200, "{resource: light, limit: 20/s}", "{resource: heavy, limit: 20/s}", "{resource: login, per: user, limit: 100/h}",
		"{resource: report, limit: 1000/h}", "{resource: export, mode: concurrency, limit: 100}")
	c.offer(faultrig.Load{ID: light, Resource: "light", Rate: small / 2}, faultrig.Load{ID: heavy, Resource: "heavy", Rate: 20 * small})
	t.Sleep(2 * time.Second)

	leader := t.nodes.Leader()
	survivor := t.nodes.Without(leader)[0]
	noQuorum := calls.Now()
	t.nodes.Without(survivor).Kill()
	t.Sleep(time.Second)
	newcomer := c.halves[0].Take(faultrig.Batch{Resource: "login", User: "newcomer", Calls: 30})
	t.exactly("No quorum: refused of a new user's 30 calls at one client, under 100/h", len(newcomer.Where(calls.Refused)), 0)
	for _, resource := range []string{"report", "export"} {
		served := 0
		for range 50 {
			if t.acquireAt(survivor, c.namespace, resource, 1) {
				served++
			}
		}
		t.exactly("No quorum: served of 50 calls at a door that was never asked for the rule "+resource, served, 50)
	}
	t.Sleep(noQuorum + 6*time.Second - calls.Now())

	// One call's worth of a client's share takes 10 s to build up.
	noNode := calls.Now()
	survivor.Kill()
	t.Sleep(13 * time.Second)
	ended := calls.Now()
	c.rest()

	t.seldomRefused("No quorum: refused at half the limit", c.calls(light).Between(noQuorum, noNode), 2)
	admitted := c.admitted(heavy)
	t.between("No quorum: most admitted in any second, at 20 times the limit", admitted.Between(noQuorum, noNode).Most(time.Second), small, 2*small)
	t.between("No node: most admitted in any second after the first two", admitted.Between(noNode+2*time.Second, ended).Most(time.Second), small/2, 3*small)
	t.answered("", c.log, c.hung)
}

// acquireAt asks a node's HTTP door, and ends the scenario unless that decides.
func (t *trial) acquireAt(n *faultrig.Node, namespace, resource string, count int) (admitted bool) {
	body := fmt.Sprintf(`{"namespace": %q, "resource": %q, "count": %d}`, namespace, resource, count)
	_, err := n.Request(5*time.Second, "POST", "/v1/acquire", body)
	if err != nil && strings.Contains(err.Error(), "429 Too Many Requests") {
		return false
	}
	t.Must(err)
	return true
}

// largeCounts checks that a count which was refused widens no client's fallback.
func largeCounts(t *trial) {
	const (
		shared, keyed, hugeShared, hugeKeyed = 0, 1, 2, 3 // the loads
		perSecond, perHour                   = 600, 80
	)
	t.startServers()
	c := t.gather(16, "{resource: shared, limit: 600/s}", "{resource: keyed, per: user, limit: 80/h}")
	huge := faultrig.Load{Rate: 4 * float64(c.size), Calls: c.size, Count: hugeCount, Keys: 1, FirstKey: 1}
	onShared, onKeyed := huge, huge
	onShared.ID, onShared.Resource = hugeShared, "shared"
	onKeyed.ID, onKeyed.Resource = hugeKeyed, "keyed"
	c.offer(onShared, onKeyed)
	t.Sleep(time.Second)
	t.nodes.Kill()
	c.offer(faultrig.Load{ID: shared, Resource: "shared", Rate: 10 * perSecond}, faultrig.Load{ID: keyed, Resource: "keyed", Keys: 1, Rate: 10 * perHour})
	t.Sleep(2500 * time.Millisecond)
	c.rest()

	refused := calls.Merge(c.calls(hugeShared), c.calls(hugeKeyed)).Where(calls.Refused)
	t.exactly("Huge calls that were refused", len(refused), 2*c.size)
	t.between("Most admitted in any second, of 600/s", c.admitted(shared).Most(time.Second), perSecond*9/10, perSecond*mostInASecond/limit)
	t.between("Admitted for a fresh key, of 80/h", len(c.admitted(keyed)), perHour*9/10, perHour+c.size)
	t.answered("", calls.Merge(c.calls(shared), c.calls(keyed)), c.hung)
}

func spentAtADoor(t *trial) {
	const monthly = 900
	t.serve("rules: [{resource: report, limit: 900/30d}]")
	leader := t.nodes.Leader()
	t.Await("the quota to be spent", func() bool { return t.acquireAt(leader, "default", "report", monthly) })
	t.Sleep(restFor)
	leader.Pause()
	admitted := 0
	// The first calls come before the election, and the last after it.
	for range 10 {
		for _, follower := range t.nodes.Without(leader) {
			if t.acquireAt(follower, "default", "report", monthly) {
				admitted++
			}
		}
		t.Sleep(150 * time.Millisecond)
	}
	t.exactly("Admitted of 20 calls of 900", admitted, 0)
}
