package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/wire/dial"
)

func readerOf(source io.Reader, m proto.Message) *frameReader {
	return new(newFrameReader(source, shapeOf(m.ProtoReflect().Descriptor())))
}

func asks(n int) *ClientMessage {
	m := &ClientMessage{Seq: 7}
	for i := range n {
		m.Asks = append(m.Asks, &Ask{Id: uint64(i), Rule: 1 << 63, Key: "user-0123456789a", Count: 1})
	}
	return m
}

func answers(n int) *ServerMessage {
	m := &ServerMessage{Now: 1 << 60, Acked: 7}
	for i := range n {
		m.Answers = append(m.Answers, &Answer{Id: uint64(i), Ok: true, Charged: true, At: 1 << 60, Remaining: 99})
	}
	return m
}

func framed(t testing.TB, messages ...message) []byte {
	var stream bytes.Buffer
	for _, m := range messages {
		if err := writeMessage(&stream, m); err != nil {
			t.Fatal(err)
		}
	}
	return stream.Bytes()
}

func TestAReusedMessageKeepsNothingOfTheLast(t *testing.T) {
	sent := []message{
		&ServerMessage{Welcome: &Welcome{Nodes: []string{"a:1", "b:2"}}, Rules: &RuleSet{Json: bytes.Repeat([]byte("x"), 3*largeFrame)}},
		&ServerMessage{Answers: []*Answer{{Id: 1, Ok: true, Lease: &Lease{Count: 5, Life: 9}}, {Id: 2, RefuseFor: 3}}},
		&ServerMessage{},
		answers(1000),
		&ServerMessage{Answers: []*Answer{{Id: 3}, {Id: 4, Lease: &Lease{Wait: 1}}}},
	}
	var got ServerMessage
	frames := readerOf(iotest.HalfReader(bytes.NewReader(framed(t, sent...))), &got)
	var kept []*ServerMessage
	for range sent {
		if err := frames.read(&got); err != nil {
			t.Fatal(err)
		}
		kept = append(kept, Keep(&got))
	}
	for i, m := range sent {
		if !proto.Equal(kept[i], m.(*ServerMessage)) {
			t.Errorf("message %d arrived as %.200v", i, kept[i].String())
		}
	}
}

func TestBadFramesAreRefused(t *testing.T) {
	whole := framed(t, asks(2))
	for name, c := range map[string]struct {
		stream []byte
		code   codes.Code
		text   string
	}{
		"too large":         {appendHeader(nil, messageFrame, dial.MaxMessage+1), codes.ResourceExhausted, "over the limit"},
		"unknown kind":      {appendHeader(nil, 9, 0), codes.Internal, "unknown kind"},
		"not protobuf":      {append(appendHeader(nil, messageFrame, 1), 0xff), codes.Internal, "cannot be decoded"},
		"key not text":      {framed(t, &ClientMessage{Asks: []*Ask{{Key: "\xff"}}}), codes.Internal, "UTF-8"},
		"deep key not text": {framed(t, &ClientMessage{Report: &Report{Rules: []*RuleReport{{TopKeys: []*KeyCount{{Key: "\xff"}}}}}}), codes.Internal, "UTF-8"},
		"empty end":         {appendHeader(nil, endFrame, 0), codes.Internal, "without a status"},
		"cut in a header":   {whole[:3], codes.Unknown, "unexpected EOF"},
		"cut in a body":     {whole[:len(whole)-1], codes.Unknown, "unexpected EOF"},
		"no end frame":      {nil, codes.Unknown, "unexpected EOF"},
	} {
		var m ClientMessage
		err := readerOf(bytes.NewReader(c.stream), &m).read(&m)
		if err == nil || status.Code(err) != c.code || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestMemoryShrinksAfterALargeMessage(t *testing.T) {
	for name, c := range map[string]struct{ asks, small int }{
		"at once after a huge one":          {20_000, 1},
		"soon after one of a busy client's": {1000, shrinkAfter + 1},
	} {
		stream := append(framed(t, asks(c.asks)), bytes.Repeat(framed(t, asks(1)), c.small)...)
		var m ClientMessage
		frames := readerOf(bytes.NewReader(stream), &m)
		for range 1 + c.small {
			if err := frames.read(&m); err != nil {
				t.Fatal(err)
			}
		}
		if frames.borrowed != nil || frames.source.Size() != smallFrame || len(m.Asks) != 1 || cap(m.Asks) > 8 {
			t.Errorf("%s: still borrowing: %v; room for %d asks", name, frames.borrowed != nil, cap(m.Asks))
		}
	}
}

// countedWrites is a connection to oneself.
type countedWrites struct {
	bytes.Buffer
	writes int
}

func (c *countedWrites) Write(p []byte) (int, error) {
	c.writes++
	return c.Buffer.Write(p)
}

// roundTrip returns a function that sends a batch of asks and one of answers, and receives both.
func roundTrip(t testing.TB, conn *countedWrites, batch int) func() {
	question, answer := asks(batch), answers(batch)
	answer.Answers[0].Lease = &Lease{Count: 10}
	asked, answered := new(ClientMessage), new(ServerMessage)
	node, client := readerOf(conn, asked), readerOf(conn, answered)
	return func() {
		err := errors.Join(writeMessage(conn, question), node.read(asked), writeMessage(conn, answer), client.read(answered))
		if err != nil || len(asked.Asks) != batch || len(answered.Answers) != batch {
			t.Fatalf("%d asks and %d answers: %v", len(asked.Asks), len(answered.Answers), err)
		}
	}
}

func TestAMessageTakesOneWrite(t *testing.T) {
	for _, batch := range []int{1, 512, 20_000} {
		var conn countedWrites
		roundTrip(t, &conn, batch)()
		if conn.writes != 2 {
			t.Errorf("two messages of %d took %d writes", batch, conn.writes)
		}
	}
}

func BenchmarkFrames(b *testing.B) {
	for name, batch := range map[string]int{"1": 1, "64": 64, "512": 512} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			once := roundTrip(b, new(countedWrites), batch)
			for b.Loop() {
				once()
			}
		})
	}
}

// FuzzFrames holds the decoder to protobuf's own: whatever it accepts, that
// accepts too, as the same message.
func FuzzFrames(f *testing.F) {
	f.Add(framed(f, &ClientMessage{Hello: &Hello{ClientId: "é", RelayTo: []string{"a:1"}, RulesDigest: []byte{0xff}}}, asks(3), asks(1)))
	f.Add(framed(f, &ClientMessage{Asks: []*Ask{{Patience: new(int64(0))}}, Entries: []*Entry{{Key: "k", Count: -1, Warmth: 0.5}}}))
	f.Add(framed(f, &ClientMessage{Report: &Report{Rules: []*RuleReport{{Name: "r", TopKeys: []*KeyCount{{Key: "k"}}}}}}))
	f.Add(framed(f, &ServerMessage{Welcome: &Welcome{Nodes: []string{"a:1"}}, Rules: &RuleSet{Json: []byte("{}")}}, answers(2)))
	f.Add(append(appendHeader(nil, endFrame, 3), 14, 'n', 'o'))
	f.Fuzz(func(t *testing.T, stream []byte) {
		compareDecoders(t, stream, new(ClientMessage), new(ClientMessage))
		compareDecoders(t, stream, new(ServerMessage), new(ServerMessage))
	})
}

func compareDecoders[M interface {
	message
	proto.Message
}](t *testing.T, stream []byte, got, want M) {
	frames := readerOf(bytes.NewReader(stream), got)
	for frames.read(got) == nil {
		body := stream[headerSize:][:frames.last]
		stream = stream[headerSize+len(body):]
		if err := proto.Unmarshal(body, want); err != nil {
			t.Fatalf("%x was accepted, and protobuf says: %v", body, err)
		}
		// Encoding and decoding again writes the tags of unknown fields in one way.
		if !proto.Equal(Keep(got), Keep(want)) {
			t.Fatalf("%x was decoded as %v, and by protobuf as %v", body, got, want)
		}
	}
}
