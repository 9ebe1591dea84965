// Package peer connects nodes: the handshake, the calls by which they find and
// join each other, and Raft's transport.
package peer

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/sluice/sluice/cluster/internal/port"
)

// A connection opens with four messages:
//
//	dialler:  magic, version, nonce
//	acceptor: magic, version, nonce
//	dialler:  Request, and its proof
//	acceptor: Reply, and its proof
//
// A proof is an HMAC under the member secret of both nonces, the TLS channel if there
// is one, the direction and the message. The acceptor proves nothing to a stranger.
// After an accepted OpRaft the connection is Raft's; otherwise it closes.
const (
	magic      = "sluice" // after port.MemberByte
	versionAt  = 1 + len(magic)
	version    = 1
	nonceSize  = 16
	maxRequest = 4 << 10
	maxReply   = 256 << 10
)

// Op is what a dialling node wants.
type Op string

// The operations.
const (
	OpRaft    Op = "raft"    // carry Raft's calls
	OpStatus  Op = "status"  // say who you are and who leads
	OpPromise Op = "promise" // let nobody else found a cluster with you for a while
	OpJoin    Op = "join"    // to the leader: have me as a member, at this address
	OpLeave   Op = "leave"   // to the leader: I am stopping
)

// Identity is who a node says it is.
type Identity struct {
	Cluster string `json:"cluster,omitempty"` // empty until it founds or joins one
	ID      string `json:"id"`
	Address string `json:"address"`
	// Reads is the newest format that the node reads, and Format that of its cluster.
	// A version that knows only format 1 sends neither.
	Reads  int `json:"reads,omitempty"`
	Format int `json:"format,omitempty"`
}

// follows returns an error if the node cannot read what the cluster of another holds.
func (i Identity) follows(other Identity) error {
	if reads := max(i.Reads, 1); reads < other.Format {
		return fmt.Errorf("the cluster has format %d, and the node at %s reads only format %d: upgrade it", other.Format, i.Address, reads)
	}
	return nil
}

// Request opens a connection.
type Request struct {
	From Identity `json:"from"`
	To   string   `json:"to,omitempty"` // the ID that is expected to answer
	Op   Op       `json:"op"`
	// ForGood says of OpLeave that the node has no disk to come back with.
	ForGood bool `json:"for_good,omitempty"`
}

// Reply answers a request.
type Reply struct {
	From    Identity `json:"from"`
	Refusal string   `json:"refusal,omitempty"`
	Leader  string   `json:"leader,omitempty"`  // address
	Leaving bool     `json:"leaving,omitempty"` // the node is stopping
	Known   []string `json:"known,omitempty"`   // addresses at which it met other members
	Index   uint64   `json:"index,omitempty"`   // of the last command that the leader applied
	// Readers has the format that each member reads, by ID.
	Readers map[string]int `json:"readers,omitempty"`
}

var errUnproved = errors.New("membership was not proved: the nodes do not share a member secret, " +
	"or a certificate is not a member's")

// Printable reports whether s can serve as a name or address in logs and in Raft's
// configuration.
func Printable(s string) bool {
	return s != "" && len(s) <= 300 && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '@' })
}

func (i Identity) valid() bool {
	return Printable(i.ID) && Printable(i.Address) && (i.Cluster == "" || Printable(i.Cluster))
}

// exchange is one connection's handshake.
type exchange struct {
	conn    net.Conn
	context []byte // both greetings and the TLS channel
}

func greeting() []byte {
	nonce := make([]byte, nonceSize)
	_, _ = rand.Read(nonce) // never fails
	return slices.Concat([]byte{port.MemberByte}, []byte(magic), []byte{version}, nonce)
}

func greet(conn net.Conn, dialling bool) (*exchange, error) {
	ours := greeting()
	if _, err := conn.Write(ours); err != nil {
		return nil, err
	}
	theirs := make([]byte, len(ours))
	if _, err := io.ReadFull(conn, theirs); err != nil {
		return nil, fmt.Errorf("no greeting (is it a Sluice node, with the same use of TLS?): %w", err)
	}
	if !slices.Equal(theirs[:versionAt], ours[:versionAt]) {
		return nil, errors.New("it is not a Sluice node, or differs in its use of TLS")
	}
	if v := theirs[versionAt]; v != version {
		return nil, fmt.Errorf("it speaks version %d of the node protocol, and this node version %d", v, version)
	}
	x := &exchange{conn: conn, context: slices.Concat(theirs, ours)}
	if dialling {
		x.context = slices.Concat(ours, theirs)
	}
	if state, ok := port.TLSState(conn); ok {
		channel, err := state.ExportKeyingMaterial("EXPORTER-sluice-member", nil, 32)
		if err != nil {
			return nil, err
		}
		x.context = append(x.context, channel...)
	}
	return x, nil
}

func (x *exchange) proof(secret, direction string, message []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(x.context)
	mac.Write([]byte(direction))
	mac.Write(message)
	return mac.Sum(nil)
}

func (x *exchange) send(secret, direction string, v any) error {
	message, err := json.Marshal(v)
	if err != nil {
		return err
	}
	size := binary.BigEndian.AppendUint32(nil, uint32(len(message)))
	_, err = x.conn.Write(slices.Concat(size, message, x.proof(secret, direction, message)))
	return err
}

// refuse tells a stranger that it is one, by a message with no valid proof.
func (x *exchange) refuse() { _, _ = x.conn.Write(make([]byte, 4+sha256.Size)) }

// receive reads a message into v, and returns the secret that proved it.
func (x *exchange) receive(secrets []string, direction string, limit uint32, v any) (string, error) {
	var size uint32
	if err := binary.Read(x.conn, binary.BigEndian, &size); err != nil {
		return "", err
	}
	if size > limit {
		return "", fmt.Errorf("a handshake of %d bytes is over the limit of %d", size, limit)
	}
	data := make([]byte, size+sha256.Size)
	if _, err := io.ReadFull(x.conn, data); err != nil {
		return "", err
	}
	for _, secret := range secrets {
		if hmac.Equal(data[size:], x.proof(secret, direction, data[:size])) {
			return secret, json.Unmarshal(data[:size], v)
		}
	}
	return "", errUnproved
}
