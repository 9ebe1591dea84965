package fleet

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/sluice/sluice/api"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire"
)

const (
	viewerToken = "viewer-of-shop-0123456789"
	clientToken = "client-of-all-0123456789"
	testTokens  = "member member-0123456789abcdef; viewer:shop " + viewerToken + "; client " + clientToken
)

// A pair is a leader that is being sent reports, and a follower that serves HTTP.
type pair struct {
	t        *testing.T
	leader   string // as the follower sees it
	server   *grpc.Server
	stepDown context.CancelFunc
	handler  http.Handler
}

func newPair(t *testing.T) *pair {
	guard, err := auth.NewGuard(auth.Config{Listen: "127.0.0.1:0", Clustered: true, Tokens: testTokens})
	if err != nil {
		t.Fatal(err)
	}
	listener := bufconn.Listen(1 << 16)
	conn, err := grpc.NewClient("passthrough:///a", append(guard.DialOptions(),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))...)
	if err != nil {
		t.Fatal(err)
	}
	p := &pair{t: t, leader: "a:1", server: grpc.NewServer(guard.ServerOptions()...)}
	node := func(id string) *Service {
		s := New(Config{
			Status:  func() NodeStatus { return NodeStatus{ID: id, Address: id + ":1", Leader: p.leader} },
			Clients: func(string) []Client { return []Client{{ID: "web", Connected: true, Revision: 7}} },
			Dial:    func(string) (grpc.ClientConnInterface, error) { return conn, nil },
		})
		s.SetRules("shop", 7, resolved(t, "{resource: checkout, limit: 100/s}"))
		s.SetRules("secret", 1, nil)
		return s
	}
	leader, mux := node("a"), http.NewServeMux()
	node("b").Mount(mux)
	p.handler = guard.Middleware(mux)
	api.RegisterFleetServer(p.server, leader)
	go func() { _ = p.server.Serve(listener) }()
	t.Cleanup(func() {
		_ = conn.Close()
		p.server.Stop()
	})

	var term context.Context
	term, p.stepDown = context.WithCancel(t.Context())
	go leader.Lead(term)
	for range 8 {
		time.Sleep(time.Second)
		leader.Report("shop", "web", &wire.Report{IntervalNs: 1e9, Rules: []*wire.RuleReport{{Name: "checkout", Admitted: 40}}})
	}
	return p
}

func (p *pair) get(target, token string) (int, []byte) {
	r, w := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	p.handler.ServeHTTP(w, r)
	body, _ := io.ReadAll(w.Body)
	return w.Code, body
}

func (p *pair) overview() *api.FleetOverview {
	p.t.Helper()
	code, body := p.get("/v1/fleet?namespace=shop&limit=5&trends=true", viewerToken)
	var o api.FleetOverview
	if err := protojson.Unmarshal(body, &o); code != http.StatusOK || err != nil {
		p.t.Fatalf("%d %s: %v", code, body, err)
	}
	return &o
}

func TestAFollowerShowsTheLeadersFigures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newPair(t).overview()
		if o.Leader != "a:1" || o.Revision != 7 || len(o.Alerts) != 0 || len(o.Clients) != 1 ||
			o.Rules[0].Rates.Admitted != 40 || o.Rules[0].GetLimitRate() != 100 || len(o.Rules[0].Trend.Admitted) != 6 {
			t.Errorf("overview = %v", o)
		}
		if !slices.Equal(o.Namespaces, []string{"shop"}) {
			t.Errorf("a viewer of shop is shown %q", o.Namespaces)
		}
	})
}

func TestWithoutALeaderANodeSaysWhatItKnows(t *testing.T) {
	for name, lose := range map[string]func(*pair){
		"none is known":      func(p *pair) { p.leader = "" },
		"it does not answer": func(p *pair) { p.server.Stop() },
		"it stepped down":    func(p *pair) { p.stepDown() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPair(t)
				lose(p)
				synctest.Wait()
				o := p.overview()
				if o.Leader != "" || len(o.Alerts) != 1 || o.Alerts[0].Kind != "no-leader" || o.Revision != 7 || o.Rules[0].Limit != "100/s" {
					t.Errorf("overview = %v", o)
				}
				if code, body := p.get("/v1/fleet/rule?namespace=shop&rule=checkout", viewerToken); code != http.StatusOK {
					t.Errorf("detail: %d %s", code, body)
				}
			})
		})
	}
}

func TestRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPair(t)
		for _, c := range []struct {
			target, token string
			code          int
			says          string
		}{
			{"/v1/fleet?namespace=shop", "", 401, "error"},
			{"/v1/fleet?namespace=shop", clientToken, 403, "viewer"},
			{"/v1/fleet?namespace=secret", viewerToken, 403, "secret"},
			{"/v1/fleet/rule?namespace=secret&rule=x", viewerToken, 403, "secret"},
			{"/v1/fleet/rule?namespace=shop&rule=chekout", viewerToken, 404, "chekout"},
			{"/v1/fleet/rule?namespace=shop&rule=%ff", viewerToken, 400, "UTF-8"},
			{"/v1/fleet?namespace=shop&sort=size", viewerToken, 400, "sort must be"},
			{"/v1/fleet?namespace=shop&limit=-1", viewerToken, 400, "limit must be"},
			{"/v1/fleet?namespace=shop&trends=yes", viewerToken, 400, "trends must be"},
			{"/v1/fleet?namespace=shop&trends=true", viewerToken, 400, "need a limit"},
		} {
			if code, body := p.get(c.target, c.token); code != c.code || !strings.Contains(string(body), c.says) {
				t.Errorf("%s: %d %s, want %d and %q", c.target, code, body, c.code, c.says)
			}
		}
	})
}
