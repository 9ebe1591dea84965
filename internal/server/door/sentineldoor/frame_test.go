package sentineldoor

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"testing"
)

func TestValuesAsText(t *testing.T) {
	req, err := decode(unhex(t, "00000001 02 0000000000000001 00000001 00000009"+
		"00 fffffff9 01 0000000000000008 02 ff 03 4000000000000000 04 3dcccccd 05 fff6 06 01 06 00 07 00000002 c3a9"))
	if want := []string{"-7", "8", "-1", "2.0", "0.1", "-10", "true", "false", "é"}; err != nil || !slices.Equal(req.keys, want) {
		t.Errorf("got %q, %v; want %q", req.keys, err, want)
	}
}

// FuzzDecode checks that no frame disturbs the one after it, and that whatever
// is accepted is fit to be decided.
func FuzzDecode(f *testing.F) {
	for _, g := range readGolden(f) {
		f.Add(unhex(f, g.request)[2:])
	}
	f.Add(make([]byte, maxBody+1))
	next := unhex(f, flowFrame(77, 1))
	f.Fuzz(func(t *testing.T, body []byte) {
		body = body[:min(len(body), 1<<16-1)]
		stream := bufio.NewReader(bytes.NewReader(slices.Concat(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body, next)))
		var buf [maxBody + 1]byte
		read, err := readFrame(stream, &buf)
		if err != nil {
			t.Fatal(err)
		}
		req, err := decode(read)
		if !errors.Is(err, errNoHeader) && !bytes.Equal(req.answer(statusFail).appendFrame(nil)[2:][:headerSize], body[:headerSize]) {
			t.Errorf("the answer to %+v does not repeat its xid and type", req)
		}
		if err == nil && req.kind != kindPing {
			if len(body) > maxBody || req.flowID <= 0 || req.count <= 0 || (len(req.keys) > 0) != (req.kind == kindParam) {
				t.Errorf("accepted %+v", req)
			}
		}
		if read, err = readFrame(stream, &buf); err != nil || !bytes.Equal(read, next[2:]) {
			t.Errorf("the next frame reads as %x, %v", read, err)
		}
	})
}
