package ticket

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/limit"
	"github.com/sluice/sluice/internal/tokens"
)

// CountUnit stands for the request's count among true costs.
const CountUnit = "count"

// Add takes the estimates from the receipt of an admission.
func (t *Ticket) Add(receipt []tokens.Item) {
	for _, item := range receipt {
		if !item.Slots {
			t.Estimates = append(t.Estimates, &Estimate{
				Rule: item.Rule, Key: item.Key, Terms: []byte(item.Terms),
				Count: item.Count, Stamp: item.Stamp, Unit: item.Unit, Local: item.Local,
			})
		}
	}
}

// HasLocal reports that some of the ticket's budgets are in its issuer's process.
func (t *Ticket) HasLocal() bool {
	return slices.ContainsFunc(t.Estimates, (*Estimate).GetLocal)
}

// Settlement is what a call turned out to cost.
type Settlement struct {
	Costs  map[string]int64 // by unit; a unit that is left out keeps its estimate
	Cancel bool             // the call was never made, and cost nothing
}

// Changes returns what turns the ticket's estimates into true costs. An estimate
// that was right gets a change of zero, so that recording it uses the ticket up.
func (t *Ticket) Changes(s Settlement) (local, cluster []tokens.Change) {
	for _, e := range t.Estimates {
		change := tokens.Change{Rule: e.Rule, Key: e.Key, Terms: limit.Terms(e.Terms), Stamp: e.Stamp}
		if s.Cancel {
			change.Count = -e.Count
		} else if cost, given := s.Costs[cmp.Or(e.Unit, CountUnit)]; given {
			change.Count = cost - e.Count
		}
		if e.Local {
			local = append(local, change)
		} else {
			cluster = append(cluster, change)
		}
	}
	return local, cluster
}
