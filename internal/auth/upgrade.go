package auth

import (
	"crypto/tls"
	"net/http"

	"google.golang.org/grpc"
)

// Credentials are what a caller presents, over gRPC or over a connection that it
// upgrades from HTTP. They follow their files. The zero value suits an open node.
type Credentials struct {
	keys  *reloaded[keyring] // nil without TLS
	token func() string
}

// Credentials returns this node's TLS and its credential as a member.
func (g *Guard) Credentials() Credentials {
	return Credentials{g.keys, func() string { return g.MemberTokens()[0] }}
}

// TLS returns a new configuration for one connection, or nil without TLS. Where
// ServerName is empty, the dialled host is the name to check.
func (c Credentials) TLS() *tls.Config {
	if c.keys == nil {
		return nil
	}
	return c.keys.get().clientConfig()
}

// Token returns the current token, or "".
func (c Credentials) Token() string {
	if c.token == nil {
		return ""
	}
	return c.token()
}

// DialOptions give a gRPC connection these credentials.
func (c Credentials) DialOptions() []grpc.DialOption { return dialOptions(c.keys, c.Token) }

// Watch is for a stream that outlives the request that began it. The function
// that it returns fails once the caller's token is gone, or gives another role.
// It is safe for concurrent use, and cheap enough to call for every message.
func (g *Guard) Watch(r *http.Request) func() error {
	if g.tokens == nil {
		return func() error { return nil }
	}
	return g.unrevoked(callerOf(r.Context()), func() *caller { return g.identifyRequest(r) })
}
