package ledger

import (
	"fmt"
	"iter"

	"github.com/sluice/sluice/internal/keys"
)

// Client describes a client to operators.
type Client struct {
	ID, Name, Node string
	Door           bool
	Connected      bool
	Fallback       bool // its shares are kept in reserve
	Revision       uint64
	RulesFormat    int                // as in its hello, and known only while it is connected
	Callers        int                // connections behind it that count for per_node
	Shares         map[string]float64 // by the name of each rule in use
	EvenShare      float64            // of every other rule
}

// Clients describes the clients of a namespace.
func (l *Ledger) Clients(name string) (clients []Client) {
	l.inNamespace(name, func(n *namespace) {
		for _, s := range n.sessions {
			clients = append(clients, Client{
				ID: s.id, Name: s.name, Node: s.node, Door: s.door, Connected: s.connected(), Fallback: s.away,
				Revision: s.revision, RulesFormat: s.rulesFormat, Callers: s.callers, EvenShare: s.even.fraction,
			})
		}
	})
	// A large fleet's shares take tens of milliseconds to copy, so asks are answered in between.
	for i := range clients {
		clients[i].Shares = l.sharesOf(clients[i].ID)
	}
	return clients
}

func (l *Ledger) sharesOf(clientID string) map[string]float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	shares := map[string]float64{}
	if s := l.sessions[clientID]; s != nil {
		for d, a := range s.accounts {
			shares[d.spec().Name] = a.fraction
		}
	}
	return shares
}

// Lagging names the clients that do not have a revision in force yet, and reports
// whether one of them is connected and so is about to.
func (l *Ledger) Lagging(name string, revision uint64) (names []string, coming bool) {
	l.inNamespace(name, func(n *namespace) {
		for _, s := range n.sessions {
			if s.revision < revision {
				names, coming = append(names, s.name), coming || s.connected()
			}
		}
	})
	return names, coming
}

// RuleState describes the key table of a rule with `per`.
type RuleState struct {
	Name     string
	Keys     int
	Overflow uint64 // tokens decided on hashed budgets, because the table was full
}

// Rules describes a namespace's rules with `per`.
func (l *Ledger) Rules(name string) (states []RuleState) {
	l.inNamespace(name, func(n *namespace) {
		for _, r := range n.keyed {
			if r != n.once {
				states = append(states, RuleState{Name: r.spec().Name, Keys: r.budgets.Len(), Overflow: r.budgets.Overflowed()})
			}
		}
	})
	return states
}

// ListKeys yields the keys of a rule after a cursor, while decisions go on.
func (l *Ledger) ListKeys(now int64, name, ruleName, cursor string) (listed iter.Seq[keys.Listed], err error) {
	l.inNamespace(name, func(n *namespace) {
		for _, r := range n.rules {
			if r.spec().Name == ruleName {
				listed = r.budgets.List(now+l.config.Shift, cursor)
			}
		}
	})
	if listed == nil {
		return nil, fmt.Errorf("%w: namespace %q has no cluster rule %q", ErrNoRule, name, ruleName)
	}
	return listed, nil
}

// inNamespace calls f with the lock held, if the namespace has rules or clients.
func (l *Ledger) inNamespace(name string, f func(*namespace)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if n := l.namespaces[name]; n != nil {
		f(n)
	}
}
