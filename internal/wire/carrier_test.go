package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/internal/wire/dial"
)

// port is a node's port in memory, for use in a synctest bubble. It gives a
// connection to the HTTP or the gRPC server by its first byte.
type port struct {
	*Server
	web      *http.Server
	dial     Dial
	connects atomic.Int32
	down     atomic.Bool
	route    atomic.Pointer[http.HandlerFunc] // answers the Upgrade in place of the Server
	onlyGRPC atomic.Bool                      // gRPC gets every connection, as behind a proxy of HTTP/2
}

func newPort(t *testing.T, handle Handler) *port {
	p := &port{Server: NewServer(handle)}
	p.web = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := p.route.Load(); route != nil {
			(*route)(w, r)
			return
		}
		p.Upgrade(w, r, func() error { return nil })
	})}
	rpc := grpc.NewServer(grpc.MaxRecvMsgSize(dial.MaxMessage), grpc.WaitForHandlers(true))
	RegisterTokensServer(rpc, p.Server)
	webListener, rpcListener := bufconn.Listen(1<<16), bufconn.Listen(1<<16)
	go func() { _ = p.web.Serve(webListener) }()
	go func() { _ = rpc.Serve(rpcListener) }()
	t.Cleanup(func() {
		_ = p.web.Close()
		rpc.Stop()
		p.Close()
		time.Sleep(time.Minute) // timers run out
	})
	p.dial = NewDial(auth.Credentials{}, func(context.Context, string) (net.Conn, error) {
		p.connects.Add(1)
		if p.down.Load() {
			return nil, errors.New("connection refused")
		}
		outer, inner := net.Pipe()
		go func() {
			defer inner.Close()
			var first [1]byte
			if _, err := inner.Read(first[:]); err != nil {
				return
			}
			listener := rpcListener
			if first[0] == 'G' && !p.onlyGRPC.Load() {
				listener = webListener
			}
			if server, err := listener.Dial(); err == nil {
				go func() {
					_, _ = io.Copy(server, io.MultiReader(strings.NewReader(string(first[:])), inner))
					_ = server.Close()
				}()
				_, _ = io.Copy(inner, server)
			}
		}()
		return outer, nil
	})
	return p
}

func (p *port) answerWith(route http.HandlerFunc) { p.route.Store(&route) }

func (p *port) open(ctx context.Context, t *testing.T) ClientStream {
	t.Helper()
	stream, err := p.dial(ctx, "node:7410")
	if err != nil {
		t.Fatal(err)
	}
	return stream
}

func isFramed(stream ClientStream) bool {
	_, ok := stream.(*framedClientStream)
	return ok
}

func echo(stream ServerStream) error {
	for m := new(ClientMessage); ; {
		if err := stream.Recv(m); err != nil {
			return err
		}
		if err := stream.Send(&ServerMessage{Acked: m.GetSeq()}); err != nil {
			return err
		}
	}
}

func wantEcho(t *testing.T, stream ClientStream) {
	t.Helper()
	var m ServerMessage
	if err := errors.Join(stream.Send(&ClientMessage{Seq: 42}), stream.Recv(&m)); err != nil || m.GetAcked() != 42 {
		t.Fatalf("the echo is %d: %v", m.GetAcked(), err)
	}
}

// onBothCarriers gives test a function that begins a stream to a handler.
func onBothCarriers(t *testing.T, test func(t *testing.T, open func(context.Context, Handler) ClientStream)) {
	for name, framed := range map[string]bool{"frames": true, "gRPC": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(ctx context.Context, handle Handler) ClientStream {
					p := newPort(t, handle)
					p.onlyGRPC.Store(!framed)
					stream := p.open(ctx, t)
					if isFramed(stream) != framed {
						t.Fatalf("the carrier is %T", stream)
					}
					return stream
				})
			})
		})
	}
}

func TestTheHandlersResultFollowsItsLastMessage(t *testing.T) {
	onBothCarriers(t, func(t *testing.T, open func(context.Context, Handler) ClientStream) {
		for _, result := range []error{nil, status.Error(codes.ResourceExhausted, "full")} {
			stream := open(t.Context(), func(s ServerStream) error {
				_ = s.Send(&ServerMessage{Handover: true})
				return result
			})
			var m ServerMessage
			if err := stream.Recv(&m); err != nil || !m.GetHandover() {
				t.Fatalf("%v: %v", &m, err)
			}
			if err := stream.Recv(&m); result == nil && !errors.Is(err, io.EOF) || result != nil && !errors.Is(err, result) {
				t.Errorf("the handler returned %v, and the client got %v", result, err)
			}
		}
	})
}

func TestEndingTheClientsContextIsACloseByThePeer(t *testing.T) {
	onBothCarriers(t, func(t *testing.T, open func(context.Context, Handler) ClientStream) {
		ctx, cancel := context.WithCancel(t.Context())
		seen := make(chan error, 1)
		stream := open(ctx, func(s ServerStream) error {
			err := echo(s)
			seen <- s.Context().Err()
			return err
		})
		wantEcho(t, stream)
		time.AfterFunc(time.Second, cancel)
		if err := stream.Recv(new(ServerMessage)); status.Code(err) != codes.Canceled {
			t.Errorf("the client's Recv: %v", err)
		}
		if <-seen == nil {
			t.Error("Recv failed at the node while the stream's context was alive")
		}
	})
}

func TestTheHandlersReturnInterruptsSendAndRecv(t *testing.T) {
	onBothCarriers(t, func(t *testing.T, open func(context.Context, Handler) ClientStream) {
		var running atomic.Int32
		open(t.Context(), func(s ServerStream) error {
			running.Store(2)
			go func() {
				defer running.Add(-1)
				large := answers(5000)
				for err := error(nil); err == nil; {
					err = s.Send(large)
				}
			}()
			go func() {
				defer running.Add(-1)
				_ = s.Recv(new(ClientMessage))
			}()
			time.Sleep(5 * time.Second)
			return nil
		})
		time.Sleep(4 * time.Second)
		before := running.Load()
		time.Sleep(2 * time.Second)
		if after := running.Load(); before != 2 || after != 0 {
			t.Errorf("%d calls were blocked before the handler returned, and %d after", before, after)
		}
	})
}

func TestAMessageOverTheLimitEndsTheStream(t *testing.T) {
	onBothCarriers(t, func(t *testing.T, open func(context.Context, Handler) ClientStream) {
		stream := open(t.Context(), echo)
		go func() { _ = stream.Send(&ClientMessage{Hello: &Hello{RulesDigest: make([]byte, dial.MaxMessage)}}) }()
		if err := stream.Recv(new(ServerMessage)); status.Code(err) != codes.ResourceExhausted {
			t.Error(err)
		}
	})
}

func TestAStreamOutlivesTheDrainAndEndsWithClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, echo)
		stream := p.open(t.Context(), t)
		if err := p.web.Shutdown(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Hour)
		wantEcho(t, stream)
		p.Close()
		if err := stream.Recv(new(ServerMessage)); status.Code(err) != codes.Unavailable {
			t.Error(err)
		}
	})
}

func TestGRPCCarriesWhereTheUpgradeIsNotUnderstood(t *testing.T) {
	for name, obstruct := range map[string]func(*port){
		"a node without the route": func(p *port) { p.answerWith(http.NotFound) },
		"a proxy of HTTP/2 alone":  func(p *port) { p.onlyGRPC.Store(true) },
		"a proxy that forbids it": func(p *port) {
			p.answerWith(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
		},
		"a proxy that drops the header": func(p *port) {
			p.answerWith(func(w http.ResponseWriter, r *http.Request) {
				r.Header.Del("Upgrade")
				p.Upgrade(w, r, nil)
			})
		},
		"a proxy that never answers": func(p *port) {
			p.answerWith(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort(t, echo)
				obstruct(p)
				began := time.Now()
				for range 10 {
					wantEcho(t, p.open(t.Context(), t))
				}
				if took, connects := time.Since(began), p.connects.Load(); took > upgradePatience+upgradeGrace || connects != 11 {
					t.Errorf("10 streams took %v and %d connections", took, connects)
				}
			})
		})
	}
}

func TestFramesReturnOnceTheNodeUnderstandsThem(t *testing.T) {
	for name, meanwhile := range map[string]func(*testing.T, *port){
		"after a while": func(*testing.T, *port) { time.Sleep(grpcMemory) },
		"after a restart": func(t *testing.T, p *port) {
			p.down.Store(true)
			if _, err := p.dial(t.Context(), "node:7410"); status.Code(err) != codes.Unavailable {
				t.Error(err)
			}
			p.down.Store(false)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := newPort(t, echo)
				p.answerWith(http.NotFound)
				before := p.open(t.Context(), t)
				p.route.Store(nil)
				meanwhile(t, p)
				if after := p.open(t.Context(), t); isFramed(before) || !isFramed(after) {
					t.Errorf("the carrier was %T, and is %T", before, after)
				}
			})
		})
	}
}

func TestANodeThatIsALittleLateStillGetsFrames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, echo)
		p.answerWith(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(upgradePatience + upgradeGrace/2)
			p.Upgrade(w, r, func() error { return nil })
		})
		stream := p.open(t.Context(), t)
		wantEcho(t, stream)
		if !isFramed(stream) {
			t.Errorf("the carrier is %T", stream)
		}
	})
}

func TestAFailureThatGRPCWouldRepeatTakesOneConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPort(t, echo)
		p.answerWith(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Upgrade", UpgradeProtocol)
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "no token"}`)
		})
		_, refused := p.dial(t.Context(), "node:7410")
		p.down.Store(true)
		_, down := p.dial(t.Context(), "node:7410")
		if !errors.Is(refused, status.Error(codes.Unauthenticated, "no token")) || status.Code(down) != codes.Unavailable || p.connects.Load() != 2 {
			t.Errorf("%d connections: %v; %v", p.connects.Load(), refused, down)
		}
	})
}
