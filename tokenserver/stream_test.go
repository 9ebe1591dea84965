package tokenserver_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/tokenserver"
)

// greetUpgraded begins a token stream for the namespace shop and reads its first
// message. gRPC would take a second connection, which is refused.
func greetUpgraded(t *testing.T, address string, client auth.Client, relayTo ...string) (wire.ClientStream, error) {
	credentials, err := client.Credentials()
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), longWait)
	t.Cleanup(cancel)
	var connected atomic.Bool
	stream, err := wire.NewDial(credentials, func(ctx context.Context, address string) (net.Conn, error) {
		if connected.Swap(true) {
			return nil, errors.New("only the upgrade may connect")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})(ctx, address)
	if err != nil {
		return nil, err
	}
	_ = stream.Send(&wire.ClientMessage{Hello: &wire.Hello{Protocol: 1, ClientId: rand.Text(), Namespace: "shop", RelayTo: relayTo}})
	return stream, stream.Recv(new(wire.ServerMessage))
}

func TestAnUpgradedStreamEndsWithItsToken(t *testing.T) {
	c := startSecured(t, 1, func(config *tokenserver.Config) { config.Hold = longWait })
	streams := map[string]wire.ClientStream{}
	for _, caller := range []string{"client", "client:shop", "admin"} {
		stream, err := greetUpgraded(t, c.leader.Addr(), auth.Client{Token: tokenOf(caller), CAFile: c.file(auth.CAName)})
		check(t, err)
		streams[caller] = stream
	}
	var seq uint64
	exchange := func(caller string) error {
		seq++
		_ = streams[caller].Send(&wire.ClientMessage{Seq: seq})
		return streams[caller].Recv(new(wire.ServerMessage))
	}

	// One token is deleted, and one is given another role.
	tokens := tokensOf("member admin") + "viewer " + tokenOf("client:shop") + "\n"
	check(t, os.WriteFile(c.file("tokens.new"), []byte(tokens), 0o600))
	check(t, os.Rename(c.file("tokens.new"), c.file(auth.TokensName)))
	for caller, why := range map[string]string{"client": "not known", "client:shop": "role has changed"} {
		var err error
		await(t, "the end of the stream of "+caller, func() bool {
			err = exchange(caller)
			return err != nil
		})
		if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: %v", caller, err)
		}
	}
	check(t, exchange("admin"))
}

func TestAnUpgradedStreamUnderMutualTLS(t *testing.T) {
	c := startSecured(t, 1, func(config *tokenserver.Config) { config.MutualTLS = true })
	for role, want := range map[string]codes.Code{"client": codes.OK, "viewer": codes.PermissionDenied, "": codes.Unauthenticated} {
		client := auth.Client{CAFile: c.file(auth.CAName), Token: tokenOf("client")}
		if role != "" {
			client.Token, client.CertFile, client.KeyFile = "", c.file(role+".pem"), c.file(role+"-key.pem")
		}
		if _, err := greetUpgraded(t, c.leader.Addr(), client); status.Code(err) != want {
			t.Errorf("with the certificate %q: %v, want %v", role, err, want)
		}
	}
}
