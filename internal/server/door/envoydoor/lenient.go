package envoydoor

import (
	"context"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

// The fields that lead from a request to the value of an entry.
const (
	fieldDescriptors protowire.Number = 2
	fieldEntries     protowire.Number = 1
	fieldValue       protowire.Number = 2
)

// lenient registers the service so that it takes values that are not UTF-8. Envoy
// copies an end user's headers into them unchecked. Go's decoder would fail the call,
// and Envoy would then let the request past every rule.
type lenient struct{ grpc.ServiceRegistrar }

func (l lenient) RegisterService(generated *grpc.ServiceDesc, impl any) {
	desc := *generated
	desc.Methods = slices.Clone(desc.Methods)
	for i, method := range generated.Methods {
		desc.Methods[i].Handler = func(srv any, ctx context.Context, decode func(any) error, next grpc.UnaryServerInterceptor) (any, error) {
			return method.Handler(srv, ctx, func(in any) error { return decodeLeniently(decode, in.(proto.Message)) }, next)
		}
	}
	l.ServiceRegistrar.RegisterService(&desc, impl)
}

func decodeLeniently(decode func(any) error, in proto.Message) error {
	var raw emptypb.Empty // it keeps every field as it came
	if err := decode(&raw); err != nil {
		return err
	}
	wire := raw.ProtoReflect().GetUnknown()
	mendText(wire, fieldDescriptors, fieldEntries, fieldValue)
	if err := proto.Unmarshal(wire, in); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	return nil
}

// mendText puts "?" for each byte that is not UTF-8, in the strings at a path of
// fields. It stops at anything malformed, which the decoder then reports.
func mendText(wire []byte, path ...protowire.Number) {
	if len(path) == 0 {
		for len(wire) > 0 {
			r, size := utf8.DecodeRune(wire)
			if r == utf8.RuneError && size == 1 {
				wire[0] = '?'
			}
			wire = wire[size:]
		}
		return
	}
	for len(wire) > 0 {
		number, kind, size := protowire.ConsumeField(wire)
		if size < 0 {
			return
		}
		if number == path[0] && kind == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(wire)
			content, _ := protowire.ConsumeBytes(wire[tag:])
			mendText(content, path[1:]...)
		}
		wire = wire[size:]
	}
}
