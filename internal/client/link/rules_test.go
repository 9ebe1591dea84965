package link

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/rules"
)

// start returns a link whose configured rule admits 3 calls to r a second.
func start(t *testing.T, config Config) (l *Link, log *bytes.Buffer) {
	t.Helper()
	set, err := rules.Parse([]byte("rules: [{resource: r, limit: 3/s}]"))
	if err != nil {
		t.Fatal(err)
	}
	log = new(bytes.Buffer)
	config.Namespace, config.Rules, config.ExpectedNodes = "default", set, 1
	config.Logger = slog.New(slog.NewTextHandler(log, nil))
	if l, err = New(config); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = l.Close() })
	synctest.Wait()
	return l, log
}

func admitted(l *Link) (n int) {
	for range 100 {
		if l.Controller().Acquire(context.Background(), flow.Request{Resource: "r"}).Allowed {
			n++
		}
	}
	return n
}

func TestACacheIsUsedOnlyIfItIsWhole(t *testing.T) {
	const cached = `{"rules":[{"resource":"r","limit":"7/s"}]}`
	const whole = `{"version":1,"namespace":"default","revision":4,"clients":1,"expected_nodes":1,"rules":` + cached + `}`
	for name, c := range map[string]struct{ text, cause string }{
		"whole":           {whole, ""},
		"empty":           {"", "unexpected end"},
		"cut short":       {whole[:len(whole)-9], "unexpected end"},
		"zeros":           {strings.Repeat("\x00", 200), "invalid character"},
		"newer":           {strings.Replace(whole, `"version":1`, `"version":2`, 1), "format 2"},
		"other namespace": {strings.Replace(whole, "default", "shop", 1), "shop"},
		"negative count":  {strings.Replace(whole, `"clients":1`, `"clients":-1`, 1), "negative"},
		"invalid rule":    {strings.Replace(whole, "7/s", "seven", 1), "seven"},
		"null rules":      {strings.Replace(whole, cached, "null", 1), "no rules"},
		"no rules":        {strings.Replace(whole, `,"rules":`+cached, "", 1), "no rules"},
	} {
		t.Run(name, func(t *testing.T) {
			file := filepath.Join(t.TempDir(), "cache.json")
			if err := os.WriteFile(file, []byte(c.text), 0o600); err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				l, log := start(t, Config{CacheFile: file})
				want, said := 3, "cache is ignored"
				if c.cause == "" {
					want, said = 7, "starting with cached rules"
				}
				first, _, _ := strings.Cut(log.String(), "\n")
				if got := admitted(l); got != want || !strings.Contains(first, said) || !strings.Contains(first, c.cause) {
					t.Errorf("%d admitted, want %d; the log: %s", got, want, first)
				}
			})
		})
	}
}

// otherLeader is of another version. It sends the given rules, and admits whatever it is asked.
type otherLeader struct {
	ctx     context.Context
	rules   string
	answers chan *wire.ServerMessage
}

func (n otherLeader) Send(m *wire.ClientMessage) error {
	answer := &wire.ServerMessage{Acked: m.GetSeq()}
	if m.GetHello() != nil {
		answer.Welcome, answer.Even = &wire.Welcome{Epoch: 1}, &wire.Even{Fraction: 1, Clients: 1, Sessions: 1}
		answer.Rules = &wire.RuleSet{Revision: 1, Json: []byte(n.rules)}
	}
	for _, ask := range m.GetAsks() {
		answer.Answers = append(answer.Answers, &wire.Answer{Id: ask.GetId(), Ok: true, Remaining: -1})
	}
	n.answers <- answer
	return nil
}

func (n otherLeader) Recv(m *wire.ServerMessage) error {
	select {
	case answer := <-n.answers:
		proto.Reset(m)
		proto.Merge(m, answer)
		return nil
	case <-n.ctx.Done():
		return n.ctx.Err()
	}
}

func ledBy(rules string) Config {
	return Config{Node: "self", Local: func(ctx context.Context, _ bool) (wire.ClientStream, bool) {
		return otherLeader{ctx, rules, make(chan *wire.ServerMessage, 8)}, true
	}}
}

func TestUsageThatAnOlderLeaderCannotTellIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, _ := start(t, ledBy(`{"rules":[{"resource":"r","limit":"7/s"}]}`))
		usage, err := l.Controller().Usage(t.Context(), flow.Request{Resource: "r"})
		if !errors.Is(err, flow.ErrNoLeader) || !strings.Contains(err.Error(), "release") {
			t.Errorf("got %+v, %v", usage, err)
		}
	})
}

func TestRulesStayEnforcedWhenTheClustersCannotBeRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, log := start(t, ledBy(`{"rules":[{"resource":"r","limit":"7/s","mode":"future"}]}`))
		if !strings.Contains(log.String(), "cannot be used") {
			t.Errorf("the log: %s", log)
		}
		if got, s := admitted(l), l.Status(); got != 3 || !s.Fallback {
			t.Errorf("%d admitted, want 3; %+v", got, s)
		}
	})
}

func TestANameThatCannotBeSentIsRefused(t *testing.T) {
	for _, name := range []string{strings.Repeat("n", longestName+1), "caf\xe9"} {
		if l, err := New(Config{Namespace: "default", Name: name}); err == nil {
			t.Errorf("%q was accepted", name)
			_ = l.Close()
		}
	}
}
