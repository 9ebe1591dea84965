package httpdoor_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

// A site is an example's proxy, with its ports changed and its short timeouts
// lengthened for a busy machine, between an
// application and three secured servers that share one node's budgets.
type site struct {
	t       *testing.T
	url     string
	node    *doortest.Node
	servers [3]*httptest.Server
	frozen  [3]atomic.Bool // a frozen server accepts connections, and ends no handshake
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func contents(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func findProxy(t *testing.T, name string) string {
	t.Helper()
	binary, err := exec.LookPath(name)
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/" + name)
	}
	if err != nil && name == "nginx" && os.Getenv("CI") != "" {
		t.Fatal("nginx is not installed, and CI must run this test")
	} else if err != nil {
		t.Skip(name + " is not installed")
	}
	return binary
}

// startServers makes credentials in dir, and returns the client's token.
func (s *site) startServers(dir string) string {
	files, err := auth.Generate(nil, time.Now(), time.Hour)
	if err == nil {
		err = auth.Save(dir, files)
	}
	if err != nil {
		s.t.Fatal(err)
	}
	guard, err := auth.NewGuard(auth.Config{Listen: "127.0.0.1:0", TokensFile: filepath.Join(dir, "tokens")})
	if err != nil {
		s.t.Fatal(err)
	}
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "node.pem"), filepath.Join(dir, "node-key.pem"))
	if err != nil {
		s.t.Fatal(err)
	}
	handler := doors(guard, s.node)
	for i := range s.servers {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/healthz" {
				handler.ServeHTTP(w, r)
			}
		}))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
		server.TLS.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			if s.frozen[i].Load() {
				_, _ = io.Copy(io.Discard, hello.Conn) // until the proxy gives up
			}
			return nil, nil
		}
		server.Config.ErrorLog = log.New(s.t.Output(), "", 0)
		server.StartTLS()
		s.t.Cleanup(server.Close)
		s.servers[i] = server
	}
	return strings.TrimSpace(contents(s.t, filepath.Join(dir, "client.token")))
}

func startSite(t *testing.T, proxy string, args []string, edits ...string) *site {
	t.Helper()
	binary, example, dir := findProxy(t, proxy), filepath.Join("../../../../examples", proxy), t.TempDir()
	s := &site{t: t, node: doortest.New(t, contents(t, filepath.Join(example, "rules.yaml")))}
	token := s.startServers(filepath.Join(dir, "secrets"))
	write(t, filepath.Join(dir, "secrets/nginx-token.conf"), `proxy_set_header Sluice-Token "`+token+`";`)

	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		size, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, "%s %s %d%s", r.Method, r.RequestURI, size, r.Header.Get(auth.TokenHeader))
	}))
	t.Cleanup(application.Close)
	front, second, third := doortest.Listen(t), doortest.Listen(t), doortest.Listen(t)
	s.url = "http://" + front.Addr().String()
	port := func(l net.Listener) string { return fmt.Sprintf(":%d", l.Addr().(*net.TCPAddr).Port) }
	ports := strings.NewReplacer(append(edits, " 500ms", " 3s", "imeout 1s", "imeout 3s", "imeout: 1s", "imeout: 3s", "node 1s", "node 3s",
		":8080", port(front), ":8081", port(second), ":8082", port(third), ":9000", port(application.Listener),
		":7410", port(s.servers[0].Listener), ":7411", port(s.servers[1].Listener), ":7412", port(s.servers[2].Listener))...)
	paths, _ := filepath.Glob(filepath.Join(example, "*"))
	for _, path := range paths {
		if name := filepath.Base(path); name != "secrets" && name != "sluice-data" { // a trial leaves these
			write(t, filepath.Join(dir, name), ports.Replace(contents(t, path)))
		}
	}

	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, t.Output(), t.Output()
	cmd.Env = []string{"SLUICE_TOKEN=" + token, "HOME=" + dir}
	_, _, _ = front.Close(), second.Close(), third.Close()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // not a kill, which would leave nginx's worker behind
		_ = cmd.Wait()
	})
	doortest.Eventually(t, proxy+" serves", func() bool {
		resp, err := http.Get(s.url)
		return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
	})
	s.node.Advance(time.Minute)
	return s
}

// post sends a request of an end user and checks its status. Headers are names and values in turn.
func (s *site) post(want int, target string, size int, headers ...string) (http.Header, string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.url+target, bytes.NewReader(make([]byte, size)))
	if err != nil {
		s.t.Fatal(err)
	}
	req.Host = "shop.example"
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	// A proxy that waits for Go's usual 10 s of a handshake hangs.
	resp, err := (&http.Client{Timeout: 9500 * time.Millisecond}).Do(req)
	if err != nil {
		s.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != want {
		s.t.Fatalf("%s: got %d %.200q, %v; want %d", target, resp.StatusCode, body, err, want)
	}
	return resp.Header, string(body)
}

// keepsTheExampleLimit expects 10 requests a second, whatever the end user claims to be.
func (s *site) keepsTheExampleLimit() {
	s.t.Helper()
	const target = "/orders?resource=free&namespace=other"
	for i := range 15 {
		headers := []string{"X-Forwarded-For", fmt.Sprint("198.51.100.", i), "Origin", "https://example.com", "Authorization", "Bearer mine"}
		if i >= 10 {
			if header, _ := s.post(http.StatusTooManyRequests, target, 5, headers...); header.Get("Retry-After") != "1" {
				s.t.Errorf("a refusal has the headers %v", header)
			}
		} else if _, body := s.post(http.StatusOK, target, 5, headers...); body != "POST "+target+" 5" {
			s.t.Errorf("the application got %q", body)
		}
	}
	s.node.Advance(time.Second)
}

func (s *site) doesWhatEveryExampleMust() {
	example := s.node.Ctl.Rules()
	s.keepsTheExampleLimit()
	if _, body := s.post(http.StatusOK, "/upload", 2<<20); body != "POST /upload 2097152" {
		s.t.Errorf("the application got %q", body)
	}

	update(s.t, s.node, `rules: [{resource: api, limit: 1/h, per: [method, host, path, ip, query.q, cookie.c, header.X-User], if_missing: skip,
  match: {method: POST, host: shop.example, path: /login, ip: 127.0.0.1}}]`)
	user := []string{"Cookie", "c=1", "X-User", "ann"}
	s.post(http.StatusOK, "/login?q=1", 0, user...)
	s.post(http.StatusTooManyRequests, "/%6cogin?q=1&x=2", 0, append(user,
		"X-Forwarded-Host", "other", "X-Forwarded-Uri", "/other", "X-Forwarded-Method", "GET", "X-Forwarded-For", "192.0.2.1")...)
	s.post(http.StatusOK, "/login?q=2", 0, user...)

	update(s.t, s.node, "rules: [{resource: api, limit: 0/s}]")
	s.post(http.StatusTooManyRequests, "/", 0)
	update(s.t, s.node, "access: [{resource: api, label: ip, deny: [127.0.0.0/8]}]")
	s.post(http.StatusForbidden, "/", 0)

	// A wait outlasts the timeout that finds a frozen node. Were the check tried again,
	// it would not fit in max_wait. Load can only make the wait longer.
	const turn = 3200 * time.Millisecond
	update(s.t, s.node, "rules: [{resource: api, limit: 1/3200ms, mode: throttling, max_wait: 5s}]")
	s.post(http.StatusOK, "/", 0)
	start := time.Now()
	if _, body := s.post(http.StatusOK, "/paced?a=1", 5); body != "POST /paced?a=1 5" || time.Since(start) < turn {
		s.t.Errorf("the application got %q after %v", body, time.Since(start))
	}
	s.post(http.StatusTooManyRequests, "/", 0)

	if err := s.node.Ctl.Update(example); err != nil {
		s.t.Fatal(err)
	}
	s.node.Advance(time.Minute)
	s.servers[0].Close()
	s.keepsTheExampleLimit()
	s.frozen[1].Store(true)
	s.servers[1].CloseClientConnections()
	s.keepsTheExampleLimit()
	s.frozen[1].Store(false)
}

func TestNginxExample(t *testing.T) {
	t.Parallel()
	const location = "        location / {"
	s := startSite(t, "nginx", []string{"-p", ".", "-c", "nginx.conf", "-e", "stderr"},
		// The worker must be able to write an upload into this test's private directory.
		"daemon off;", "daemon off; user root;",
		location, `location /moved { set $sluice_query "resource=api"; try_files /none /new; }`+location)
	for range 10 {
		header, body := s.post(http.StatusOK, "/moved", 0)
		if body != "POST /new 0" {
			t.Fatalf("after an internal redirect: %v %q", header, body)
		}
	}
	if header, _ := s.post(http.StatusTooManyRequests, "/moved", 0); header.Get("RateLimit-Policy") != `"api-per-address";q=10;w=1` {
		t.Errorf("a refusal has the headers %v", header)
	}
	s.node.Advance(time.Second)
	s.doesWhatEveryExampleMust()

	s.servers[1].Close()
	s.servers[2].Close()
	update(s.t, s.node, "rules: [{resource: api, limit: 0/s}]")
	s.post(http.StatusOK, "/", 5)
}

func TestCaddyExample(t *testing.T) {
	t.Parallel()
	startSite(t, "caddy", []string{"run"}).doesWhatEveryExampleMust()
}

func TestTraefikExample(t *testing.T) {
	t.Parallel()
	startSite(t, "traefik", []string{"--configFile", "traefik.yaml"}).doesWhatEveryExampleMust()
}
