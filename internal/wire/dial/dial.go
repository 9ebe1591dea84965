// Package dial makes the connections that clients and nodes use.
package dial

import (
	"fmt"
	"net"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
)

const (
	// MaxMessage is the largest gRPC message that either side takes.
	MaxMessage = 32 << 20
	// StreamWindow is the flow-control window of a stream. Fixing it
	// turns off gRPC's estimator, whose pings double the packets of a small call.
	StreamWindow = 1 << 20
	// ConnWindow is that of a connection.
	ConnWindow = 4 << 20
	// PingEvery is how long a connection with calls on it may be silent before it is probed.
	PingEvery = 10 * time.Second
)

// Conn returns a connection to one node, which connects when first used. The
// credentials come from package auth.
func Conn(address string, credentials ...grpc.DialOption) (*grpc.ClientConn, error) {
	if err := CheckAddress(address); err != nil {
		return nil, err
	}
	options := []grpc.DialOption{
		grpc.WithContextDialer(TCP), // which also keeps HTTPS_PROXY from rerouting the traffic
		grpc.WithDisableServiceConfig(),
		// gRPC's own backoff grows to two minutes, which a client would spend in fallback.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, Jitter: 0.4, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 2 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: PingEvery, Timeout: 5 * time.Second}),
		grpc.WithStaticStreamWindowSize(StreamWindow),
		grpc.WithStaticConnWindowSize(ConnWindow),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)),
	}
	// passthrough looks the name up on every attempt, and so follows a node to a new IP address.
	return grpc.NewClient("passthrough:///"+address, append(options, credentials...)...)
}

// CheckAddress refuses what is not HOST:PORT.
func CheckAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("server address %q is not HOST:PORT, such as 127.0.0.1:7410", address)
	}
	return nil
}
