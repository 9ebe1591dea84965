package rules

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/rules/internal/tree"
)

// choices are the Go fields behind a list in which a file mixes values and
// patterns: [a, {pattern: b.*}].
type choices struct{ values, patterns *[]string }

const patternKey = "pattern"

// decode also takes a single value or pattern for a list of one.
func (c choices) decode(n *tree.Node) error {
	if n.Kind != tree.List {
		return c.decodeOne(n, "a value, {pattern: ...} or a list of those")
	}
	for i := range n.Items {
		if err := c.decodeOne(&n.Items[i], "a single value or {pattern: ...}"); err != nil {
			return &itemError{&n.Items[i], err}
		}
	}
	return nil
}

func (c choices) decodeOne(n *tree.Node, want string) error {
	switch pattern := n.Get(patternKey); {
	case n.Scalar():
		*c.values = append(*c.values, n.Text)
	case pattern == nil || len(n.Items) > 1:
		return mismatch(n, want)
	case !pattern.Scalar():
		return mismatch(pattern, `one expression after "pattern:", in quotes if it has brackets`)
	default:
		*c.patterns = append(*c.patterns, pattern.Text)
	}
	return nil
}

func (c choices) encode() tree.Node {
	list := tree.Node{Kind: tree.List}
	for _, value := range *c.values {
		list.Items = append(list.Items, textNode(value))
	}
	for _, pattern := range *c.patterns {
		text := textNode(pattern)
		text.Key = patternKey
		list.Items = append(list.Items, tree.Node{Kind: tree.Map, Items: []tree.Node{text}})
	}
	return list
}

// A filter is the Go fields behind "match" or "except", which give choices for
// each of several labels.
type filter struct {
	// single holds the labels that have one value and no pattern. It is nil for
	// "except", which keeps those in values too.
	single           *map[string]string
	values, patterns *map[string][]string
}

func (r *Rule) match() filter  { return filter{&r.Match, &r.MatchAny, &r.MatchPatterns} }
func (r *Rule) except() filter { return filter{nil, &r.Except, &r.ExceptPatterns} }

// labels returns the labels that the filter names, in order.
func (f filter) labels() []string {
	labels := append(sortedKeys(*f.values), sortedKeys(*f.patterns)...)
	if f.single != nil && len(*f.single) > 0 {
		labels = slices.AppendSeq(labels, maps.Keys(*f.single))
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}

// of returns copies of the choices of one label.
func (f filter) of(label string) (values, patterns []string) {
	if f.single != nil {
		if value, ok := (*f.single)[label]; ok {
			values = append(values, value)
		}
	}
	return append(values, (*f.values)[label]...), cloneList((*f.patterns)[label])
}

// put adds the choices of a label that the filter does not name yet.
func (f filter) put(label string, values, patterns []string) {
	switch {
	case f.single != nil && len(values) == 1 && len(patterns) == 0:
		putInMap(f.single, label, values[0])
	case len(values) > 0 || len(patterns) == 0: // an empty list is kept, for resolve to refuse
		putInMap(f.values, label, values)
	}
	if len(patterns) > 0 {
		putInMap(f.patterns, label, patterns)
	}
}

func (f filter) decode(n *tree.Node) error {
	if n.Kind != tree.Map {
		return mismatch(n, "pairs such as {name: value}")
	}
	for i := range n.Items {
		var values, patterns []string
		if err := (choices{&values, &patterns}).decode(&n.Items[i]); err != nil {
			return &itemError{&n.Items[i], err}
		}
		f.put(n.Items[i].Key, values, patterns)
	}
	return nil
}

func (f filter) encode() tree.Node {
	out := tree.Node{Kind: tree.Map}
	for _, label := range f.labels() {
		values, patterns := f.of(label)
		n := choices{&values, &patterns}.encode()
		if f.single != nil && len(n.Items) == 1 {
			n = n.Items[0]
		}
		n.Key = label
		out.Items = append(out.Items, n)
	}
	return out
}

// resolve checks the filter, and replaces its maps with copies in which each
// label stands where put places it.
func (f filter) resolve(c *checker, field string) {
	labels := f.labels()
	if !c.atMost(field, len(labels), maxMatchLabels, "labels") {
		return
	}
	written := filter{clonePointer(f.single), new(*f.values), new(*f.patterns)}
	*f.values, *f.patterns = nil, nil
	if f.single != nil {
		*f.single = nil
	}
	for _, label := range labels {
		values, patterns := written.of(label)
		c.word(field, label, maxLabelBytes)
		c.choices(field, values, patterns, maxListItems)
		if len(values)+len(patterns) == 0 {
			c.fail(field, "%s has no values", quote(label))
		}
		f.put(label, values, patterns)
	}
}

func putInMap[V any](m *map[string]V, key string, value V) {
	if *m == nil {
		*m = map[string]V{}
	}
	(*m)[key] = value
}

func cloneList(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	return slices.Clone(list)
}
