package label

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	defaultIPv6Prefix = 64
	// longestKey bounds the memory of a key. A longer one is kept as a digest.
	longestKey  = 256
	digestBytes = 16
)

// Keys makes the keys of one rule's budgets from the values of its `per` labels,
// and finds their overrides. It is not changed once made.
type Keys struct {
	per        []string
	ignoreCase bool
	ipv6Prefix int
	overrides
}

// NewKeys takes the fields of a valid rule, and the keys of its overrides in order.
func NewKeys(per []string, ignoreCase bool, ipv6Prefix int, overrides []string) *Keys {
	k := &Keys{per: per, ignoreCase: ignoreCase, ipv6Prefix: cmp.Or(ipv6Prefix, defaultIPv6Prefix)}
	k.indexOverrides(overrides)
	return k
}

// One returns the key for the value of a rule's only label. It allocates nothing
// unless the key differs from the value.
func (k *Keys) One(value string) string {
	if !k.ignoreCase && len(value) <= longestKey && simple(value) {
		return value
	}
	return k.bound(k.part(0, value))
}

// simple reports ASCII text with no colon and no zero byte, which is its own key. It
// looks at eight bytes at a time.
func simple(text string) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		// Taking 1 from a byte of 0 sets its high bit.
		if w := binary.LittleEndian.Uint64([]byte(text[:8])); (w|(w-ones)|((w^ones*':')-ones))&highs != 0 {
			return false
		}
	}
	for i := range len(text) {
		if b := text[i]; b == 0 || b == ':' || b >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

// Join returns the key for one value of each label. It is "" if one is missing.
func (k *Keys) Join(values []string) string {
	if len(values) == 1 {
		return k.One(values[0])
	}
	var buffer [128]byte
	key := buffer[:0]
	for i, value := range values {
		if value == "" {
			return ""
		}
		key = appendPart(key, i, k.part(i, value))
	}
	return k.bound(string(key))
}

// Canonical returns the key of the budget that a caller means by key, which
// holds the labels' values as an override does. A budget's own key is unchanged.
func (k *Keys) Canonical(key string) string {
	if isDigest(key) {
		return key
	}
	var buffer [8]string
	if values := k.split(buffer[:0], key); len(values) == len(k.per) {
		// Joining gives "" if a value is empty, and that is another budget.
		if joined := k.Join(values); joined != "" {
			return joined
		}
	}
	return k.bound(key)
}

// Distinct returns the canonical keys of the budgets that keys mean, each once.
func (k *Keys) Distinct(keys []string) []string {
	canonical := make([]string, len(keys))
	for i, key := range keys {
		canonical[i] = k.Canonical(key)
	}
	slices.Sort(canonical)
	return slices.Compact(canonical)
}

// part groups or folds the value of the label k.per[i].
func (k *Keys) part(i int, value string) string {
	// Without a colon it is no address, or an IPv4 address in its only spelling.
	if strings.IndexByte(value, ':') >= 0 && k.per[i] != Resource {
		address := value
		if k.per[i] == IP { // under another label, the port may be what tells two backends apart
			address = withoutPort(value)
		}
		if p, ok := ParseRange(address); ok {
			return RangeText(k.group(i, p))
		}
	}
	if k.ignoreCase {
		return fold(value)
	}
	return value
}

// group returns the addresses that share a budget with p. One subscriber can use
// a whole IPv6 prefix, unless an override singles out a part of it.
func (k *Keys) group(i int, p netip.Prefix) netip.Prefix {
	if p.Addr().Is4() || p.Bits() <= k.ipv6Prefix {
		return p
	}
	if own, ok := k.singledOut(i, p); ok {
		return own
	}
	return netip.PrefixFrom(p.Addr(), k.ipv6Prefix).Masked()
}

// bound is Bounded, but for a key that an override names.
func (k *Keys) bound(key string) string {
	if fit(key) {
		return key
	}
	if _, named := k.written[key]; named {
		return key
	}
	return Bounded(key)
}

// fit is false also for a key that begins with a zero byte, since the key table
// keeps those for itself.
func fit(key string) bool {
	return key == "" || len(key) <= longestKey && key[0] != 0 && utf8.ValidString(key)
}

// Bounded makes a key fit to store, send and show, and keeps it distinct.
func Bounded(key string) string {
	if fit(key) {
		return key
	}
	digest := sha256.Sum256([]byte(key))
	start := strings.TrimLeft(key[:min(len(key), 64)], "\x00")
	return strings.ToValidUTF8(start, "?") + "#" + hex.EncodeToString(digest[:digestBytes])
}

// isDigest reports whether key has the form in which Bounded keeps a long one.
func isDigest(key string) bool {
	mark := len(key) - 2*digestBytes - 1
	return mark >= 0 && key[mark] == '#' && strings.Trim(key[mark+1:], "0123456789abcdef") == "" && fit(key)
}

// appendPart adds the value of label i to the key of a rule with several labels.
func appendPart(key []byte, i int, value string) []byte {
	if i > 0 {
		key = append(key, ',')
	}
	for _, b := range []byte(value) {
		if b == ',' || b == '\\' {
			key = append(key, '\\')
		}
		key = append(key, b)
	}
	return key
}

// Values returns the value of each label that a key holds.
func (k *Keys) Values(key string) []string { return k.split(nil, key) }

// split appends the values that a key holds. It allocates only for an escape.
func (k *Keys) split(values []string, key string) []string {
	if len(k.per) <= 1 {
		return append(values, key)
	}
	start, unescaped := 0, ""
	for i := 0; i < len(key); i++ {
		switch key[i] {
		case '\\':
			unescaped += key[start:i]
			start = i + 1
			i++
		case ',':
			values = append(values, unescaped+key[start:i])
			start, unescaped = i+1, ""
		}
	}
	return append(values, unescaped+key[start:])
}
