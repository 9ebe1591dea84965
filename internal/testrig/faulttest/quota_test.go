//go:build unix

package faulttest

import (
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testrig/faultrig"
)

func spentQuotaStaysSpent(f *fixture) {
	f.serve(3, "rules: [{resource: report, limit: 40/h}]")
	reports := faultrig.Batch{Resource: "report", Calls: 20}
	first := f.client(faultrig.WorkerConfig{})
	if got := f.exhaust(first, reports); got != 40 {
		f.Fatalf("admitted %d of 40/h", got)
	}
	first.Stop()
	f.nodes.Leader().Stop() // commits what was spent

	second := f.client(faultrig.WorkerConfig{})
	if got := f.exhaust(second, reports); got != 0 {
		f.t.Errorf("a new leader admitted %d more for a new client", got)
	}
	f.nodes.Kill()
	if got := admitted(f.untilDecidedBy(flow.SourceFallback, second, "report")) + admitted(second.Take(reports)); got != 0 {
		f.t.Errorf("admitted %d more in fallback", got)
	}
	second.Kill()
	f.nodes.Start()
	if got := f.exhaust(f.client(faultrig.WorkerConfig{}), reports); got != 0 {
		f.t.Errorf("admitted %d more after all servers and clients were killed", got)
	}
}

func strictQuotaSurvivesKillingAll(f *fixture) {
	f.serve(3, "rules: [{resource: report, limit: 40/h, strict: true}]")
	reports := faultrig.Batch{Resource: "report", Calls: 1}
	first := f.client(faultrig.WorkerConfig{})
	spent, asked := 0, 0
	f.Await("half the quota", func() bool {
		spent, asked = spent+admitted(first.Take(reports)), asked+1
		return spent == 20
	})
	f.nodes.Kill()
	first.Kill()

	f.nodes.Start()
	second := f.client(faultrig.WorkerConfig{})
	unanswered := asked - spent // these may have been charged
	f.Await("the leader to refuse", func() bool {
		c := second.Take(reports)[0]
		if c.Allowed {
			spent++
		} else if c.Reason != flow.ReasonLimit {
			unanswered++
		}
		return c.Reason == flow.ReasonLimit
	})
	if spent > 40 || spent < 40-unanswered {
		f.t.Errorf("admitted %d of 40/h, and %d calls had no answer", spent, unanswered)
	}
}

func slotsOutliveLeaderButNotHolder(f *fixture) {
	f.serve(3, "rules: [{resource: export, mode: concurrency, limit: 4}]")
	slot := faultrig.Batch{Resource: "export", Calls: 1, Keep: true}
	holder := f.client(faultrig.WorkerConfig{})
	if got := f.exhaust(holder, slot); got != 4 {
		f.Fatalf("took %d of 4 slots", got)
	}

	// The second client comes after the election, so that only the new leader decides for it.
	leader := f.nodes.Leader()
	leader.Kill()
	f.Await("the holder to find another leader", func() bool {
		s := holder.Status()
		return s.Leader != "" && s.Leader != leader.Address && !s.Fallback
	})
	f.untilDecidedBy(flow.SourceCluster, holder, "export")
	waiter := f.client(faultrig.WorkerConfig{})
	if got := f.exhaust(waiter, slot); got != 0 {
		f.Fatalf("the new leader gave out %d slots that are held", got)
	}

	holder.Kill()
	got := 0
	f.Await("the killed client's slots", func() bool {
		got += admitted(waiter.Take(slot))
		return got == 4
	})
	if extra := f.exhaust(waiter, slot); extra != 0 {
		f.t.Errorf("took %d slots over the limit", extra)
	}
}
