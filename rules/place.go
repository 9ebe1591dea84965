package rules

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/rules/internal/tree"
)

// A place is where an entry was written.
type place struct {
	file string
	path string // as the file has it, which in a set of several files is not the entry's own
	node *tree.Node
	// about names an entry that came from a foreign file, where it has no name.
	about string
}

func (p place) imported() bool { return p.about != "" }

// within returns the place of n, which stands under key.
func (p place) within(key string, n *tree.Node) place {
	p.path, p.node = strings.Trim(p.path+"."+key, "."), n
	return p
}

// item returns the place of one item of a list.
func (p place) item(i int) place {
	p.path, p.node = p.path+"["+strconv.Itoa(i)+"]", &p.node.Items[i]
	return p
}

// error places a message at a field of the entry, or at the entry if the field
// is not written. A field may name a key, as in "overrides.alice".
func (p place) error(field, message string) *Error {
	e := &Error{File: p.file, Field: strings.Trim(p.path+"."+field, "."), Message: message}
	if p.about != "" {
		e.Message = p.about + ": " + message
	}
	if at := p.node; at != nil {
		name, key, _ := strings.Cut(field, ".")
		if value := at.Get(name); value != nil {
			at = value
			if value = at.Get(key); value != nil {
				at = value
			}
		}
		e.Line, e.Column = at.Line, at.Column
	}
	return e
}

// places holds the place of each entry of a set. It is nil for a Go literal.
type places map[entry]place

func (ps places) error(e entry, field, message string) *Error {
	p, ok := ps[e]
	if !ok {
		p.path = e.path()
	}
	return p.error(field, message)
}

// describe refers to an entry in a message about another.
func (ps places) describe(e entry) string {
	at := ps.error(e, "", "")
	if at.Line == 0 {
		return at.Field
	}
	return at.Field + " at " + at.position()
}
