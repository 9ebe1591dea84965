package port

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// withProtocols prefers HTTP/1.1, because every HTTP/2 connection goes to gRPC and
// browsers offer both. gRPC clients offer h2 alone.
func withProtocols(cfg *tls.Config) *tls.Config {
	cfg = cfg.Clone()
	cfg.NextProtos = []string{"http/1.1", "h2"}
	if choose := cfg.GetConfigForClient; choose != nil {
		cfg.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil {
				return nil, err
			}
			return withProtocols(chosen), err
		}
	}
	return cfg
}

// TLSState returns the TLS state of a connection, if it has one.
func TLSState(c net.Conn) (tls.ConnectionState, bool) {
	if secure, ok := c.(interface{ ConnectionState() tls.ConnectionState }); ok {
		return secure.ConnectionState(), true
	}
	return tls.ConnectionState{}, false
}

// Credentials shows a gRPC server the handshake that the port has already made.
type Credentials struct{}

// ServerHandshake only reports the connection's state.
func (Credentials) ServerHandshake(c net.Conn) (net.Conn, credentials.AuthInfo, error) {
	state, ok := TLSState(c)
	if !ok {
		return insecure.NewCredentials().ServerHandshake(c)
	}
	level := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
	return c, credentials.TLSInfo{State: state, CommonAuthInfo: level}, nil
}

// ClientHandshake always fails.
func (Credentials) ClientHandshake(context.Context, string, net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return nil, nil, errors.New("a node's credentials are for serving only")
}

// Info names no protocol, since the connection decides.
func (Credentials) Info() credentials.ProtocolInfo { return credentials.ProtocolInfo{} }

// Clone returns the credentials, which have no state.
func (c Credentials) Clone() credentials.TransportCredentials { return c }

// OverrideServerName does nothing.
func (Credentials) OverrideServerName(string) error { return nil }
