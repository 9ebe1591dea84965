package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// Client is a caller's side of security. The zero value suits an open node.
// Files are reloaded: a new token applies to the next call, and new
// certificates to the next connection.
type Client struct {
	Token     string
	TokenFile string // holds only the token; instead of Token

	TLS               bool   // implied by any of the fields below; alone, it trusts the system's authorities
	CAFile            string // PEM
	CertFile, KeyFile string // PEM, for mutual TLS
	ServerName        string // expected in the nodes' certificates, in place of their address

	Logger *slog.Logger
}

// DialOptions reads the files that c names, and returns the transport and call
// credentials for any number of connections.
func (c Client) DialOptions() ([]grpc.DialOption, error) {
	credentials, err := c.Credentials()
	return credentials.DialOptions(), err
}

// Credentials reads the files that c names.
func (c Client) Credentials() (Credentials, error) {
	log := cmp.Or(c.Logger, slog.Default())
	if c.Token != "" && c.TokenFile != "" {
		return Credentials{}, errors.New("give a token or a token file, not both")
	}
	token, err := load(log, c.parseToken, c.TokenFile)
	if err != nil {
		return Credentials{}, err
	}
	var keys *reloaded[keyring]
	if c.TLS || cmp.Or(c.CAFile, c.CertFile, c.KeyFile, c.ServerName) != "" {
		if keys, err = loadKeyring(log, c.CertFile, c.KeyFile, c.CAFile, c.ServerName); err != nil {
			return Credentials{}, err
		}
	}
	return Credentials{keys, func() string { return *token.get() }}, nil
}

func (c Client) parseToken(files [][]byte) (*string, error) {
	if c.TokenFile == "" {
		token := strings.TrimSpace(c.Token)
		return &token, checkToken(token)
	}
	text, err := decodeText(files[0])
	token := strings.TrimSpace(text)
	if err = cmp.Or(err, checkToken(token)); err != nil {
		return nil, fmt.Errorf("%s: %w", c.TokenFile, err)
	}
	if token == "" {
		return nil, fmt.Errorf("%s: the token file is empty", c.TokenFile)
	}
	return &token, nil
}

func dialOptions(keys *reloaded[keyring], token func() string) []grpc.DialOption {
	transport := insecure.NewCredentials()
	if keys != nil {
		transport = currentTLS{credentials.NewTLS(nil), keys}
	}
	return []grpc.DialOption{grpc.WithTransportCredentials(transport), grpc.WithPerRPCCredentials(bearerToken(token))}
}

// currentTLS shakes hands with the files as they are at that moment.
type currentTLS struct {
	credentials.TransportCredentials
	keys *reloaded[keyring]
}

func (c currentTLS) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := c.keys.get().clientConfig()
	return credentials.NewTLS(config).ClientHandshake(ctx, cmp.Or(config.ServerName, authority), conn)
}

func (c currentTLS) Clone() credentials.TransportCredentials { return c }

type bearerToken func() string

func (b bearerToken) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	if token := b(); token != "" {
		return map[string]string{"authorization": "Bearer " + token}, nil
	}
	return nil, nil
}

// RequireTransportSecurity is false since a service mesh may do the encrypting.
func (bearerToken) RequireTransportSecurity() bool { return false }
