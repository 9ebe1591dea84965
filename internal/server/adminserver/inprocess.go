package adminserver

import (
	"context"
	"path"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/api"
)

// Client returns a client whose calls reach s without a network, as the
// caller that as puts in their context. Backup and Restore are streams, which
// go through the node's port as a member.
func (s *Server) Client(as func(context.Context) context.Context) *admin.Client {
	return admin.New(inProcess{s, as})
}

type inProcess struct {
	server *Server
	as     func(context.Context) context.Context
}

func (c inProcess) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	service, server := &api.Admin_ServiceDesc, any(c.server)
	if path.Dir(method) == "/"+api.Keys_ServiceDesc.ServiceName {
		service, server = &api.Keys_ServiceDesc, c.server.cfg.Keys
	}
	for _, m := range service.Methods {
		if m.MethodName != path.Base(method) {
			continue
		}
		answer, err := m.Handler(server, c.as(ctx), func(into any) error {
			proto.Merge(into.(proto.Message), request.(proto.Message))
			return nil
		}, nil)
		if err == nil {
			proto.Merge(reply.(proto.Message), answer.(proto.Message))
		}
		return err
	}
	return status.Errorf(codes.Unimplemented, "unknown method %s", method)
}

func (c inProcess) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	conn, err := c.server.cfg.Dial(c.server.cfg.Cluster.Addr())
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}
