package ledger

import (
	"maps"
	"strings"

	"github.com/sluice/sluice/internal/limit"
)

// slots are the concurrency slots that one client holds. The zero value has none.
type slots struct{ held map[budgetName]int64 }

type budgetName struct {
	rule *rule
	key  string
}

// change adds to the slots held of a budget, and returns the change that it made.
func (s *slots) change(r *rule, key string, n int64) int64 {
	held := s.held[budgetName{r, key}]
	if n <= -held {
		delete(s.held, budgetName{r, key})
		return -held
	}
	if s.held == nil {
		s.held = map[budgetName]int64{}
	}
	s.held[budgetName{r, strings.Clone(key)}] = held + n
	return n
}

// release frees all the slots.
func (s *slots) release(d *desk, now int64) {
	for name, n := range s.held {
		d.with(name.rule, name.key, "", now, func(b *limit.Budget, p *limit.Params, now int64) {
			b.Refund(p, now, now, n)
			if name.rule.division != nil {
				name.rule.division.observe(b)
			}
		})
	}
	s.held = nil
}

func (s *slots) forget(r *rule) {
	maps.DeleteFunc(s.held, func(name budgetName, _ int64) bool { return name.rule == r })
}
