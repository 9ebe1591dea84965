package peer

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"
)

var errMoving = errors.New("the member's address is being changed")

// move is a change of one member's address in Raft's configuration.
type move struct {
	id     raft.ServerID
	to     raft.ServerAddress
	failed chan struct{} // a call to the old address has been failed
}

// Move must surround each change of a member's address, one at a time. After entries
// are accepted, Raft reads its record of the member without the lock under which it
// writes a new address there (updateLastAppended). So until done is called, entries
// count as accepted only if Raft sent them to the new address.
func (t *Transport) Move(ctx context.Context, id raft.ServerID, to raft.ServerAddress) (done func()) {
	m := &move{id, to, make(chan struct{}, 1)}
	t.moving.Store(m)
	select {
	case <-m.failed: // so Raft has finished with all earlier calls
	case <-time.After(time.Second): // it is within a call, which will fail
	case <-ctx.Done():
	}
	return func() { t.moving.Store(nil) }
}

// outdated reports a call that is to fail because of a move.
func (m *move) outdated(id raft.ServerID, seat raft.ServerAddress) bool {
	if m == nil || m.id != id || m.to == seat {
		return false
	}
	select {
	case m.failed <- struct{}{}:
	default:
	}
	return true
}
