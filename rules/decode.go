package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// decodeRecord fills r from the fields written at a place.
func decodeRecord(at place, r record) *Error {
	if at.node.Kind != tree.Map {
		return at.error("", mismatch(at.node, `fields written as "name: value"`).Error())
	}
	fields := r.fields()
	for i := range at.node.Items {
		item := &at.node.Items[i]
		found := slices.IndexFunc(fields, func(f field) bool { return f.name == item.Key })
		if found < 0 {
			return at.within("", item).error("", unknownField(item.Key, fields))
		}
		if err := decodeValue(item, fields[found].value); err != nil {
			if inner, ok := errors.AsType[*Error](err); ok { // of a record within this one
				inner.File, inner.Field = at.file, strings.Trim(at.within(item.Key, item).path+"."+inner.Field, ".")
				return inner
			}
			if inner, ok := errors.AsType[*itemError](err); ok {
				return at.within(item.Key, inner.node).error("", inner.Error())
			}
			return at.error(item.Key, err.Error())
		}
		if zeroMeansDefault(item.Key, r) {
			if _, set := encodeValue(fields[found].value); !set {
				return at.error(item.Key, "must be above 0; leave it out for the default")
			}
		}
	}
	for _, f := range fields {
		if _, must := f.value.(required); must && at.node.Get(f.name) == nil {
			return at.error(f.name, "is missing")
		}
	}
	return nil
}

// zeroMeansDefault reports the fields where a written 0 would silently turn
// into another number.
func zeroMeansDefault(name string, r record) bool {
	switch name {
	case "max_keys", "buckets", "warm_up", "cold_factor", "flow_id", "ipv6_prefix",
		"slow_call", "window", "min_requests", "open_for", "probes", "probe_timeout":
		return true
	case "burst":
		rule, ok := r.(*Rule)
		return ok && rule.Mode == ModeTokenBucket
	}
	return false
}

func unknownField(key string, fields []field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	if slices.Contains(names, "limit") && slices.Contains([]string{"count", "qps", "rps", "rate", "threshold", "window"}, key) {
		return fmt.Sprintf(`unknown field %q; did you mean "limit", as in limit: 100/s?`, key)
	}
	return unknown("field", key, names)
}

// An itemError is a fault of one value inside a field's list or map.
type itemError struct {
	node *tree.Node
	err  error
}

func (e *itemError) Error() string {
	if e.node.Key == "" {
		return e.err.Error()
	}
	return quote(e.node.Key) + ": " + e.err.Error()
}

func decodeValue(n *tree.Node, value any) error {
	switch p := value.(type) {
	case required:
		return decodeValue(n, p.value)
	case **int64:
		return decodeOptional(n, p)
	case **float64:
		return decodeOptional(n, p)
	case **time.Duration:
		return decodeOptional(n, p)
	case *[]string:
		return decodeList(n, p)
	case choices:
		return p.decode(n)
	case filter:
		return p.decode(n)
	case **Tiers:
		*p = new(Tiers)
		if err := decodeRecord(place{node: n}, *p); err != nil {
			return err
		}
		return nil
	case *map[string]Limit:
		return decodeMap(n, p)
	}
	if !n.Scalar() {
		return mismatch(n, "a single value")
	}
	return decodeScalar(n.Text, value)
}

func decodeScalar(text string, value any) (err error) {
	switch p := value.(type) {
	case *string:
		*p = text
	case *word:
		*p = word(strings.ToLower(text))
	case *bool:
		*p, err = words.ParseBool(text)
	case *int:
		var whole int64
		if whole, err = words.ParseWhole(text); int64(int(whole)) != whole {
			return fmt.Errorf("%s is too large", quote(text))
		}
		*p = int(whole)
	case *int64:
		*p, err = words.ParseWhole(text)
	case *float64:
		*p, err = words.ParseNumber(text)
	case *time.Duration:
		*p, err = ParseDuration(text)
	case *Limit:
		*p, err = ParseLimit(text)
	case *Fallback:
		*p, err = parseFallback(text)
	default:
		panic(fmt.Sprintf("rules: a field of type %T cannot be read", value))
	}
	return err
}

func decodeOptional[T any](n *tree.Node, p **T) error {
	*p = new(T)
	return decodeValue(n, *p)
}

// decodeList also takes a single value for a list of one.
func decodeList(n *tree.Node, list *[]string) error {
	if n.Scalar() {
		*list = []string{n.Text}
		return nil
	}
	if n.Kind != tree.List {
		return mismatch(n, "a value or a list of values")
	}
	for i := range n.Items {
		item := &n.Items[i]
		if !item.Scalar() {
			return &itemError{item, mismatch(item, "a single value")}
		}
		*list = append(*list, item.Text)
	}
	return nil
}

func decodeMap[V any](n *tree.Node, m *map[string]V) error {
	if n.Kind != tree.Map {
		return mismatch(n, "pairs such as {name: value}")
	}
	if len(n.Items) > 0 {
		*m = make(map[string]V, len(n.Items))
	}
	for i := range n.Items {
		var value V
		if err := decodeValue(&n.Items[i], &value); err != nil {
			return &itemError{&n.Items[i], err}
		}
		(*m)[n.Items[i].Key] = value
	}
	return nil
}

func parseFallback(text string) (Fallback, error) {
	kinds := []FallbackKind{FallbackShare, FallbackAllow, FallbackBlock}
	kind := FallbackKind(strings.ToLower(text))
	if slices.Contains(kinds, kind) {
		return Fallback{Kind: kind}, nil
	}
	if strings.ContainsAny(text, "0123456789") {
		limit, err := ParseLimit(text)
		return Fallback{FallbackLimit, limit}, err
	}
	if nearest(kind, kinds) != "" {
		return Fallback{}, errors.New(unknown("value", kind, kinds))
	}
	return Fallback{}, fmt.Errorf("unknown value %s; use %s or a limit such as 50/s", quote(text), join(kinds))
}
