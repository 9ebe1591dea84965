package sentineldoor

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// A frame is a 16-bit length and a body. A request's body is xid:i32 type:i8
// payload, and a response's has status:i8 after the type. All is big-endian.
const (
	maxBody    = 1022
	headerSize = 5
)

type kind int8

const (
	kindPing  kind = 0
	kindFlow  kind = 1
	kindParam kind = 2
)

type status int8

// The Java client rejects its call on any status that it does not know, so
// there must be no others.
const (
	statusOK         status = 0
	statusBlocked    status = 1
	statusShouldWait status = 2
	statusNoRule     status = 3
	statusFail       status = -1
	statusBadRequest status = -4
)

// errNoHeader marks a frame that cannot be answered, since it has no xid.
var errNoHeader = errors.New("the frame is too short for an xid and a type")

type request struct {
	xid       int32
	kind      kind
	namespace string // of a ping
	flowID    int64
	count     int32
	priority  bool
	keys      []string // of a parameter request
}

type response struct {
	xid    int32
	kind   kind
	status status
	number int32 // the connections for a ping, else the remaining tokens
	waitMs int32
}

func (r request) answer(s status) response { return response{xid: r.xid, kind: r.kind, status: s} }

// readFrame consumes one whole frame, whatever it holds, so that the next one
// is read from its start. Of an oversized body it keeps what fits in buf.
func readFrame(r *bufio.Reader, buf *[maxBody + 1]byte) ([]byte, error) {
	if _, err := io.ReadFull(r, buf[:2]); err != nil {
		return nil, err
	}
	length := int(binary.BigEndian.Uint16(buf[:]))
	body := buf[:min(length, len(buf))]
	if _, err := io.ReadFull(r, body); err != nil {
		return nil, err
	}
	_, err := r.Discard(length - len(body))
	return body, err
}

// decode reads the body of a request. With any error but errNoHeader, the xid
// and the kind are set.
func decode(body []byte) (request, error) {
	if len(body) < headerSize {
		return request{}, errNoHeader
	}
	f := fields{rest: body}
	req := request{xid: int32(f.number(4)), kind: kind(f.number(1))}
	if len(body) > maxBody {
		return req, fmt.Errorf("the frame is over the limit of %d bytes", maxBody)
	}
	switch req.kind {
	case kindPing:
		if req.namespace = f.text(); strings.TrimSpace(req.namespace) == "" {
			return req, errors.New("the ping names no namespace")
		}
		return req, nil
	case kindFlow:
		req.flowID, req.count = int64(f.number(8)), int32(f.number(4))
		req.priority = len(f.rest) > 0 && f.rest[0] != 0
	case kindParam:
		req.flowID, req.count = int64(f.number(8)), int32(f.number(4))
		for n := int32(f.number(4)); n > 0 && f.err == nil; n-- {
			req.keys = append(req.keys, f.value())
		}
	default:
		return req, fmt.Errorf("unknown request type %d", req.kind)
	}
	switch {
	case f.err != nil:
		return req, f.err
	case req.flowID <= 0 || req.count <= 0:
		return req, fmt.Errorf("flowId is %d and count is %d; both must be positive", req.flowID, req.count)
	case req.kind == kindParam && len(req.keys) == 0:
		return req, errors.New("the parameter request has no values")
	}
	return req, nil
}

// fields reads a payload. After the first error every read gives a zero.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) take(n uint64) []byte {
	if f.err == nil && n > uint64(len(f.rest)) {
		f.err = errors.New("the frame ends in the middle of a field")
	}
	if f.err != nil {
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

func (f *fields) number(size uint64) (n uint64) {
	for _, b := range f.take(size) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (f *fields) text() string { return string(f.take(f.number(4))) }

// value reads a tagged value as the text that another door would send for it,
// so the number 7 and the string "7" are one key.
func (f *fields) value() string {
	switch tag := f.number(1); tag {
	case 0:
		return strconv.FormatInt(int64(int32(f.number(4))), 10)
	case 1:
		return strconv.FormatInt(int64(f.number(8)), 10)
	case 2:
		return strconv.FormatInt(int64(int8(f.number(1))), 10)
	case 3:
		return decimal(math.Float64frombits(f.number(8)), 64)
	case 4:
		return decimal(float64(math.Float32frombits(uint32(f.number(4)))), 32)
	case 5:
		return strconv.FormatInt(int64(int16(f.number(2))), 10)
	case 6:
		return strconv.FormatBool(f.number(1) != 0)
	case 7:
		return f.text()
	default:
		f.err = fmt.Errorf("unknown value tag %d", tag)
		return ""
	}
}

// decimal keeps the ".0" that Java prints after a whole number.
func decimal(x float64, bits int) string {
	text := strconv.FormatFloat(x, 'f', -1, bits)
	if x == math.Trunc(x) && !math.IsInf(x, 0) {
		return text + ".0"
	}
	return text
}

// appendFrame appends the response. The Java client reads a flow or parameter
// payload only if it is exactly 8 bytes long.
func (r response) appendFrame(b []byte) []byte {
	start := len(b)
	b = binary.BigEndian.AppendUint32(append(b, 0, 0), uint32(r.xid))
	b = append(b, byte(r.kind), byte(r.status))
	switch {
	case r.kind == kindFlow || r.kind == kindParam:
		b = binary.BigEndian.AppendUint32(b, uint32(r.number))
		b = binary.BigEndian.AppendUint32(b, uint32(r.waitMs))
	case r.status == statusOK:
		b = binary.BigEndian.AppendUint32(b, uint32(r.number))
	}
	binary.BigEndian.PutUint16(b[start:], uint16(len(b)-start-2))
	return b
}
