package doortest

import (
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/internal/server/door"
)

// Member makes a [Node] the one member of a cluster.
type Member struct {
	*Node
	ClusterSecret []byte
	Lagging       bool
}

// Limiter returns the Limiter of a node that is current and knows its secret.
func Limiter(t testing.TB, node *Node) *door.Limiter {
	return (&Member{Node: node, ClusterSecret: []byte("secret")}).Limiter(t)
}

// Limiter returns a Limiter that is closed when the test ends.
func (m *Member) Limiter(t testing.TB) *door.Limiter {
	limiter := door.NewLimiter(m)
	t.Cleanup(limiter.Close)
	return limiter
}

// Addr implements door.Member.
func (m *Member) Addr() string { return "node" }

// Current implements door.Member.
func (m *Member) Current() bool { return !m.Lagging }

// Leads implements door.Member.
func (m *Member) Leads() bool { return true }

// Now implements door.Member.
func (m *Member) Now() time.Time { return time.Unix(0, m.now.Load()) }

// Secret implements door.Member.
func (m *Member) Secret() []byte { return m.ClusterSecret }

// Dial implements door.Member.
func (m *Member) Dial(string) (grpc.ClientConnInterface, error) { return nil, door.ErrNotMember }
