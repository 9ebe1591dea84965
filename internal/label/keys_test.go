package label

import (
	"strings"
	"testing"
)

// A key that a listing shows must name the same budget when it is given back.
func FuzzABudgetsKeyIsCanonical(f *testing.F) {
	for _, seed := range [][2]string{
		{"Alice", "2001:DB8::1"}, {`a\,b`, "2001:db8::7"}, {"\x00overflow", "[::ffff:10.0.0.1]:80"}, {"\xffA", "fe80::1%e"},
		{strings.Repeat("É", 200), "x"}, {"a", strings.Repeat("b", 61) + `\` + strings.Repeat("c", 300)}, {"", "x"},
	} {
		f.Add(seed[0], seed[1])
	}
	one := NewKeys([]string{IP}, true, 0, []string{"2001:db8::7"})
	two := NewKeys([]string{"user", IP}, true, 56, []string{"a,2001:db8::/120"})
	f.Fuzz(func(t *testing.T, a, b string) {
		for keys, made := range map[*Keys][]string{one: {one.One(a), one.One(b)}, two: {two.Join([]string{a, b})}} {
			for _, key := range made {
				if again := keys.Canonical(key); again != key || !fit(key) {
					t.Errorf("%q became %q", key, again)
				}
				keys.Override(key)
			}
		}
	})
}

func TestKeysKeepTheTextThatWasStored(t *testing.T) {
	one, two := NewKeys([]string{IP}, false, 0, nil), NewKeys([]string{"user", IP}, false, 0, nil)
	for got, want := range map[string]string{
		one.One("2001:db8:0:1:2:3:4:5"):           "2001:db8:0:1::/64",
		one.One("192.0.2.1"):                      "192.0.2.1",
		two.Join([]string{`a,b\`, "2001:db8::1"}): `a\,b\\,2001:db8::/64`,
		one.One("\xff"):                           "?#a8100ae6aa1940d0b663bb31cd466142",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOneTreatsAByteAlikeAtEveryPosition(t *testing.T) {
	k := NewKeys([]string{IP}, false, 0, nil)
	for _, text := range []string{"abcdefghijklmnopqrs", "1111122:2", "192.0.2.100080"} {
		for at := range len(text) {
			for b := range 256 {
				value := text[:at] + string([]byte{byte(b)}) + text[at+1:]
				if got, want := k.One(value), k.bound(k.part(0, value)); got != want {
					t.Fatalf("%q has the key %q, want %q", value, got, want)
				}
			}
		}
	}
}
