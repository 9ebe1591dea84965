package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// maxAnswer bounds the answer to an Upgrade.
const maxAnswer = 64 << 10

// upgrade turns a new connection into a stream of frames, or closes it. Only a
// refusal by the node itself is a gRPC status.
func (d *dialer) upgrade(ctx context.Context, socket net.Conn, address string) (ClientStream, error) {
	// The socket is closed beneath TLS, whose own Close may block on a peer that does not read.
	forget := context.AfterFunc(ctx, func() { _ = socket.Close() })
	stream := &framedClientStream{ctx: ctx, conn: socket, close: func() {
		forget()
		_ = socket.Close()
	}}
	if config := d.credentials.TLS(); config != nil {
		host, _, _ := net.SplitHostPort(address) // it has been checked
		config.ServerName = cmp.Or(config.ServerName, host)
		config.NextProtos = []string{"http/1.1"}
		stream.conn = tls.Client(socket, config)
	}
	if err := stream.begin(address, d.credentials.Token(), d.shape); err != nil {
		stream.close()
		return nil, err
	}
	return stream, nil
}

// framedClientStream is a client's end of an upgraded connection.
type framedClientStream struct {
	ctx    context.Context
	conn   net.Conn
	close  func()
	frames frameReader
	ended  error // what Recv has returned, and returns from then on
}

func (s *framedClientStream) begin(address, token string, shape shape) error {
	request := &http.Request{
		Method: http.MethodGet, URL: &url.URL{Host: address, Path: UpgradePath},
		Header: http.Header{"Connection": {"Upgrade"}, "Upgrade": {UpgradeProtocol}},
	}
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if err := request.Write(s.conn); err != nil {
		return err
	}
	source := &io.LimitedReader{R: s.conn, N: maxAnswer}
	s.frames = newFrameReader(source, shape)
	// A server of HTTP/2 alone answers with a frame, in which no line may ever end.
	const version = "HTTP/1."
	if start, err := s.frames.source.Peek(len(version)); string(start) != version {
		return cmp.Or(err, errors.New("the answer is not HTTP/1.1"))
	}
	response, err := http.ReadResponse(s.frames.source, request) //nolint:bodyclose // the caller closes the connection, and Close would read a proxy's whole page
	if err != nil {
		return err
	}
	if err := refusalIn(response); err != nil {
		return err
	}
	source.N = 1<<63 - 1
	return nil
}

// refusalIn returns nil if the connection is upgraded. A node names the protocol
// also when it refuses, which tells its refusal from that of a proxy.
func refusalIn(response *http.Response) error {
	if strings.EqualFold(response.Header.Get("Upgrade"), UpgradeProtocol) {
		switch response.StatusCode {
		case http.StatusSwitchingProtocols:
			return nil
		case http.StatusUnauthorized:
			return status.Error(codes.Unauthenticated, reasonIn(response))
		case http.StatusForbidden:
			return status.Error(codes.PermissionDenied, reasonIn(response))
		}
	}
	return fmt.Errorf("the answer to the upgrade is %d", response.StatusCode)
}

func reasonIn(response *http.Response) string {
	var body struct{ Error string }
	_ = json.NewDecoder(response.Body).Decode(&body) // the status alone says enough
	return cmp.Or(body.Error, http.StatusText(response.StatusCode))
}

func (s *framedClientStream) Send(m *ClientMessage) error {
	if writeMessage(s.conn, m) != nil {
		return io.EOF // as in gRPC, Recv has the cause
	}
	return nil
}

func (s *framedClientStream) Recv(m *ServerMessage) error {
	if s.ended != nil {
		return s.ended
	}
	err := s.frames.read(m)
	if err == nil {
		return nil
	}
	if _, ok := status.FromError(err); !ok && !errors.Is(err, io.EOF) {
		err = lost(s.ctx, err)
	}
	s.ended = err
	s.close()
	return err
}

// lost is the status of a connection that has failed.
func lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	return status.Errorf(codes.Unavailable, "connection error: %v", err)
}
