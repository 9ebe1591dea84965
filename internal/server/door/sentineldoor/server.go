// Package sentineldoor speaks the cluster token protocol of Alibaba Sentinel
// for Java 1.8, so that an unchanged client can use a node as its token server.
// The protocol has no authentication.
package sentineldoor

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/server/door"
)

const (
	maxConnections = 10_000
	// Past either of these, reading waits: nothing is dropped.
	maxInFlight    = 128    // requests of one connection that are not answered yet
	maxAllDeciding = 16_384 // requests of all connections that are being decided
)

// Server answers Sentinel clients. It closes no connection for being idle or
// for sending a bad frame, since a Java client stays away for 2 s after a close.
type Server struct {
	node        door.Node
	log         *slog.Logger
	connections chan struct{}
	deciding    chan struct{}
	warnedAt    atomic.Int64 // Unix seconds

	closed  context.Context
	close   context.CancelFunc
	mu      sync.Mutex // orders close before running.Add
	running sync.WaitGroup
}

// NewServer returns a server for a node's rules. A nil logger discards.
func NewServer(node door.Node, logger *slog.Logger) *Server {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	s := &Server{
		node:        node,
		log:         logger,
		connections: make(chan struct{}, maxConnections),
		deciding:    make(chan struct{}, maxAllDeciding),
	}
	s.closed, s.close = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections until Close is called, and then returns nil, or
// until the listener fails. It closes the listener.
func (s *Server) Serve(listener net.Listener) error {
	defer listener.Close()
	if !s.enter() {
		return nil
	}
	defer s.running.Done()
	defer context.AfterFunc(s.closed, func() { _ = listener.Close() })()
	for {
		conn, err := listener.Accept()
		if err != nil {
			select {
			case <-s.closed.Done():
				return nil
			default:
				return err
			}
		}
		select {
		case s.connections <- struct{}{}:
			s.running.Go(func() {
				defer func() { <-s.connections }()
				s.serveConnection(conn)
			})
		default:
			s.warn("Sentinel connection refused: too many connections", "limit", cap(s.connections), "from", conn.RemoteAddr().String())
			_ = conn.Close()
		}
	}
}

// warn logs at most one line in each half minute, since anyone who reaches the port can cause one.
func (s *Server) warn(message string, args ...any) {
	const quiet = 30
	now, last := time.Now().Unix(), s.warnedAt.Load()
	if (now-last >= quiet || now < last) && s.warnedAt.CompareAndSwap(last, now) {
		s.log.Warn(message, args...)
	}
}

func (s *Server) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Err() != nil {
		return false
	}
	s.running.Add(1)
	return true
}

// Close closes the listener and every connection, and waits for them to end.
func (s *Server) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.running.Wait()
}
