package flow

import (
	"github.com/sluice/sluice/internal/label"
	"github.com/sluice/sluice/rules"
)

// access is an allow or deny list.
type access struct {
	*rules.Access
	allows bool
	values *label.Values
}

func newAccess(a *rules.Access) *access {
	if len(a.Allow)+len(a.AllowPatterns) > 0 {
		return &access{Access: a, allows: true, values: label.NewValues(a.Allow, a.AllowPatterns, false)}
	}
	return &access{Access: a, values: label.NewValues(a.Deny, a.DenyPatterns, false)}
}

func (a *access) admits(req *Request) bool {
	value := req.label(a.Label)
	if value == "" && a.IfMissing != "" {
		return a.IfMissing == rules.IfMissingSkip
	}
	return a.values.Has(value) == a.allows
}
