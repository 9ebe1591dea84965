//go:build unix

package main

import (
	"bytes"
	"fmt"
	"time"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/testrig/faultrig"
	"github.com/sluice/sluice/internal/testrig/faultrig/calls"
)

const (
	// mostClientHeap is for a whole worker, however many keys it has seen.
	mostClientHeap = 64 * megabyte
	// aloneKeys is how many keys a client tells apart with no node in reach. Further ones share hashed budgets.
	aloneKeys   = 100_000
	visitorLoad = 1
)

// serveManyKeys starts the usual fleet, and one more client to ask for the keys.
func (t *trial) serveManyKeys() (sweeper *faultrig.Worker, keys faultrig.Sweep) {
	t.serve(perSecond(limit) + "  - {resource: sweep, per: user, limit: 1/d}\n  - {resource: login, per: user, limit: 5/m}\n")
	sweeper = t.Client(faultrig.WorkerConfig{Servers: t.nodes.Addresses()})
	sweeper.AwaitRevision(t.revision)
	return sweeper, faultrig.Sweep{Resource: "sweep", Keys: uint32(t.sizes.manyKeys)}
}

// offerUsual gives the fleet a busy rule, and new users whose calls need a node.
func (t *trial) offerUsual() {
	t.spread(faultrig.Load{Resource: resource, Rate: offered})
	for i, w := range t.workers {
		w.Offer(faultrig.Load{ID: visitorLoad, Resource: "login", Rate: 40, Keys: visitors, FirstKey: uint32(i) * visitors})
	}
}

// manyKeysInOutage holds the client back until the others have their leader
// again, so that its report is all that could disturb them.
func manyKeysInOutage(t *trial) {
	sweeper, keys := t.serveManyKeys()
	t.nodes.Kill()
	t.Await("fallback", func() bool { return sweeper.Status().Fallback })
	t.atLeast(fmt.Sprintf("Admitted of %d new keys", keys.Keys), sweeper.Sweep(keys), min(int(keys.Keys), aloneKeys))
	t.atMost("That client's heap, in MB", int(sweeper.LiveHeap()/megabyte), mostClientHeap/megabyte)

	sweeper.Pause()
	t.startServers()
	t.awaitRules()
	t.offerUsual()
	t.Sleep(time.Second)
	resumed := t.mark("the client returns")
	sweeper.Resume()
	t.Sleep(time.Second)
	sweeper.AwaitRevision(t.revision)
	t.finish(2 * time.Second)
	t.exactly("Calls of the others in fallback, once it returns", len(t.all.Between(resumed, t.ended).Where(calls.FellBack)), 0)
	t.callsAnswered()
}

func manyKeysRestored(t *trial) {
	sweeper, keys := t.serveManyKeys()
	t.atLeast(fmt.Sprintf("Admitted of %d new keys", keys.Keys), sweeper.Sweep(keys), int(keys.Keys)*99/100)
	t.Sleep(restFor)
	operator := t.operator()
	var backup bytes.Buffer
	t.Must(operator.Backup(t.Context(), &backup))
	t.offerUsual()
	t.Sleep(time.Second)
	began := t.mark("restore")
	t.Must(operator.Restore(t.Context(), &backup))
	t.note("Time for the restore", duration(calls.Now()-began))
	t.finish(2 * time.Second)

	t.callsAnswered()
	t.seldomRefused("Refused calls of new users", t.all.Where(ofLoad(visitorLoad)), 1)
	t.within("Time in fallback, worst client", t.worst(began, t.ended, calls.Log.InFallback), failoverWithin)
	keys.Keys = 1000
	t.exactly("Admitted again, of 1000 of the keys", sweeper.Sweep(keys), 0)
	t.judgeOnly(0)
	t.upperBounds(0)
}

// operator returns an admin client of the servers, which must not be isolated.
func (t *trial) operator() *admin.Client {
	client, err := admin.Dial(admin.Config{Servers: t.nodes.Addresses()})
	t.Must(err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}
