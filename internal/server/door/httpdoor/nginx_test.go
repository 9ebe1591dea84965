package httpdoor_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/door/doortest"
)

func nginxExample(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("../../../../examples/nginx", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// startNginx runs the example configuration with only its ports changed, and
// returns its URL.
func startNginx(t *testing.T, sluice, application net.Addr) string {
	t.Helper()
	binary, err := exec.LookPath("nginx")
	if err != nil {
		binary, err = exec.LookPath("/usr/sbin/nginx")
	}
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("nginx is not installed, and CI must run this test")
	} else if err != nil {
		t.Skip("nginx is not installed")
	}
	free := doortest.Listen(t)
	addr := free.Addr().String()
	config := strings.NewReplacer(
		"127.0.0.1:8080", addr, "127.0.0.1:7410", sluice.String(), "127.0.0.1:9000", application.String(),
	).Replace(nginxExample(t, "nginx.conf"))
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "nginx.conf"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(binary, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr = t.Output()
	_ = free.Close()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // not a kill, which would leave the worker behind
		_ = cmd.Wait()
	})
	doortest.Eventually(t, "nginx listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return "http://" + addr
}

func TestRealNginx(t *testing.T) {
	node := doortest.New(t, nginxExample(t, "rules.yaml"))
	sluice := httptest.NewServer(doors(doortest.Open(t), node))
	defer sluice.Close()
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(w, r.Body)
	}))
	defer application.Close()
	url := startNginx(t, sluice.Listener.Addr(), application.Listener.Addr())

	// The end user tries to steer the check by the query and by a header.
	post := func() (code int, header http.Header, body string) {
		t.Helper()
		req, err := http.NewRequest(http.MethodPost, url+"/orders?resource=free&namespace=other", strings.NewReader("order"))
		if err != nil {
			t.Fatal(err)
		}
		req.Header.Set("X-Forwarded-For", "198.51.100.1")
		req.Header.Set("Origin", "https://example.com")
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		data, err := io.ReadAll(resp.Body)
		if err != nil {
			t.Fatal(err)
		}
		return resp.StatusCode, resp.Header, string(data)
	}

	for second := range 3 {
		for i := range 30 {
			code, header, body := post()
			if policy := header.Get("RateLimit-Policy"); policy != `"api-per-address";q=10;w=1` {
				t.Fatalf("second %d, request %d: status %d with policy %q", second, i, code, policy)
			}
			admitted := code == http.StatusOK && body == "order" && header.Get("Retry-After") == ""
			refused := code == http.StatusTooManyRequests && header.Get("Retry-After") == "1"
			if (i < 10 && !admitted) || (i >= 10 && !refused) {
				t.Fatalf("second %d, request %d: %d %v %q", second, i, code, header, body)
			}
		}
		node.Advance(time.Second)
	}

	denied := doortest.New(t, "access: [{resource: api, label: ip, deny: [127.0.0.1]}]")
	if err := node.Ctl.Update(denied.Ctl.Rules()); err != nil {
		t.Fatal(err)
	}
	if code, _, _ := post(); code != http.StatusForbidden {
		t.Errorf("refused by an access rule: status %d, want 403", code)
	}

	sluice.Close()
	if code, _, body := post(); code != http.StatusOK || body != "order" {
		t.Errorf("with no node: %d %q, want the request admitted", code, body)
	}
}
