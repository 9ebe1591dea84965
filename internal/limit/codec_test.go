package limit

import (
	"bytes"
	"encoding/hex"
	"testing"
)

// The release that wrote format 1 stored these states, after 3 tokens at start and 4 a
// quarter of a second later. Left is what it admitted after another quarter.
func TestStatesOfFormat1(t *testing.T) {
	for _, c := range []struct {
		fields, state string
		left          int64
	}{
		{"limit: 20/m", "010280e0d7e7c0bfce972f0e00ffffffffffffffff3f", 13},
		{"limit: 20.5/m", "010280e0d7e7c0bfce972f0e90a2c48891a2d49b800180ca85d1c8bfce972f", 14},
		{"limit: 20/m, mode: fixed-window", "010280e091e1b1bece972f0e00ffffffffffffffff3f", 13},
		{"limit: 20/m, mode: sliding-log", "01048080d0e2c6bfce972f0680cab5ee010800ffffffffffffffff3f", 13},
		{"limit: 20/m, mode: token-bucket", "02d4aad5aad5aad59b800180ca85d1c8bfce972f", 13},
		{"limit: 20/m, mode: leaky-bucket, burst: 19, delay: 2", "02d4aad5aad5aad59b800180ca85d1c8bfce972f", 13},
		{"limit: 20/m, mode: throttling, max_wait: 1m", "0380e0db96a0c0ce972f0008", 16},
		{"limit: 20/m, mode: smooth, max_wait: 1m", "0480c8e49de3c0ce972f0000aad5aad5aad5aad57f80e8d8e989c0ce972f", 14},
		{"limit: 20/m, mode: smooth-warm-up, max_wait: 1m", "04809094be88c1ce972f0000d6aad5aad5aad58a800180b0888aafc0ce972f", 12},
		{"limit: 60/m, mode: warm-up", "06a2a8bff0f2c2c9d57f80ca85d1c8bfce972f0080ecaebbb1c1ce972f0000000000000280e0d7e7c0bfce972f0e8080808080808090800180ca85d1c8bfce972f", 14},
		{"limit: 60/s, mode: warm-up", "06acd5aad5aad5aad57f8080d0e2c6bfce972f028080d0e2c6bfce972f0effffffffffffffff3fb00980808080808080ce8001d804b00928e2b889a9cba2909d7e048080d0e2c6bfce972f0680f0f0e4010800ffffffffffffffff3f", 13},
		{"limit: 20/s, mode: warm-up-throttling, max_wait: 5s", "07acd5aad5aad5aad57f8080d0e2c6bfce972f028080d0e2c6bfce972f0effffffffffffffff3f900380808080808080b48001c80190030cf8a78dafba93b1d07e8098ea9ecbbfce972f0008d6aad5aad5aad59a8001", 32},
		{"limit: 20, mode: concurrency", "050e", 13},
	} {
		state, err := hex.DecodeString(c.state)
		if err != nil {
			t.Fatal(err)
		}
		var b Budget
		if err := b.Decode(state); err != nil || !bytes.Equal(b.Encode(nil), state) {
			t.Errorf("%s: %v, or it is stored again as %x", c.fields, err, b.Encode(nil))
		}
		wantTokens(t, c.fields, &b, params(t, c.fields), start+second/2, c.left)
	}
}
