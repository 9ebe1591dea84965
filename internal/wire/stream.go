package wire

import (
	"context"

	"google.golang.org/protobuf/proto"
)

// ClientStream is a client's end of the token stream, whatever carries it. One
// goroutine may send while another receives.
//
// Send has encoded its message when it returns, so the caller may reuse it. If
// Send fails, Recv says why.
//
// Recv overwrites its argument and reuses its memory. Everything in the message,
// strings and bytes included, holds only until the next Recv: see [Keep]. Recv
// returns io.EOF after a handler that returned nil, and otherwise a gRPC status.
type ClientStream interface {
	Send(*ClientMessage) error
	Recv(*ServerMessage) error
}

// ServerStream is a node's end of the token stream. Send and Recv use memory as
// those of [ClientStream] do, and both fail once the caller's token is revoked.
//
// Context carries the caller. It ends when the handler returns, and before Send
// or Recv reports that the connection is lost.
type ServerStream interface {
	Send(*ServerMessage) error
	Recv(*ClientMessage) error
	Context() context.Context
}

// Dial begins a stream to a node. The stream and its connection end with ctx,
// which the node sees as a close by its peer.
type Dial func(ctx context.Context, address string) (ClientStream, error)

// Handler serves one stream. Its error, a gRPC status, reaches the client's
// Recv. Its return interrupts a blocked Send or Recv.
type Handler func(ServerStream) error

// Keep returns a copy of a received message, or of a part of one, that outlives
// the next Recv. [proto.Clone] would not do, since its copy shares the strings.
func Keep[M proto.Message](m M) M {
	if !m.ProtoReflect().IsValid() {
		return m
	}
	kept := m.ProtoReflect().New().Interface()
	// Neither step can fail for a message that Recv has accepted.
	encoded, _ := proto.Marshal(m)
	_ = proto.Unmarshal(encoded, kept)
	return kept.(M)
}
