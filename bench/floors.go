package main

import (
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/cli/load"
	"github.com/sluice/sluice/internal/wire"
	"github.com/sluice/sluice/internal/wire/dial"
)

// localFloor is the least that a limiter of named resources does: a map lookup,
// a monotonic clock read and one compare-and-swap.
func localFloor(resource string) loop {
	origin, cells := time.Now(), map[string]*atomic.Int64{resource: {}}
	return func(n int) int {
		for range n {
			cell, now := cells[resource], int64(time.Since(origin))
			cell.CompareAndSwap(cell.Load(), now)
		}
		return n
	}
}

// dial connects with the transport settings that Sluice's own clients use.
func (b *bench) dial(address string) *grpc.ClientConn {
	conn := must(dial.Conn(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	b.closeLater(conn)
	return conn
}

// echo admits every ask and remembers nothing.
type echo struct{ wire.UnimplementedTokensServer }

func (echo) Exchange(stream wire.Tokens_ExchangeServer) error {
	for {
		m, err := stream.Recv()
		if err != nil {
			return err
		}
		slab, answers := make([]wire.Answer, len(m.Asks)), make([]*wire.Answer, len(m.Asks))
		for i, ask := range m.Asks {
			slab[i].Id, slab[i].Ok, answers[i] = ask.Id, true, &slab[i]
		}
		if err := stream.Send(&wire.ServerMessage{Answers: answers}); err != nil {
			return err
		}
	}
}

func serveBareStream(address string) {
	s := grpc.NewServer(grpc.StaticStreamWindowSize(dial.StreamWindow), grpc.StaticConnWindowSize(dial.ConnWindow))
	wire.RegisterTokensServer(s, echo{})
	listener := must(net.Listen("tcp", address))
	go func() { check(s.Serve(listener)) }()
}

// bareStream is the floor of a round trip: one gRPC stream, on which whatever
// waits goes out in one message, with no limiter, timeout or statistics.
type bareStream struct {
	stream  wire.Tokens_ExchangeClient
	asks    chan *wire.Ask
	waiting atomic.Int32
	answers []chan struct{} // by caller; closed when the stream ends
}

const mostCallers = 512

func (b *bench) bareStream(key func() string) func(int) load.Ask {
	conn := b.dial(b.serving("stream").address)
	s := &bareStream{stream: must(wire.NewTokensClient(conn).Exchange(b.ctx)), asks: make(chan *wire.Ask, mostCallers)}
	for range mostCallers {
		s.answers = append(s.answers, make(chan struct{}, 1))
	}
	var group sync.WaitGroup
	group.Go(s.send)
	group.Go(s.receive)
	b.cleanup(func() {
		close(s.asks)
		_ = conn.Close() // only to end receive
		group.Wait()
	})
	return func(caller int) load.Ask {
		return func() flow.Decision {
			s.waiting.Add(1)
			defer s.waiting.Add(-1)
			s.asks <- &wire.Ask{Id: uint64(caller), Rule: 1, Key: key(), Count: 1}
			if _, ok := <-s.answers[caller]; !ok {
				return answered(false, net.ErrClosed)
			}
			return answered(true, nil)
		}
	}
}

func (s *bareStream) send() {
	for first := range s.asks {
		if s.waiting.Load() > 1 {
			runtime.Gosched() // callers that are ready to ask go first, as in Sluice
		}
		asks := append(make([]*wire.Ask, 0, 1+len(s.asks)), first)
		for len(asks) < cap(asks) {
			asks = append(asks, <-s.asks)
		}
		_ = s.stream.Send(&wire.ClientMessage{Asks: asks}) // receive meets the same error
	}
}

func (s *bareStream) receive() {
	for m, err := s.stream.Recv(); err == nil; m, err = s.stream.Recv() {
		for _, answer := range m.Answers {
			s.answers[answer.Id] <- struct{}{}
		}
	}
	for _, answers := range s.answers {
		close(answers)
	}
}
