package cluster

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	grpcpeer "google.golang.org/grpc/peer"

	"github.com/sluice/sluice/internal/host"
)

func secrets(all ...string) func() []string { return func() []string { return all } }

func TestOnlyNodesWithTheSecretJoin(t *testing.T) {
	t.Parallel()
	first := launch(t, Config{Secrets: secrets("old", "new")})
	peers := []string{first.Addr()}
	strangers := []*testNode{launch(t, Config{Peers: peers}), launch(t, Config{Peers: peers, Secrets: secrets("wrong")})}
	for _, n := range strangers {
		n.says(t, "do not share a member secret")
	}
	first.says(t, "refused a node")

	// In the middle of a rotation each accepts what the other proves.
	nodes := []*testNode{first, launch(t, Config{Peers: peers, Secrets: secrets("new", "old")})}
	settled(t, nodes, 2)
}

func TestReplacingTheSecretEndsOpenConnections(t *testing.T) {
	t.Parallel()
	var accepted [3]atomic.Pointer[[]string]
	next := 0
	nodes := form(t, 3, func(c *Config) {
		own := &accepted[next]
		next++
		own.Store(&[]string{"old"})
		c.Secrets = func() []string { return *own.Load() }
	})
	put(t, nodes, "a=1")
	allHave(t, nodes, "a", "1")

	// The leader is the one that keeps the old secret, since it has connections to both others.
	stale := leaderOf(t, nodes...)
	for i, n := range nodes {
		if n != stale {
			accepted[i].Store(&[]string{"new"})
		}
	}
	if _, err := stale.Apply(t.Context(), []byte("a=stale")); err == nil {
		t.Fatal("a node with the old secret committed a command")
	}
	rest := without(nodes, stale)
	put(t, rest, "a=2")
	allHave(t, rest, "a", "2")
	if got := stale.table.get("a"); got != "1" {
		t.Fatalf("the node with the old secret was sent %q", got)
	}
}

// mutualTLS uses the test certificate of net/http, which names example.com.
func mutualTLS(t *testing.T) (server, client *tls.Config) {
	s := httptest.NewTLSServer(nil)
	t.Cleanup(s.Close)
	roots := x509.NewCertPool()
	roots.AddCert(s.Certificate())
	reloaded := &tls.Config{Certificates: s.TLS.Certificates, ClientAuth: tls.RequestClientCert}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return reloaded, nil }},
		&tls.Config{Certificates: s.TLS.Certificates, RootCAs: roots, ServerName: "example.com"}
}

func TestOnePortUnderTLS(t *testing.T) {
	t.Parallel()
	server, client := mutualTLS(t)
	secure := func(c *Config) {
		c.ServerTLS, c.ClientTLS = server, client.Clone
		*host.OptionsOf(c) = host.Options{Clients: true, Sentinel: true}
		c.VerifyMember = func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 {
				return errors.New("no certificate")
			}
			return nil
		}
	}
	nodes := form(t, 3, secure)
	n := nodes[0]

	web := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", len(r.TLS.PeerCertificates))
	})}
	go func() { _ = web.Serve(host.InsideOf(n).HTTP) }()
	browser := &http.Transport{TLSClientConfig: client.Clone(), ForceAttemptHTTP2: true, DisableKeepAlives: true}
	resp, err := (&http.Client{Transport: browser}).Get("https://" + n.Addr())
	must(t, err)
	body, _ := io.ReadAll(resp.Body)
	must(t, resp.Body.Close())
	if string(body) != "HTTP/1.1 1" {
		t.Fatalf("HTTP saw %q", body)
	}
	must(t, web.Close())

	rpc := grpc.NewServer(grpc.Creds(host.InsideOf(n).Credentials), grpc.UnaryInterceptor(
		func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			p, _ := grpcpeer.FromContext(ctx)
			if info, _ := p.AuthInfo.(credentials.TLSInfo); len(info.State.PeerCertificates) != 1 {
				return nil, errors.New("gRPC saw no certificate")
			}
			return next(ctx, req)
		}))
	grpc_health_v1.RegisterHealthServer(rpc, health.NewServer())
	go func() { _ = rpc.Serve(host.InsideOf(n).GRPC) }()
	conn, err := grpc.NewClient(n.Addr(), grpc.WithNoProxy(), grpc.WithTransportCredentials(credentials.NewTLS(client)))
	must(t, err)
	defer conn.Close()
	_, err = grpc_health_v1.NewHealthClient(conn).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{})
	must(t, err)
	rpc.Stop()

	// Both servers have closed their listeners, and the port still works.
	java, err := net.Dial("tcp", n.Addr())
	must(t, err)
	defer java.Close()
	_, err = java.Write([]byte{0, 5})
	must(t, err)
	_, err = host.InsideOf(n).Sentinel.Accept()
	must(t, err)

	anonymous := client.Clone()
	anonymous.Certificates = nil
	nameless := launch(t, Config{Peers: []string{n.Addr()}, ServerTLS: server, ClientTLS: anonymous.Clone})
	launch(t, Config{Peers: []string{n.Addr()}}).says(t, "TLS")
	if plain, err := http.Get("http://" + n.Addr()); err == nil {
		_ = plain.Body.Close()
		t.Fatal("plain text was answered")
	}
	n.says(t, "speaks plain text")
	nameless.says(t, "membership was not proved")
	settled(t, nodes, 3)
}
