package flow

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/rules"
)

// longestKey bounds the memory of a key. A longer one is kept as a digest.
const longestKey = 256

func (r *Request) label(name string) string {
	if name == "resource" {
		return r.Resource
	}
	return r.Labels[name]
}

// keyFor reports whether a rule on the request's resource applies, and to which budget.
func (r *Request) keyFor(rule *rules.Rule) (key string, applies bool) {
	if len(rule.Match) > 0 || len(rule.Except) > 0 {
		for name, value := range rule.Match {
			if r.label(name) != value {
				return "", false
			}
		}
		for name, values := range rule.Except {
			if slices.Contains(values, r.label(name)) {
				return "", false
			}
		}
	}
	if len(rule.Per) == 0 {
		return "", true
	}
	key = r.key(rule.Per)
	return tidyKey(rule, key), key != "" || rule.IfMissing != rules.IfMissingSkip
}

// key joins the values of the named labels. It is "" if one is missing.
func (r *Request) key(names []string) string {
	if len(names) == 1 {
		return r.label(names[0])
	}
	var buffer [128]byte
	key := buffer[:0]
	for i, name := range names {
		value := r.label(name)
		if value == "" {
			return ""
		}
		if i > 0 {
			key = append(key, ',')
		}
		for _, b := range []byte(value) {
			if b == ',' || b == '\\' {
				key = append(key, '\\')
			}
			key = append(key, b)
		}
	}
	return string(key)
}

// tidyKey makes a key fit to store, send and show, and keeps it distinct.
func tidyKey(rule *rules.Rule, key string) string {
	if len(key) <= longestKey && utf8.ValidString(key) {
		return key
	}
	if _, named := rule.Overrides[key]; named {
		return key
	}
	digest := sha256.Sum256([]byte(key))
	return strings.ToValidUTF8(key[:min(len(key), 64)], "?") + "#" + hex.EncodeToString(digest[:16])
}
