package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/sluice/sluice/internal/wire/dial"
)

// A frame is one byte for its kind, the length of its body as four big-endian
// bytes, and the body.
const (
	headerSize = 5

	// The body of a message frame is a ClientMessage or a ServerMessage.
	messageFrame = 0
	// An end frame is the last that a node sends. Its body is one byte for a gRPC
	// status code, and then the text of the status.
	endFrame = 1
)

const (
	// smallFrame is the size of the only buffer that a connection owns. A larger
	// frame borrows one until the next Recv, and every Send borrows one.
	smallFrame = 4 << 10
	// largeFrame is the largest frame whose memory is reused at all.
	largeFrame = 256 << 10
	// shrinkAfter is how many small frames in a row show that a message no longer
	// needs the long lists that it grew for a larger one.
	shrinkAfter = 32
)

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func borrowBuffer() *[]byte { return buffers.Get().(*[]byte) }

func returnBuffer(buffer *[]byte) {
	if cap(*buffer) <= 2*largeFrame {
		buffers.Put(buffer)
	}
}

// message is what vtprotobuf generates for ClientMessage and ServerMessage.
type message interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
	UnmarshalVTUnsafe([]byte) error
	ResetVT() // keeps the memory of lists
	Reset()   // lets it go
}

func appendHeader(frame []byte, kind byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(frame, kind), uint32(size))
}

// writeMessage sends a frame with a single Write.
func writeMessage(w io.Writer, m message) error {
	buffer := borrowBuffer()
	defer returnBuffer(buffer)
	size := m.SizeVT()
	frame := slices.Grow((*buffer)[:0], headerSize+size)
	frame = appendHeader(frame, messageFrame, size)[:headerSize+size]
	*buffer = frame
	if _, err := m.MarshalToSizedBufferVT(frame[headerSize:]); err != nil {
		return err
	}
	_, err := w.Write(frame)
	return err
}

func writeEnd(w io.Writer, end *status.Status) error {
	frame := appendHeader(nil, endFrame, 1+len(end.Message()))
	frame = append(frame, byte(end.Code()))
	_, err := w.Write(append(frame, end.Message()...))
	return err
}

// frameReader decodes the frames of one connection.
type frameReader struct {
	source   *bufio.Reader
	shape    shape   // of the messages
	borrowed *[]byte // holds the last body, if that was not small
	last     int     // the size of the last body
	shrinkIn int     // small frames to go until the message is shrunk; 0 if it is small
}

func newFrameReader(source io.Reader, shape shape) frameReader {
	return frameReader{source: bufio.NewReaderSize(source, smallFrame), shape: shape}
}

// read decodes the next frame into m, whose strings and bytes then point into
// the reader's buffers. An end frame gives its status, or io.EOF if that is OK,
// and a bad frame gives a status too. Any other error is the connection's.
func (r *frameReader) read(m message) error {
	// The wait for a frame may be long, so memory is given back before it.
	r.release(m)
	header, err := r.source.Peek(headerSize)
	if err != nil {
		return unexpected(err)
	}
	kind, size := header[0], binary.BigEndian.Uint32(header[1:])
	if kind != messageFrame && kind != endFrame {
		return status.Errorf(codes.Internal, "the token stream has a frame of the unknown kind %d", kind)
	}
	if size > dial.MaxMessage {
		return status.Errorf(codes.ResourceExhausted, "a message of %d bytes is over the limit of %d", size, dial.MaxMessage)
	}
	_, _ = r.source.Discard(headerSize) // these bytes are in the buffer
	body, err := r.readBody(int(size))
	if err != nil {
		return unexpected(err)
	}
	if kind == endFrame {
		return decodeEnd(body)
	}
	if err = r.shape.check(body); err == nil {
		err = m.UnmarshalVTUnsafe(body)
	}
	if err != nil {
		return status.Errorf(codes.Internal, "a message of the token stream cannot be decoded: %v", err)
	}
	return nil
}

// release empties m, and lets go of what only an unusually large frame needed.
func (r *frameReader) release(m message) {
	shrink := r.last > largeFrame
	if r.borrowed != nil {
		returnBuffer(r.borrowed)
		r.borrowed = nil
		r.shrinkIn = shrinkAfter
	} else if r.shrinkIn > 0 {
		r.shrinkIn--
		shrink = r.shrinkIn == 0
	}
	m.ResetVT()
	if shrink {
		m.Reset()
	}
}

func (r *frameReader) readBody(size int) ([]byte, error) {
	r.last = size
	if size <= smallFrame {
		body, err := r.source.Peek(size)
		_, _ = r.source.Discard(len(body)) // these bytes are in the buffer
		return body, err
	}
	// The buffer grows as bytes arrive, so a header alone cannot claim much memory.
	r.borrowed = borrowBuffer()
	body := (*r.borrowed)[:0]
	for len(body) < size {
		have := len(body)
		more := min(size-have, max(have, largeFrame))
		body = slices.Grow(body, more)[:have+more]
		if _, err := io.ReadFull(r.source, body[have:]); err != nil {
			return nil, err
		}
	}
	*r.borrowed = body
	return body, nil
}

func decodeEnd(body []byte) error {
	if len(body) == 0 {
		return status.Error(codes.Internal, "the token stream ended without a status")
	}
	if code := codes.Code(body[0]); code != codes.OK {
		return status.Error(code, strings.ToValidUTF8(string(body[1:]), "\uFFFD"))
	}
	return io.EOF
}

// unexpected keeps io.EOF for a stream that an end frame has ended.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
