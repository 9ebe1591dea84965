package door

import (
	"context"
	"crypto/sha256"
	"errors"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/tokens"
)

// Charge records a cost with no decision.
func (l *Limiter) Charge(ctx context.Context, in *api.AcquireRequest) (*api.ChargeResponse, error) {
	c, err := readCall(in, nil)
	if err == nil && in.Peek {
		err = errors.New("a charge cannot peek; ask for the usage instead")
	}
	if err != nil {
		return nil, invalid(err)
	}
	ctl, err := l.budgets(ctx, c.namespace)
	if err != nil {
		return nil, err
	}
	var changes []tokens.Change
	for _, req := range c.requests {
		more, err := tokens.Inside(ctl).Charges(ctx, req)
		if err != nil {
			return nil, WithStatus(err)
		}
		changes = append(changes, more...)
	}
	wait := tokens.Inside(ctl).Record(changes, Once("charge", c.namespace, in.Id))
	return &api.ChargeResponse{Committed: committed(ctx, wait)}, nil
}

// Once turns an id that a caller chose into the name under which the cluster
// applies a change once, or "" if there is no id. The same id in another
// namespace, or for another purpose, gets another name, and none is a ticket's.
func Once(purpose, namespace, id string) string {
	if id == "" {
		return ""
	}
	digest := sha256.Sum256([]byte(purpose + "\x00" + namespace + "\x00" + id))
	return string(digest[:20])
}
