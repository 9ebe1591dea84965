package label

import (
	"cmp"
	"net/netip"
	"slices"
)

// overrides finds the override that governs a key.
type overrides struct {
	// written holds each override's key as the rule has it, by its one spelling.
	written map[string]string
	// shapes are those of the overrides that hold a range, narrowest first. A key
	// is cut to each shape in turn and looked up, so the number of ranges costs nothing.
	shapes []shape
	// small holds the IPv6 ranges that are narrower than a group, which get a key
	// of their own, and smallBits their lengths, longest first.
	small     map[smallRange]bool
	smallBits []int
}

type smallRange struct {
	label int
	netip.Prefix
}

// A shape holds, for each label, how many of an address's last bits an override
// leaves open. It is 0 for a single address and for any other text.
type shape [8]uint8

func (s shape) openBits() (sum int) {
	for _, n := range s {
		sum += int(n)
	}
	return sum
}

func (k *Keys) indexOverrides(keys []string) {
	if len(keys) == 0 {
		return
	}
	k.written, k.small = make(map[string]string, len(keys)), map[smallRange]bool{}
	shapes := map[shape]bool{{}: true}
	for _, written := range keys {
		key, s := k.spell(written)
		k.noteSmall(written)
		if _, taken := k.written[key]; !taken || key == written {
			k.written[key] = written
		}
		if !shapes[s] {
			shapes[s], k.shapes = true, append(k.shapes, s)
		}
	}
	slices.SortStableFunc(k.shapes, func(a, b shape) int { return cmp.Compare(a.openBits(), b.openBits()) })
	slices.Sort(k.smallBits)
	k.smallBits = slices.Compact(k.smallBits)
	slices.Reverse(k.smallBits)
}

// noteSmall records the ranges of an override that are narrower than a group.
func (k *Keys) noteSmall(written string) {
	for i, value := range k.Values(written) {
		if p, isRange := ParseRange(value); isRange && p.Addr().Is6() && p.Bits() > k.ipv6Prefix {
			k.small[smallRange{i, p}], k.smallBits = true, append(k.smallBits, p.Bits())
		}
	}
}

// spell returns the one spelling of an override's key, and its shape.
func (k *Keys) spell(written string) (key string, s shape) {
	values := k.Values(written)
	for i, value := range values {
		p, isRange := ParseRange(value)
		if !isRange || k.per[i] == Resource {
			values[i] = k.part(i, value)
			continue
		}
		values[i], s[i] = RangeText(p), uint8(p.Addr().BitLen()-p.Bits())
	}
	if len(values) == 1 {
		return values[0], s
	}
	var joined []byte
	for i, value := range values {
		joined = appendPart(joined, i, value)
	}
	return string(joined), s
}

// Winner returns the override that is used for the key of this one. It is another
// only if the two spell one key.
func (k *Keys) Winner(written string) string {
	key, _ := k.spell(written)
	return k.written[key]
}

// singledOut returns the narrowest override within a group that holds p.
func (o *overrides) singledOut(label int, p netip.Prefix) (netip.Prefix, bool) {
	for _, bits := range o.smallBits {
		if own := netip.PrefixFrom(p.Addr(), bits).Masked(); bits <= p.Bits() && o.small[smallRange{label, own}] {
			return own, true
		}
	}
	return p, false
}

// Override returns the override that governs a budget's key, as the rule writes
// it: the key's own, or else the narrowest range that holds it. The key may be any text.
func (k *Keys) Override(key string) (written string, ok bool) {
	if written, ok = k.written[key]; ok || len(k.shapes) == 0 {
		return written, ok
	}
	var valueBuffer [8]string
	values := k.split(valueBuffer[:0], key)
	if len(values) != len(k.per) {
		return "", false
	}
	var addresses [8]netip.Prefix
	for i, value := range values {
		if p, isRange := ParseRange(value); isRange {
			addresses[i] = p
		}
	}
	var buffer [128]byte
	for _, s := range k.shapes {
		if written, ok = k.written[string(s.cut(buffer[:0], values, &addresses))]; ok {
			return written, true
		}
	}
	return "", false
}

// cut appends the key that an override of this shape would need to hold the
// values, or returns nil if none could.
func (s shape) cut(key []byte, values []string, addresses *[8]netip.Prefix) []byte {
	for i, value := range values {
		if s[i] == 0 {
			key = appendPart(key, i, value)
			continue
		}
		p := addresses[i]
		bits := p.Addr().BitLen() - int(s[i])
		if bits < 0 || bits > p.Bits() {
			return nil
		}
		key = netip.PrefixFrom(p.Addr(), bits).Masked().AppendTo(appendPart(key, i, ""))
	}
	return key
}
