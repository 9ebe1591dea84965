package cli

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire/dial"
)

// Flag groups. A node shares those of groupTLS with the commands that call it.
const (
	groupCall = "call"
	groupTLS  = "tls"
)

type connection struct {
	Server    []string      `group:"call" short:"s" default:"127.0.0.1:7410" placeholder:"HOST:PORT" help:"Nodes to try in turn; any will do. Default: 127.0.0.1:7410."`
	Timeout   time.Duration `group:"call" default:"15s" help:"The longest wait for an answer."`
	Token     string        `group:"call" placeholder:"TOKEN" help:"The token to present. Other users of this machine can read a flag, so prefer the variable."`
	TokenFile string        `group:"call" predictor:"file" placeholder:"FILE" help:"A file that holds the token."`
	Role      string        `group:"call" enum:"admin,viewer,client" default:"admin" help:"Whose token and certificate to take from --credentials: admin, viewer or client."`
	TLS       bool          `group:"call" help:"Use TLS with the system's authorities. Any other TLS flag implies TLS."`

	CredentialsDir string `group:"tls" name:"credentials" predictor:"directory" placeholder:"DIR" help:"Take tokens and certificates from a directory that \"sluice credentials\" made."`
	TLSCA          string `group:"tls" name:"tls-ca" predictor:"file" placeholder:"FILE" help:"The certificate authorities to trust, as PEM."`
	TLSCert        string `group:"tls" predictor:"file" placeholder:"FILE" help:"The certificate to present, as PEM."`
	TLSKey         string `group:"tls" predictor:"file" placeholder:"FILE" help:"Its private key, as PEM."`
	TLSServerName  string `group:"tls" placeholder:"NAME" help:"The name to expect in the nodes' certificates, in place of their address."`
}

// credential returns the path of a file in --credentials, or "" without that flag.
func (c *connection) credential(name string) string {
	if c.CredentialsDir == "" {
		return ""
	}
	return filepath.Join(c.CredentialsDir, name)
}

// caller returns the credentials that the flags name. Single flags win over --credentials.
func (c *connection) caller() auth.Client {
	client := auth.Client{
		Token: c.Token, TokenFile: c.TokenFile, TLS: c.TLS, ServerName: c.TLSServerName,
		CAFile: cmp.Or(c.TLSCA, c.credential(auth.CAName)), CertFile: c.TLSCert, KeyFile: c.TLSKey,
	}
	if c.Token == "" && c.TokenFile == "" {
		client.TokenFile = c.credential(c.Role + ".token")
	}
	// The certificate is needed only under mutual TLS, so it may have been left out.
	if _, err := os.Stat(c.credential(c.Role + ".pem")); err == nil && c.TLSCert == "" && c.TLSKey == "" {
		client.CertFile, client.KeyFile = c.credential(c.Role+".pem"), c.credential(c.Role+"-key.pem")
	}
	return client
}

// connect runs use with a connection to the cluster.
func (s *session) connect(use func(grpc.ClientConnInterface) error) error {
	if s.Timeout <= 0 {
		return misusef("--timeout must be above zero")
	}
	caller := s.caller()
	caller.Logger = slog.New(slog.NewTextHandler(s.stderr, nil))
	credentials, err := caller.DialOptions()
	if err != nil {
		return err
	}
	conn, err := dial.NewAny(addresses(s.Server), credentials...)
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(conn)
}

// manage runs use with an admin client, for at most --timeout.
func (s *session) manage(use func(context.Context, *admin.Client) error) error {
	return s.connect(func(conn grpc.ClientConnInterface) error {
		ctx, cancel := s.deadline()
		defer cancel()
		return use(ctx, admin.New(conn))
	})
}

func (s *session) deadline() (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.ctx, s.Timeout)
}

// addresses tidies a list as people type it, with spaces or a comma at its end.
func addresses(list []string) []string {
	return strings.Fields(strings.Join(list, " "))
}
