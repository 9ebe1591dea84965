// Package tree is the common form of YAML and JSON documents: values that keep
// their position, and scalars that keep their text. Only the field that a
// scalar is meant for knows whether 007 is a number or a name, or whether an ID
// needs all 64 bits.
package tree

import "fmt"

// Bounds on a document, with its aliases expanded.
const (
	maxDepth = 40 // each level of Envoy's descriptors takes two
	maxNodes = 1_000_000
	maxBytes = 16 << 20 // of keys and scalars
)

// A Kind is the shape of a value.
type Kind uint8

// The kinds of value.
const (
	Null    Kind = iota
	String       // text that is quoted where it could be read as anything else
	Literal      // a number or a boolean
	List
	Map
)

// A Node is one value.
type Node struct {
	Kind Kind
	// Key is the name under which the value stands in a Map.
	Key  string
	Text string
	// Items are the values of a List or Map, in order. Keys are unique.
	Items []Node
	// Line and Column count from 1. In a Map they are those of the key.
	Line, Column int
}

// Scalar reports whether n is text, a number or a boolean.
func (n *Node) Scalar() bool { return n.Kind == String || n.Kind == Literal }

// Get returns the value under key, or nil if n is not a Map that has one.
func (n *Node) Get(key string) *Node {
	if n.Kind != Map {
		return nil
	}
	for i := range n.Items {
		if n.Items[i].Key == key {
			return &n.Items[i]
		}
	}
	return nil
}

// An Error says why a document cannot be read. Unknown positions are 0.
type Error struct {
	Line, Column int
	Message      string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func (n *Node) errorf(format string, args ...any) *Error {
	return &Error{n.Line, n.Column, fmt.Sprintf(format, args...)}
}

// A meter holds a document to its bounds.
type meter struct{ nodes, bytes int }

func (m *meter) count(n *Node, depth int) error {
	m.nodes++
	m.bytes += len(n.Key) + len(n.Text)
	switch {
	case depth > maxDepth:
		return n.errorf("nested more than %d levels deep", maxDepth)
	case m.nodes > maxNodes:
		return n.errorf("more than %d values, counting what aliases repeat", maxNodes)
	case m.bytes > maxBytes:
		return n.errorf("more than %d MiB of text, counting what aliases repeat", maxBytes>>20)
	}
	return nil
}

// uniqueKeys refuses a Map in which one value would hide another.
func uniqueKeys(items []Node) error {
	lines := make(map[string]int, len(items))
	for i := range items {
		item := &items[i]
		if line, seen := lines[item.Key]; seen {
			return item.errorf("%.80q is given twice, first on line %d", item.Key, line)
		}
		lines[item.Key] = item.Line
	}
	return nil
}
