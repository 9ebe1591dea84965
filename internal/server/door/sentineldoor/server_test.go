package sentineldoor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/door"
	"github.com/sluice/sluice/internal/server/door/doortest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const demo = `
namespace: demo
rules:
  - {resource: a, limit: 1000000000/s, buckets: 10, flow_id: 1}
  - {resource: b, limit: 5/s, buckets: 10, flow_id: 111}
  - {resource: c, limit: 10/s, buckets: 10, per_node: true, flow_id: 112}
  - {resource: d, limit: 2/s, buckets: 10, per: arg0, flow_id: 211}
  - {resource: b, name: never-asked-for, limit: 0/s}
  - {resource: e, limit: 4/s, mode: throttling, flow_id: 2}
  - {resource: f, limit: 4/s, mode: throttling, per: arg0, flow_id: 2}
  - {resource: g, limit: 1, mode: concurrency, flow_id: 3}
`

// serve runs a server until the test ends, and returns its address.
func serve(t *testing.T, node door.Node, adjust ...func(*Server)) string {
	s, listener := NewServer(node, nil), doortest.Listen(t)
	for _, f := range adjust {
		f(s)
	}
	served := make(chan error)
	go func() { served <- s.Serve(listener) }()
	t.Cleanup(func() {
		s.Close()
		if err := <-served; err != nil {
			t.Errorf("Serve: %v", err)
		}
	})
	return listener.Addr().String()
}

type client struct {
	*testing.T
	conn   net.Conn
	reader *bufio.Reader
}

func connect(t *testing.T, addr string) client {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	t.Cleanup(func() { _ = conn.Close() })
	return client{t, conn, bufio.NewReader(conn)}
}

func unhex(t testing.TB, text string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// framed puts the length before a body in hexadecimal.
func framed(body string) string {
	return fmt.Sprintf("%04x %s", len(strings.ReplaceAll(body, " ", ""))/2, body)
}

func flowFrame(xid int, id int64) string {
	return framed(fmt.Sprintf("%08x 01 %016x 00000001 00", xid, id))
}

func answer(k kind, s status, remaining, waitMs int32) string {
	return fmt.Sprintf("000e 00000009 %02x %02x %08x %08x", k, uint8(s), uint32(remaining), waitMs)
}

func (c client) send(frames string) {
	c.Helper()
	if _, err := c.conn.Write(unhex(c, frames)); err != nil {
		c.Fatal(err)
	}
}

func (c client) receive() []byte {
	c.Helper()
	length, err := c.reader.Peek(2)
	if err != nil {
		c.Fatal(err)
	}
	frame := make([]byte, 2+binary.BigEndian.Uint16(length))
	if _, err := io.ReadFull(c.reader, frame); err != nil {
		c.Fatal(err)
	}
	return frame
}

func (c client) exchange(request, want string) {
	c.Helper()
	c.send(request)
	if got := c.receive(); !bytes.Equal(got, unhex(c, want)) {
		c.Errorf("%.100s\n got %x\nwant %x", request, got, unhex(c, want))
	}
}

type golden struct{ title, request, response string }

func readGolden(t testing.TB) []golden {
	data, err := os.ReadFile("testdata/golden.txt")
	if err != nil {
		t.Fatal(err)
	}
	var all []golden
	for line := range strings.Lines(string(data)) {
		switch line = strings.TrimSpace(line); {
		case line == "" || line[0] == '#':
		case line[0] == '>':
			all[len(all)-1].request = line[1:]
		case line[0] == '<':
			all[len(all)-1].response = line[1:]
		default:
			all = append(all, golden{title: line})
		}
	}
	return all
}

func TestGoldenFrames(t *testing.T) {
	node := doortest.New(t, demo)
	c := connect(t, serve(t, node))
	frames := readGolden(t)
	if len(frames) != 18 {
		t.Fatalf("read %d exchanges, want 18", len(frames))
	}
	for _, g := range frames {
		switch {
		case strings.Contains(g.title, "in the oldest bucket"):
			node.Advance(900 * time.Millisecond)
		case strings.Contains(g.title, "namespace cap"):
			// There is no cap on requests here, so this is flow 1's second token.
			g.response = "000e 00000039 01 00 3b9ac9fe 00000000"
		case strings.Contains(g.title, "no reply"):
			g.response = "000e 0000001a 02 fc 00000000 00000000"
		case strings.Contains(g.title, "without the prioritized byte"):
			c.exchange(flowFrame(9, 1), answer(kindFlow, statusOK, 999_999_997, 0)) // it was captured as the fourth
		}
		c.exchange(g.request, g.response)
	}
}

func TestABadFrameHarmsNothingElse(t *testing.T) {
	addr := serve(t, doortest.New(t, demo))
	c, other := connect(t, addr), connect(t, addr)
	connect(t, addr).send("0012 0000") // and never the rest
	const param = "00000009 02 00000000000000d3 00000001 "
	badFlow, badParam := answer(kindFlow, statusBadRequest, 0, 0), answer(kindParam, statusBadRequest, 0, 0)
	left := int32(1_000_000_000)
	for _, bad := range []struct{ body, answer string }{
		{"", ""},
		{"00000009", ""},
		{"00000009 00 7fffffff 64", "0006 00000009 00 ff"},
		{"00000009 00 00000001 20", "0006 00000009 00 ff"},
		{"00000009 03 0000000000000001", "0006 00000009 03 fc"},
		{"00000009 01 0000000000000001", badFlow},
		{"00000009 01 ffffffffffffffff 00000001 00", badFlow},
		{"00000009 01 0000000000000001 ffffffff 00", badFlow},
		{param + "7fffffff 06 01", badParam},
		{param + "ffffffff", badParam},
		{param + "00000001 08 00", badParam},
		{param + "00000001 07 ffffffff 61", badParam},
		{param + "00000001 07 000003e5" + strings.Repeat("61", 997), badParam}, // a body of 1023 bytes
		{"00000009 01 0000000000000001 00000001" + strings.Repeat("00", 65535-17), badFlow},
	} {
		if bad.answer == "" {
			c.send(framed(bad.body))
		} else {
			c.exchange(framed(bad.body), bad.answer)
		}
		for _, next := range []client{c, other} {
			left--
			next.exchange(flowFrame(9, 1), answer(kindFlow, statusOK, left, 0))
		}
	}
	c.exchange(framed(param+"00000001 07 000003e4"+strings.Repeat("61", 996)), answer(kindParam, statusOK, 1, 0))
}

func TestQueueingRules(t *testing.T) {
	node := doortest.New(t, demo)
	c := connect(t, serve(t, node))
	c.send(flowFrame(9, 2))
	c.receive()
	c.exchange(flowFrame(9, 2), answer(kindFlow, statusShouldWait, 0, 250))
	c.exchange(flowFrame(9, 2), answer(kindFlow, statusShouldWait, 0, 500))
	c.exchange(flowFrame(9, 2), answer(kindFlow, statusBlocked, 0, 0))

	keyed := framed("00000009 02 0000000000000002 00000001 00000001 06 01")
	for range 2 {
		c.send(keyed)
		if got := status(c.receive()[7]); got != statusOK {
			t.Errorf("in its turn, a parameter request got status %d", got)
		}
		c.exchange(keyed, answer(kindParam, statusBlocked, 0, 0))
		node.Advance(250 * time.Millisecond)
	}
}

func TestBadFramesOfManyConnectionsMakeOneLine(t *testing.T) {
	var log bytes.Buffer
	t.Cleanup(func() { // after the server has closed
		if lines := strings.Count(log.String(), "bad Sentinel frame"); lines != 1 {
			t.Errorf("logged %d lines: %s", lines, &log)
		}
	})
	addr := serve(t, doortest.New(t, demo), func(s *Server) { s.log = slog.New(slog.NewTextHandler(&log, nil)) })
	for range 5 {
		c := connect(t, addr)
		c.send(framed("00000009 01 00"))
		c.receive()
	}
}

func TestAConcurrencyRuleLendsNoSlot(t *testing.T) {
	node := doortest.New(t, demo)
	c := connect(t, serve(t, node))
	c.exchange(flowFrame(9, 3), answer(kindFlow, statusNoRule, 0, 0))
	if d := node.Ctl.Try(t.Context(), flow.Request{Resource: "g"}); !d.Allowed {
		t.Fatal("the slot leaked")
	}
	if node.Alerted("g:concurrency") == "" {
		t.Error("no alert says that the rule is not enforced")
	}
	c.exchange(flowFrame(9, 3), answer(kindFlow, statusBlocked, 0, 0))
}

func TestValuesShareKeysWithOtherCallers(t *testing.T) {
	node := doortest.New(t, demo)
	c := connect(t, serve(t, node))
	node.Ctl.Try(t.Context(), flow.Request{Resource: "d", Labels: map[string]string{"arg0": "7"}, Count: 2})
	c.exchange(framed("00000009 02 00000000000000d3 00000001 00000002 00 00000008 00 00000007"), answer(kindParam, statusBlocked, 0, 0))
	c.exchange(framed("00000009 02 00000000000000d3 00000002 00000001 07 00000001 38"), answer(kindParam, statusOK, 0, 0))
}

func TestManyInFlightAreAllAnsweredAfterAHalfClose(t *testing.T) {
	c := connect(t, serve(t, doortest.New(t, demo), func(s *Server) { s.deciding = make(chan struct{}, 8) }))
	const requests = 3 * maxInFlight
	var frames []byte
	for xid := range requests {
		frames = append(frames, unhex(t, flowFrame(xid, 111))...)
	}
	go func() {
		_, _ = c.conn.Write(frames)
		_ = c.conn.(*net.TCPConn).CloseWrite()
	}()
	answered, statuses := map[uint32]bool{}, map[status]int{}
	for range requests {
		frame := c.receive()
		answered[binary.BigEndian.Uint32(frame[2:])] = true
		statuses[status(frame[7])]++
	}
	if len(answered) != requests || statuses[statusOK] != 5 || statuses[statusBlocked] != requests-5 {
		t.Errorf("%d distinct xids with statuses %v", len(answered), statuses)
	}
}

// stalled holds up the requests for flowId 1.
type stalled struct {
	*doortest.Node
	resume chan struct{}
}

func (s stalled) FlowRule(id int64, keyed bool) (namespace, rule string, ok bool) {
	if id == 1 {
		<-s.resume
	}
	return s.Node.FlowRule(id, keyed)
}

func TestASlowRequestDoesNotHoldUpTheNext(t *testing.T) {
	node := stalled{doortest.New(t, demo), make(chan struct{})}
	defer close(node.resume)
	c := connect(t, serve(t, node))
	c.exchange(flowFrame(8, 1)+flowFrame(9, 111), answer(kindFlow, statusOK, 4, 0))
}

func TestARequestPastItsDeadlineIsStillDecided(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if got := decide(ctx, doortest.New(t, demo), request{kind: kindFlow, flowID: 111, count: 1}); got.status != statusOK {
		t.Errorf("got %+v", got)
	}
}

func TestConnectionsAreCountedAndCapped(t *testing.T) {
	node := doortest.New(t, demo)
	addr := serve(t, node, func(s *Server) { s.connections = make(chan struct{}, 2) })
	const ping = "000d 00000000 00 00000004 64656d6f"
	first, second := connect(t, addr), connect(t, addr)
	first.exchange(ping, "000a 00000000 00 00 00000001")
	second.exchange(ping, "000a 00000000 00 00 00000002")
	second.exchange(ping, "000a 00000000 00 00 00000002")
	if _, err := connect(t, addr).reader.ReadByte(); err == nil || os.IsTimeout(err) {
		t.Errorf("a connection over the cap was not closed: %v", err)
	}
	_ = first.conn.Close()
	doortest.Eventually(t, "the closed connection has left", func() bool { return node.Joined("demo") == 1 })
}
