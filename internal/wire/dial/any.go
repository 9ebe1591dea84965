package dial

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// StartPatience is the Patience of a program that may start together with its nodes.
const StartPatience = 3 * time.Second

// Any is a connection to whichever of several nodes answers. A call that
// finds a node unavailable goes to the next, so calls must be safe to repeat.
type Any struct {
	// Patience is how long a call waits for a connection when it finds none. gRPC
	// fails a call at once between two attempts to connect, even if the node is up by then.
	Patience time.Duration

	addresses []string
	conns     []*grpc.ClientConn
	last      atomic.Int64 // the node that answered last
}

// NewAny returns a connection to the nodes, which connects when first used.
func NewAny(addresses []string, credentials ...grpc.DialOption) (*Any, error) {
	if len(addresses) == 0 {
		return nil, errors.New("no server address is given")
	}
	a := &Any{addresses: addresses}
	for _, address := range addresses {
		conn, err := Conn(address, credentials...)
		if err != nil {
			return nil, errors.Join(err, a.Close())
		}
		a.conns = append(a.conns, conn)
	}
	return a, nil
}

// Invoke implements [grpc.ClientConnInterface].
func (a *Any) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return a.call(ctx, func(conn *grpc.ClientConn) error {
		return conn.Invoke(ctx, method, request, reply, options...)
	})
}

// NewStream implements [grpc.ClientConnInterface].
func (a *Any) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = a.call(ctx, func(conn *grpc.ClientConn) error {
		stream, err = conn.NewStream(ctx, desc, method, options...)
		return err
	})
	return stream, err
}

func (a *Any) call(ctx context.Context, call func(*grpc.ClientConn) error) error {
	connected, giveUp := a.connected(), time.Now().Add(a.Patience)
	err := a.each(call)
	for !connected && status.Code(err) == codes.Unavailable && time.Now().Before(giveUp) {
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return err
		}
		if connected = a.connected(); connected {
			err = a.each(call)
		}
	}
	return err
}

func (a *Any) connected() bool {
	return slices.ContainsFunc(a.conns, func(conn *grpc.ClientConn) bool { return conn.GetState() == connectivity.Ready })
}

func (a *Any) each(call func(*grpc.ClientConn) error) error {
	var causes []string
	first := int(a.last.Load())
	for step := range a.conns {
		i := (first + step) % len(a.conns)
		err := call(a.conns[i])
		switch status.Code(err) {
		case codes.Unavailable:
			causes = append(causes, fmt.Sprintf("%s: %s", a.addresses[i], status.Convert(err).Message()))
		case codes.DeadlineExceeded:
			a.last.Store(int64(i + 1))
			return err
		default:
			a.last.Store(int64(i))
			return err
		}
	}
	return status.Error(codes.Unavailable, strings.Join(causes, "; "))
}

// Close closes all connections.
func (a *Any) Close() error {
	var errs []error
	for _, conn := range a.conns {
		errs = append(errs, conn.Close())
	}
	return errors.Join(errs...)
}
