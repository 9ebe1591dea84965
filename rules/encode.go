package rules

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sluice/sluice/rules/internal/tree"
)

// MarshalJSON writes the native format, with only the fields that are set and
// always the same bytes for the same set.
func (s Set) MarshalJSON() ([]byte, error) { return s.tree().AppendJSON(nil), nil }

// MarshalJSON writes the rule as a rule file holds it.
func (r Rule) MarshalJSON() ([]byte, error) { return marshal(&r) }

// MarshalJSON writes the breaker as a rule file holds it.
func (b Breaker) MarshalJSON() ([]byte, error) { return marshal(&b) }

// MarshalJSON writes the thresholds as a rule file holds them.
func (s System) MarshalJSON() ([]byte, error) { return marshal(&s) }

// MarshalJSON writes the list as a rule file holds it.
func (a Access) MarshalJSON() ([]byte, error) { return marshal(&a) }

func marshal(r record) ([]byte, error) { return new(encodeRecord(r)).AppendJSON(nil), nil }

func (s *Set) tree() *tree.Node {
	root := &tree.Node{Kind: tree.Map}
	add := func(key string, n tree.Node) {
		n.Key = key
		root.Items = append(root.Items, n)
	}
	if s.Namespace != "" {
		add("namespace", textNode(s.Namespace))
	}
	add(sectionRules, encodeRecords(s.Rules))
	if len(s.Breakers) > 0 {
		add(sectionBreakers, encodeRecords(s.Breakers))
	}
	if s.System != nil && *s.System != (System{}) {
		add(sectionSystem, encodeRecord(s.System))
	}
	if len(s.Access) > 0 {
		add(sectionAccess, encodeRecords(s.Access))
	}
	return root
}

// A recordOf is a pointer to the record type T.
type recordOf[T any] interface {
	*T
	record
}

func encodeRecords[T any, P recordOf[T]](records []T) tree.Node {
	list := tree.Node{Kind: tree.List, Items: make([]tree.Node, len(records))}
	for i := range records {
		list.Items[i] = encodeRecord(P(&records[i]))
	}
	return list
}

func encodeRecord(r record) tree.Node {
	items := make([]tree.Node, 0, 8)
	for _, f := range r.fields() {
		if n, set := encodeValue(f.value); set {
			n.Key = f.name
			items = append(items, n)
		}
	}
	return tree.Node{Kind: tree.Map, Items: items}
}

// encodeValue returns a field's value, and whether it is set.
func encodeValue(value any) (n tree.Node, set bool) {
	switch p := value.(type) {
	case required:
		n, _ = encodeValue(p.value)
		return n, true
	case *string:
		return textNode(*p), *p != ""
	case *word:
		return textNode(string(*p)), *p != ""
	case *bool:
		return literalNode(strconv.FormatBool(*p)), *p
	case *int:
		return literalNode(strconv.Itoa(*p)), *p != 0
	case *int64:
		return literalNode(strconv.FormatInt(*p, 10)), *p != 0
	case *float64:
		return literalNode(formatNumber(*p)), *p != 0
	case *time.Duration:
		return textNode(formatDuration(*p)), *p != 0
	case **int64:
		return encodeOptional(*p)
	case **float64:
		return encodeOptional(*p)
	case **time.Duration:
		return encodeOptional(*p)
	case *Limit:
		if p.windowText() == "" {
			return literalNode(p.String()), true
		}
		return textNode(p.String()), true
	case *Fallback:
		return textNode(p.String()), *p != Fallback{}
	case *[]string:
		n.Kind = tree.List
		for _, text := range *p {
			n.Items = append(n.Items, textNode(text))
		}
		return n, len(*p) > 0
	case choices:
		n = p.encode()
		return n, len(n.Items) > 0
	case filter:
		n = p.encode()
		return n, len(n.Items) > 0
	case **Tiers:
		if *p == nil {
			return n, false
		}
		return encodeRecord(*p), true
	case *map[string]Limit:
		return encodeMap(*p)
	}
	panic(fmt.Sprintf("rules: a field of type %T cannot be written", value))
}

func encodeOptional[T any](p *T) (n tree.Node, set bool) {
	if p == nil {
		return n, false
	}
	return encodeValue(required{p})
}

func encodeMap[V any](m map[string]V) (n tree.Node, set bool) {
	n.Kind = tree.Map
	for _, key := range sortedKeys(m) {
		item, _ := encodeValue(new(m[key]))
		item.Key = key
		n.Items = append(n.Items, item)
	}
	return n, len(m) > 0
}

func textNode(text string) tree.Node    { return tree.Node{Kind: tree.String, Text: text} }
func literalNode(text string) tree.Node { return tree.Node{Kind: tree.Literal, Text: text} }
