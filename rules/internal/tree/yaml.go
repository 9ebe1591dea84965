package tree

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// ParseYAML reads the YAML documents that are not empty, and expands their aliases
// and merge keys. The error is an *Error.
func ParseYAML(data []byte) ([]*Node, error) {
	// The library builds the whole document before we can count it, and every
	// value but the first comes with one of these marks.
	marks := 0
	for _, mark := range []byte(",:-?[{") {
		marks += bytes.Count(data, []byte{mark})
	}
	if marks > maxNodes {
		return nil, &Error{Message: fmt.Sprintf("more than %d values and separators", maxNodes)}
	}
	documents, err := decodeYAML(data)
	if err != nil {
		return nil, yamlError(data, err)
	}
	var m meter
	roots := make([]*Node, len(documents))
	for i, document := range documents {
		roots[i] = &Node{Line: document.Line, Column: document.Column}
		if err := m.convert(roots[i], document, 0); err != nil {
			return nil, err
		}
	}
	return roots, nil
}

// decodeYAML returns the documents that are not empty.
func decodeYAML(data []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if root := document.Content[0]; root.Kind != yaml.ScalarNode || root.ShortTag() != "!!null" {
			documents = append(documents, root)
		}
	}
	return documents, nil
}

// maxSearched is the largest document in which yamlError looks for the line.
const maxSearched = 256 << 10

func yamlError(data []byte, err error) *Error {
	e := &Error{Message: strings.TrimPrefix(err.Error(), "yaml: ")}
	if at, message, ok := strings.Cut(e.Message, ": "); ok && strings.HasPrefix(at, "line ") {
		e.Line, _ = strconv.Atoi(strings.TrimPrefix(at, "line "))
		e.Message = message
	}
	// The library names the line where the enclosing block began, which can be
	// far above the slip. The slip is where the text first fails in this way.
	if len(data) <= maxSearched {
		ends := []int{0}
		for line := range bytes.Lines(data) {
			ends = append(ends, ends[len(ends)-1]+len(line))
		}
		e.Line = sort.Search(len(ends)-1, func(lines int) bool {
			_, earlier := decodeYAML(data[:ends[lines]])
			return earlier != nil && earlier.Error() == err.Error()
		})
		// A comment at the top reads as text, and fails only some lines further on.
		if top := bytes.TrimSpace(data); bytes.HasPrefix(top, []byte("//")) || bytes.HasPrefix(top, []byte("/*")) {
			e.Line = 1 + bytes.Count(data[:bytes.IndexByte(data, '/')], []byte("\n"))
		}
		line := string(data[ends[max(e.Line-1, 0)]:ends[e.Line]])
		e.Message += cmp.Or(lookalikeHint(string(data[ends[max(e.Line-2, 0)]:ends[e.Line]])), yamlHint(line, e.Message))
	}
	e.Message = fmt.Sprintf("not valid YAML: %.200s", e.Message)
	return e
}

// lookalikeHint names the slips that only break the line after them.
func lookalikeHint(lines string) string {
	switch {
	case strings.Contains(lines, "\u00a0"):
		return "; replace the no-break space on this line or the one above with a plain space"
	case strings.Contains(lines, "："):
		return `; replace the full-width "：" on this line or the one above with ": "`
	case slices.ContainsFunc(strings.Fields(lines), func(s string) bool { return strings.HasPrefix(s, "//") || s == "/*" }):
		return `; a comment begins with "#", not "//" or "/*"`
	}
	return ""
}

func yamlHint(line, message string) string {
	switch start := strings.TrimSpace(line); {
	case strings.HasPrefix(start, "```"):
		return "; remove the Markdown fence"
	case strings.HasPrefix(strings.TrimLeft(line, " -"), "\t"):
		return "; indent with spaces, not tabs"
	case strings.Contains(message, "unknown escape"):
		return `; put text with a "\" in single quotes`
	case strings.Contains(message, "expected key"), strings.Contains(message, "'-' indicator"), strings.Contains(message, "not allowed in this context"):
		return `; check the indentation, and put text with ": " or a leading bracket in quotes`
	case strings.Contains(message, "anchor"), strings.Contains(message, "alphabetic or numeric"):
		return `; put text that begins with "*" or "&" in quotes`
	}
	return ""
}

func (m *meter) convert(n *Node, from *yaml.Node, depth int) error {
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	switch from.ShortTag() {
	case "!!null", "!!map", "!!seq":
	case "!!int", "!!float", "!!bool":
		n.Kind, n.Text = Literal, from.Value
	case "!!str", "!!timestamp", "!!merge":
		n.Kind, n.Text = String, from.Value
	default:
		return n.errorf(`the tag %.80q is not supported; put text that begins with "!" in quotes`, from.Tag)
	}
	if err := m.count(n, depth); err != nil {
		return err
	}
	switch from.Kind {
	case yaml.MappingNode:
		return m.convertMap(n, from, depth)
	case yaml.SequenceNode:
		n.Kind, n.Items = List, make([]Node, len(from.Content))
		for i, item := range from.Content {
			n.Items[i] = Node{Line: item.Line, Column: item.Column}
			if err := m.convert(&n.Items[i], item, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *meter) convertMap(n *Node, from *yaml.Node, depth int) error {
	n.Kind, n.Items = Map, make([]Node, 0, len(from.Content)/2)
	var merged []Node
	for i := 0; i < len(from.Content); i += 2 {
		key := from.Content[i]
		item := Node{Key: key.Value, Line: key.Line, Column: key.Column}
		if key.Kind != yaml.ScalarNode {
			return item.errorf(`a key must be plain text; put text that begins with "{", "[" or "*" in quotes`)
		}
		if err := m.convert(&item, from.Content[i+1], depth+1); err != nil {
			return err
		}
		switch {
		case key.ShortTag() != "!!merge":
			n.Items = append(n.Items, item)
		case item.Kind == List:
			merged = append(merged, item.Items...)
		default:
			merged = append(merged, item)
		}
	}
	if err := uniqueKeys(n.Items); err != nil || len(merged) == 0 {
		return err
	}
	return n.merge(merged)
}

// merge adds the keys that n lacks, each from the first map that has it.
func (n *Node) merge(sources []Node) error {
	have := make(map[string]bool, len(n.Items))
	for _, item := range n.Items {
		have[item.Key] = true
	}
	for _, source := range sources {
		if source.Kind != Map {
			return source.errorf(`"<<" takes fields to merge, or a list of them`)
		}
		for _, item := range source.Items {
			if !have[item.Key] {
				have[item.Key] = true
				n.Items = append(n.Items, item)
			}
		}
	}
	return nil
}
