package wire

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	// UpgradePath is that of the HTTP/1.1 request which begins a stream of frames.
	UpgradePath = "/v1/tokens"
	// UpgradeProtocol is what that request asks for.
	UpgradeProtocol = "sluice-tokens/1"

	// linger is how long a stream that has ended waits for its client to take the status.
	linger = 250 * time.Millisecond
)

// Server gives the streams of both carriers to one handler. Register it with
// [RegisterTokensServer], and call [Server.Upgrade] for GET [UpgradePath].
type Server struct {
	UnimplementedTokensServer
	handle Handler
	shape  shape

	life    context.Context
	stop    context.CancelFunc
	mu      sync.Mutex // no stream is added once life has ended
	streams sync.WaitGroup
}

// NewServer returns a server that runs until [Server.Close].
func NewServer(handle Handler) *Server {
	s := &Server{handle: handle, shape: shapeOf(new(ClientMessage).ProtoReflect().Descriptor())}
	s.life, s.stop = context.WithCancel(context.Background())
	return s
}

// Close ends the upgraded streams, which an http.Server has forgotten, and
// waits for their handlers. The gRPC server ends the others.
func (s *Server) Close() {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.streams.Wait()
}

// Exchange serves a stream that gRPC carries.
func (s *Server) Exchange(stream Tokens_ExchangeServer) error {
	return s.handle(grpcServerStream{stream})
}

// Upgrade takes over the connection of a request, and serves its stream in the
// background. The stream fails at its next message once allowed returns an error.
func (s *Server) Upgrade(w http.ResponseWriter, r *http.Request, allowed func() error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), UpgradeProtocol) || r.Method != http.MethodGet {
		w.Header().Set("Upgrade", UpgradeProtocol)
		http.Error(w, "this route is for token clients, which upgrade to "+UpgradeProtocol, http.StatusUpgradeRequired)
		return
	}
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, "this connection cannot be upgraded", http.StatusHTTPVersionNotSupported)
		return
	}
	source := io.Reader(conn)
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		source = io.MultiReader(bytes.NewReader(bytes.Clone(early)), conn)
	}
	stream := &framedServerStream{
		conn: conn, frames: newFrameReader(source, s.shape), allowed: allowed,
		sending: make(chan struct{}, 1), receiving: make(chan struct{}, 1),
	}
	stream.ctx, stream.cancel = context.WithCancel(context.WithoutCancel(r.Context()))

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.life.Err() != nil {
		stream.abort()
		return
	}
	s.streams.Go(func() { s.serve(stream) })
}

func (s *Server) serve(stream *framedServerStream) {
	defer stream.abort()
	defer context.AfterFunc(s.life, stream.abort)()
	const switching = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + UpgradeProtocol + "\r\n\r\n"
	if _, err := io.WriteString(stream.conn, switching); err == nil {
		stream.finish(s.handle(stream))
	}
}

type grpcServerStream struct{ Tokens_ExchangeServer }

func (s grpcServerStream) Recv(m *ClientMessage) error { return s.RecvMsg(m) }

// framedServerStream is a node's end of an upgraded connection.
type framedServerStream struct {
	conn    net.Conn
	frames  frameReader
	allowed func() error
	ctx     context.Context
	cancel  context.CancelFunc
	// Each is held during a Send or a Recv, so that finish can take the connection
	// from goroutines that outlive the handler. They are channels since they are
	// held across waits.
	sending, receiving chan struct{}
	torn               bool // a write has failed, perhaps within a frame; guarded by sending
}

var errEnded = status.Error(codes.Canceled, "the token stream has ended")

func (s *framedServerStream) Context() context.Context { return s.ctx }

func (s *framedServerStream) Send(m *ServerMessage) error {
	if err := s.allowed(); err != nil {
		return err
	}
	s.sending <- struct{}{}
	defer func() { <-s.sending }()
	if s.ctx.Err() != nil {
		return errEnded
	}
	if writeMessage(s.conn, m) != nil {
		s.torn = true
		s.cancel()
		return errEnded
	}
	return nil
}

func (s *framedServerStream) Recv(m *ClientMessage) error {
	s.receiving <- struct{}{}
	defer func() { <-s.receiving }()
	if s.ctx.Err() != nil {
		return errEnded
	}
	err := s.frames.read(m)
	if err == nil {
		return s.allowed()
	}
	if _, ok := status.FromError(err); ok || errors.Is(err, io.EOF) {
		return err
	}
	s.cancel()
	return errEnded
}

// finish interrupts Recv, gives a Send a moment to complete, and tells the
// client how the handler ended.
func (s *framedServerStream) finish(result error) {
	s.cancel()
	// A deadline cannot be set on a closed connection, where nothing blocks anyway.
	deadline := time.Now().Add(linger)
	_ = s.conn.SetReadDeadline(time.Now())
	_ = s.conn.SetWriteDeadline(deadline)
	s.sending <- struct{}{}
	told := !s.torn && writeEnd(s.conn, status.Convert(result)) == nil
	<-s.sending
	if !told {
		return
	}
	// Closing a socket that has unread bytes resets it, and the client might then
	// lose the status. So read until the client, having seen the status, closes.
	s.receiving <- struct{}{}
	_ = s.conn.SetReadDeadline(deadline)
	_, _ = io.Copy(io.Discard, s.conn)
	<-s.receiving
}

func (s *framedServerStream) abort() {
	s.cancel()
	_ = s.conn.Close() // it may be closed already
}
