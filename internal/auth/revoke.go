package auth

import (
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// revocable is a stream that fails at its next message once its caller's token
// is gone, or gives another role.
type revocable struct {
	grpc.ServerStream
	check func() error
}

func (g *Guard) watchStream(server any, stream grpc.ServerStream, call *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	if g.tokens == nil || strings.HasPrefix(call.FullMethod, healthService) {
		return handle(server, stream)
	}
	ctx := stream.Context()
	return handle(server, &revocable{stream, g.unrevoked(callerOf(ctx), func() *caller {
		md, _ := metadata.FromIncomingContext(ctx)
		return g.identifyRPC(ctx, md)
	})})
}

func (s *revocable) RecvMsg(m any) error {
	if err := s.ServerStream.RecvMsg(m); err != nil {
		return err
	}
	return s.check()
}

func (s *revocable) SendMsg(m any) error {
	if err := s.check(); err != nil {
		return err
	}
	return s.ServerStream.SendMsg(m)
}

// unrevoked returns a function that fails once identify no longer finds the caller who
// began a stream. It identifies the caller again only when the tokens have changed.
func (g *Guard) unrevoked(began *caller, identify func() *caller) func() error {
	var checked atomic.Pointer[tokenTable] // the last one in which the caller was found unchanged
	return func() error {
		table := g.tokens.get()
		if table == checked.Load() {
			return nil
		}
		switch now := identify(); {
		case now.refusal != nil:
			return now.refusal
		case now.String() != began.String():
			return status.Error(codes.Unauthenticated, "the token's role has changed since this stream began")
		}
		checked.Store(table)
		return nil
	}
}
