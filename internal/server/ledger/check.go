package ledger

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/wire"
)

const (
	// maxUnread is how many answers a client may leave unread.
	maxUnread = 1 << 18
	// maxCall is above the most claims that a controller puts in one call.
	maxCall = 1 << 15
	// maxText is above the longest key, terms or name that a controller makes.
	maxText = 4096
)

// Errors that end a stream, and one of a listing.
var (
	ErrNotServing = errors.New("this node is not granting tokens")
	ErrSuperseded = errors.New("the client was silent too long, or has opened another stream")
	ErrFull       = fmt.Errorf("the node has its limit of %d clients", MaxClients)
	ErrGoodbye    = errors.New("the client said goodbye")
	ErrBehind     = errors.New("this node's replica is behind what the client knows")
	ErrNoRule     = errors.New("no such rule")

	errNamespace = errors.New("the client id is in use in another namespace")
)

// check refuses a message that no client of ours would send.
func check(m *wire.ClientMessage, lastSeq uint64, unread int) error {
	if m.GetSeq() <= lastSeq {
		return errors.New("a message's seq must be above that of the one before")
	}
	if unread+len(m.GetAsks()) > maxUnread {
		return fmt.Errorf("a client may leave at most %d answers unread", maxUnread)
	}
	longest, call := 0, 0
	for _, ask := range m.GetAsks() {
		longest = max(longest, len(ask.GetKey()), len(ask.GetTerms()), len(ask.GetAdjustment().GetOnce()))
		if call++; call > maxCall {
			return fmt.Errorf("a call may have at most %d asks", maxCall)
		} else if !ask.GetMore() {
			call = 0
		}
	}
	for _, entry := range m.GetEntries() {
		longest = max(longest, len(entry.GetKey()), len(entry.GetTerms()), len(entry.GetOnce()))
	}
	if longest > maxText {
		return fmt.Errorf("a key may have at most %d bytes", maxText)
	}
	return nil
}
