package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/wire/dial"
)

const (
	// upgradePatience is how long an Upgrade may go unanswered before gRPC is tried
	// beside it: a proxy may wait for the rest of what it takes for HTTP/2.
	upgradePatience = 300 * time.Millisecond
	// upgradeGrace is how much longer it may take than gRPC. A node that was only
	// stalled answers both at about the same time.
	upgradeGrace = 100 * time.Millisecond
	// grpcMemory is how long an address that needed gRPC is not asked to upgrade.
	// It covers the many short streams of a search for the leader, and is brief
	// because a stream keeps its carrier for life.
	grpcMemory = 10 * time.Second
)

// Credentials are a caller's side of security, as package auth provides them.
type Credentials interface {
	// TLS returns a new configuration for one connection, or nil for none. Without
	// a ServerName, the dialled host is the name to check.
	TLS() *tls.Config
	// Token returns the bearer token, or "".
	Token() string
	// DialOptions give gRPC the same.
	DialOptions() []grpc.DialOption
}

// Connect opens a connection to HOST:PORT.
type Connect func(ctx context.Context, address string) (net.Conn, error)

// NewDial returns a [Dial] that upgrades an HTTP/1.1 connection to frames, and
// uses gRPC where the Upgrade is not understood. Each stream has a connection of
// its own. A nil connect stands for TCP.
func NewDial(credentials Credentials, connect Connect) Dial {
	if connect == nil {
		connect = dial.TCP
	}
	d := &dialer{
		credentials: credentials, connect: connect, grpcUntil: map[string]time.Time{},
		shape: shapeOf(new(ServerMessage).ProtoReflect().Descriptor()),
	}
	return d.dial
}

type dialer struct {
	credentials Credentials
	connect     Connect
	shape       shape

	mu        sync.Mutex
	grpcUntil map[string]time.Time // by address
}

// attempt is the outcome of trying one carrier.
type attempt struct {
	stream ClientStream
	err    error
}

// decisive reports that an Upgrade has succeeded, or that the node itself has
// refused it with a status, which gRPC would only repeat.
func (a attempt) decisive() bool {
	_, ok := status.FromError(a.err)
	return ok
}

func (d *dialer) dial(ctx context.Context, address string) (ClientStream, error) {
	if err := dial.CheckAddress(address); err != nil {
		return nil, err
	}
	if d.needsGRPC(address) {
		stream, err := d.dialGRPC(ctx, address)
		if err != nil {
			d.setNeedsGRPC(address, false) // it may be restarting as a newer version
		}
		return stream, err
	}
	conn, err := d.connect(ctx, address)
	if err != nil {
		return nil, lost(ctx, err)
	}
	return d.negotiate(ctx, conn, address)
}

// negotiate upgrades conn, and tries gRPC if that fails or takes long. It
// returns with one carrier at most still open.
func (d *dialer) negotiate(ctx context.Context, conn net.Conn, address string) (ClientStream, error) {
	grpcCtx, dropGRPC := context.WithCancelCause(ctx)
	var upgrade attempt
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		upgrade.stream, upgrade.err = d.upgrade(ctx, conn, address)
		if upgrade.decisive() {
			dropGRPC(nil)
		}
	}()
	if closesWithin(answered, upgradePatience) && upgrade.decisive() {
		return upgrade.stream, upgrade.err
	}

	stream, err := d.dialGRPC(grpcCtx, address)
	if err == nil && !closesWithin(answered, upgradeGrace) {
		_ = conn.Close()
		<-answered
		if upgrade.decisive() {
			// Its answer came just as its connection was closed, and has ended gRPC too.
			return nil, lost(ctx, errors.New("the node answered too late"))
		}
	}
	<-answered
	if upgrade.decisive() {
		return upgrade.stream, upgrade.err
	}
	d.setNeedsGRPC(address, err == nil)
	return stream, err
}

func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

func (d *dialer) needsGRPC(address string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return time.Now().Before(d.grpcUntil[address])
}

func (d *dialer) setNeedsGRPC(address string, needs bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(d.grpcUntil, func(other string, until time.Time) bool { return other == address || now.After(until) })
	if needs {
		d.grpcUntil[address] = now.Add(grpcMemory)
	}
}

func (d *dialer) dialGRPC(ctx context.Context, address string) (ClientStream, error) {
	conn, err := dial.Conn(address, append(d.credentials.DialOptions(), grpc.WithContextDialer(d.connect))...)
	if err != nil {
		return nil, err
	}
	stream, err := NewTokensClient(conn).Exchange(ctx)
	if err != nil {
		_ = conn.Close() // it fails only if it is closed already
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	return grpcClientStream{stream}, nil
}

type grpcClientStream struct{ Tokens_ExchangeClient }

func (s grpcClientStream) Recv(m *ServerMessage) error { return s.RecvMsg(m) }
