package tokenserver_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire/dial"
	"github.com/sluice/sluice/rules"
	"github.com/sluice/sluice/tokenserver"
)

const (
	longWait    = 30 * time.Second
	tokenPrefix = "secret-token-of-"
	shopRules   = "namespace: shop\nrules:\n  - {resource: checkout, limit: 100000/s}\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(longWait); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func shopSet(t *testing.T) *rules.Set {
	set, err := rules.Parse([]byte(shopRules))
	check(t, err)
	return set
}

// tokenOf returns the token of one of everyCaller. No node knows the stranger's.
func tokenOf(caller string) string {
	if caller == "nobody" {
		return ""
	}
	return tokenPrefix + caller
}

func tokensOf(callers string) string {
	var file strings.Builder
	for _, caller := range strings.Fields(callers) {
		fmt.Fprintf(&file, "%s %s the %s\n", caller, tokenOf(caller), caller)
	}
	return file.String()
}

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// secured is a cluster with TLS, a token for each of anyRole, and rules for shop.
type secured struct {
	dir              string
	log              sharedLog
	leader, follower *tokenserver.Node
}

func (c *secured) file(name string) string { return filepath.Join(c.dir, name) }

func newCredentials(t *testing.T) string {
	dir := t.TempDir()
	files, err := auth.Generate(nil, time.Now(), time.Hour)
	check(t, err)
	check(t, auth.Save(dir, files))
	check(t, os.WriteFile(filepath.Join(dir, auth.TokensName), []byte(tokensOf(anyRole)), 0o600))
	return dir
}

func (c *secured) config(listen string, peers []string) tokenserver.Config {
	return tokenserver.Config{
		Listen: listen, Peers: peers, Namespace: "shop", TokensFile: c.file(auth.TokensName),
		TLSCAFile: c.file(auth.CAName), TLSCertFile: c.file(auth.NodeCertName), TLSKeyFile: c.file(auth.NodeKeyName),
		Logger: slog.New(slog.NewTextHandler(&c.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
}

func startSecured(t *testing.T, size int, adjust func(*tokenserver.Config)) *secured {
	c := &secured{dir: newCredentials(t)}
	peers := unusedAddresses(t, size)
	var nodes []*tokenserver.Node
	for _, address := range peers {
		config := c.config(address, peers)
		config.Rules = shopSet(t)
		if adjust != nil {
			adjust(&config)
		}
		nodes = append(nodes, startNode(t, config))
	}
	for _, node := range nodes {
		awaitReady(t, node)
	}
	await(t, "a leader", func() bool {
		for i, node := range nodes {
			if status, err := node.Admin().Status(t.Context()); err == nil && status.Role == "leader" {
				c.leader, c.follower = node, nodes[(i+1)%size]
			}
		}
		return c.leader != nil
	})
	return c
}

func unusedAddresses(t *testing.T, n int) []string {
	var addresses []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		defer listener.Close()
		addresses = append(addresses, listener.Addr().String())
	}
	return addresses
}

func startNode(t *testing.T, config tokenserver.Config) *tokenserver.Node {
	if config.Logger == nil {
		config.Logger = slog.New(slog.DiscardHandler)
	}
	node, err := tokenserver.Start(config)
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	return node
}

func awaitReady(t *testing.T, node *tokenserver.Node) {
	ctx, cancel := context.WithTimeout(t.Context(), longWait)
	defer cancel()
	check(t, node.WaitReady(ctx))
}

func connect(t *testing.T, address string, client auth.Client) *grpc.ClientConn {
	credentials, err := client.DialOptions()
	check(t, err)
	conn, err := dial.Conn(address, credentials...)
	check(t, err)
	t.Cleanup(func() { check(t, conn.Close()) })
	return conn
}

// web returns a client that checks the node's certificate as a browser does,
// and presents the certificate of role unless that is empty.
func (c *secured) web(t *testing.T, role string) *http.Client {
	authority, err := os.ReadFile(c.file(auth.CAName))
	check(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(authority)
	if role != "" {
		pair, err := tls.LoadX509KeyPair(c.file(role+".pem"), c.file(role+"-key.pem"))
		check(t, err)
		config.Certificates = []tls.Certificate{pair}
	}
	return webClient(t, config)
}

func webClient(t *testing.T, config *tls.Config) *http.Client {
	transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
	t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport, Timeout: longWait}
}

func fetch(t *testing.T, client *http.Client, method, url, body string, header http.Header) (int, string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check(t, err)
	if header != nil {
		request.Header, request.Host = header, header.Get("Host")
	}
	response, err := client.Do(request)
	check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(answer)
}
