package fleet

import "github.com/sluice/sluice/internal/guard/breaker"

// A Snapshot is what a node exports as metrics.
type Snapshot struct {
	Node       NodeStatus
	Leading    bool
	Namespaces []NamespaceSnapshot
	// Unknown has the busiest namespaces that were asked for and have no rules.
	Unknown []NameCount
}

// NamespaceSnapshot is one namespace. Only the leader fills in the fields after
// RuleCount.
type NamespaceSnapshot struct {
	Name      string
	Revision  uint64
	RuleCount int

	Clients, InFallback, Lagging, Overridden int
	// OpenBreakers counts the pairs of a client and a breaker that is not closed.
	OpenBreakers int
	// LostRecords counts the records of spending that clients' full logs dropped.
	LostRecords uint64
	// Rules has those that have seen traffic.
	Rules []RuleSnapshot
	// UncoveredTotal counts the requests for resources that no rule names, and
	// Uncovered has the busiest of those.
	UncoveredTotal uint64
	Uncovered      []NameCount
	// Idle and LabelMissing name rules, as api.FleetRule describes.
	Idle, LabelMissing []string
}

// RuleSnapshot is one rule over the whole fleet.
type RuleSnapshot struct {
	Name string
	Totals
	// HasLimit says that the rule has one limit for the fleet, of LimitRate tokens a second.
	HasLimit  bool
	LimitRate float64
	// Load is what the last minute admitted, as a part of the most that the limit allows in a minute.
	Load float64
	// Keyed says that the rule has `per`, and Keys how many keys have a budget.
	Keyed bool
	Keys  uint64
}

// Snapshot returns this node's own figures, without asking the leader.
func (s *Service) Snapshot() Snapshot {
	snap := Snapshot{Node: s.cfg.Status(), Leading: s.leading()}
	for _, name := range s.namespaces() {
		var clients []Client
		if snap.Leading {
			clients = s.cfg.Clients(name)
		}
		s.mu.Lock()
		rev := s.revisions[name]
		out := NamespaceSnapshot{Name: name, Revision: rev.number, RuleCount: len(rev.rules)}
		if s.board != nil {
			s.board.namespaces[name].fill(s.nowLocked(), &out, clients)
		}
		s.mu.Unlock()
		snap.Namespaces = append(snap.Namespaces, out)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.board != nil {
		snap.Unknown, _ = s.board.asked.list(s.nowLocked(), s.board.unknown)
	}
	return snap
}

func (ns *namespace) fill(now int64, out *NamespaceSnapshot, clients []Client) {
	out.UncoveredTotal, out.LostRecords = ns.uncoveredTotal, ns.lostRecords
	out.Uncovered, _ = ns.uncoveredNow(now)
	out.Idle, out.LabelMissing = ns.suspects()
	out.Clients = len(clients)
	for i := range clients {
		c := ns.clientState(&clients[i], 0)
		if c.Fallback {
			out.InFallback++
		}
		if c.Lagging {
			out.Lagging++
		}
		if c.OverrideLeftMs > 0 {
			out.Overridden++
		}
	}
	for _, r := range ns.reports {
		for _, b := range r.breakers {
			if b.state != breaker.Closed {
				out.OpenBreakers++
			}
		}
	}
	for name, t := range ns.tracks {
		if t.totals != (Totals{}) {
			rate, ok := t.allowances[len(t.allowances)-1].to.rate()
			out.Rules = append(out.Rules, RuleSnapshot{
				Name: name, Totals: t.totals, HasLimit: ok, LimitRate: rate, Load: t.load,
				Keyed: len(t.rule.Per) > 0, Keys: t.keyCount(),
			})
		}
	}
}
