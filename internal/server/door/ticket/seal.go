// Package ticket carries an admission from the acquire call that made it to the
// call that ends it, for callers that cannot hold a flow.Decision.
//
// A ticket has two parts. Its estimates travel with the caller, signed, so that
// any node can settle them. Its slots, local rules and breakers stay with the
// node that issued it, in a [Table].
package ticket

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"
)

const (
	// MaxSize is the most bytes in a sealed ticket.
	MaxSize = 48 << 10

	// SettleWithin is how long after its issue a ticket can be settled, however
	// often it is renewed. The cluster tells a repeated settlement from the first
	// for two hours. The half hour between is for a repeat that waits out an
	// election or an outage, and for nodes' clocks.
	SettleWithin = 90 * time.Minute

	idSize        = 16
	signatureSize = 16
)

// ErrForeign means that a ticket was damaged, or is not of this cluster.
var ErrForeign = errors.New("the ticket was not issued by this cluster")

// New returns a ticket with an id of its own and no estimates.
func New(namespace, issuer string, now time.Time) *Ticket {
	id := make([]byte, idSize)
	rand.Read(id)
	return &Ticket{Id: id, Namespace: namespace, Issuer: issuer, Issued: now.Unix()}
}

// TooOld reports that the ticket can no longer be settled.
func (t *Ticket) TooOld(now time.Time) bool {
	return now.Sub(time.Unix(t.Issued, 0)) >= SettleWithin
}

// Seal returns the ticket as signed text. It is not encrypted: its keys are
// made of labels that its holder gave.
func (t *Ticket) Seal(secret []byte) (string, error) {
	content, err := proto.Marshal(t)
	if err != nil {
		return "", err
	}
	text := base64.RawURLEncoding.EncodeToString(append(content, sign(secret, content)...))
	if len(text) > MaxSize {
		return "", fmt.Errorf("the ticket for %d budgets would be %d bytes long; the limit is %d", len(t.Estimates), len(text), MaxSize)
	}
	return text, nil
}

// Sealed is a ticket as a caller presents it. Nothing in it can be believed
// until SignedWith reports true.
type Sealed struct {
	*Ticket
	content, signature []byte
}

// Parse reads what [Ticket.Seal] wrote.
func Parse(text string) (Sealed, error) {
	if text == "" {
		return Sealed{}, errors.New("ticket is required")
	}
	if len(text) > MaxSize {
		return Sealed{}, ErrForeign
	}
	data, err := base64.RawURLEncoding.Strict().DecodeString(text)
	if err != nil || len(data) < signatureSize {
		return Sealed{}, ErrForeign
	}
	end := len(data) - signatureSize
	s := Sealed{Ticket: new(Ticket), content: data[:end], signature: data[end:]}
	if proto.Unmarshal(s.content, s.Ticket) != nil || len(s.Id) != idSize {
		return Sealed{}, ErrForeign
	}
	return s, nil
}

// SignedWith reports whether the ticket was sealed with a secret, and is unchanged.
func (s Sealed) SignedWith(secret []byte) bool {
	return len(secret) > 0 && hmac.Equal(s.signature, sign(secret, s.content))
}

func sign(secret, content []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(content)
	return mac.Sum(nil)[:signatureSize]
}
