package auth

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

// RegisterHealth registers the one service that callers with no role can reach, and
// has it refuse a compressed request before reading it. The port bounds such callers by
// the bytes that they send, and 30 KiB of gzip can unpack to 32 MiB. A server unpacks
// whatever any package of the program has registered a compressor for.
func RegisterHealth(server grpc.ServiceRegistrar, health grpc_health_v1.HealthServer) {
	service := grpc_health_v1.Health_ServiceDesc
	service.Methods, service.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		service.Methods[i].Handler = func(server any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			defer handlerReturned(ctx)
			if err := refuseCompressed(ctx); err != nil {
				return nil, err
			}
			return method.Handler(server, ctx, decode, intercept)
		}
	}
	for i, method := range service.Streams {
		service.Streams[i].Handler = func(server any, stream grpc.ServerStream) error {
			if err := refuseCompressed(stream.Context()); err != nil {
				return err
			}
			return method.Handler(server, stream)
		}
	}
	server.RegisterService(&service, health)
}

// refuseCompressed lets a caller that has a role through.
func refuseCompressed(ctx context.Context) error {
	stream, ok := grpc.ServerTransportStreamFromContext(ctx).(interface{ RecvCompress() string })
	if !ok || stream.RecvCompress() == "" || stream.RecvCompress() == "identity" || callerOf(ctx).refusal == nil {
		return nil
	}
	return status.Error(codes.Unimplemented, "a health check with no credential must not be compressed")
}
