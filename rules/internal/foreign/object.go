package foreign

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// A Place is where something stands in a foreign file.
type Place struct {
	File string
	Path string // such as "[2].clusterConfig"
	Node *tree.Node
	// About names the entry in messages, since foreign entries have no names.
	About string
}

// Within returns the place of n, which stands under key.
func (p Place) Within(key string, n *tree.Node) Place {
	p.Path, p.Node = strings.Trim(p.Path+"."+key, "."), n
	return p
}

// Item returns the place of one item of a list.
func (p Place) Item(i int) Place {
	p.Path, p.Node = p.Path+"["+strconv.Itoa(i)+"]", &p.Node.Items[i]
	return p
}

// String refers to the place in a message about another.
func (p Place) String() string {
	if p.File == "" {
		return fmt.Sprintf("%s at line %d", p.Path, p.Node.Line)
	}
	return fmt.Sprintf("%s at %s:%d", p.Path, p.File, p.Node.Line)
}

// Fault places a message at a field, or at p itself if the field is "".
func (p Place) Fault(field, format string, args ...any) *Fault {
	return &Fault{p, field, fmt.Sprintf(format, args...)}
}

// A Fault is one reason why a file cannot be translated.
type Fault struct {
	At             Place
	Field, Message string
}

// An Object reads the fields at a place. It keeps the first fault and then
// returns defaults, so that a translation reads straight through.
type Object struct {
	Place
	fault **Fault // shared with the objects inside
}

// Open starts to read the fields at a place.
func Open(at Place) *Object { return open(at, new(*Fault)) }

func open(at Place, fault **Fault) *Object {
	o := &Object{at, fault}
	if at.Node.Kind != tree.Map {
		o.Fail("", "%v", words.Mismatch(at.Node, "an object"))
	}
	return o
}

// Err returns the first fault of the object and of those inside it, or nil.
func (o *Object) Err() *Fault { return *o.fault }

// OK reports whether there was no fault so far.
func (o *Object) OK() bool { return *o.fault == nil }

// Fail notes a fault of a field, unless there was one before.
func (o *Object) Fail(key, format string, args ...any) {
	if o.OK() {
		*o.fault = o.Fault(key, format, args...)
	}
}

// Get treats null as absent, as the products that read these files do.
func (o *Object) Get(key string) *tree.Node {
	if n := o.Node.Get(key); n != nil && n.Kind != tree.Null {
		return n
	}
	return nil
}

// Need fails unless the field is given.
func (o *Object) Need(key string) {
	if o.Get(key) == nil {
		o.Fail(key, "%s is missing", key)
	}
}

// Only fails on a field that is neither among keys nor ignored. ignored may be nil.
func (o *Object) Only(ignored func(key string) bool, keys ...string) {
	for i := 0; i < len(o.Node.Items) && o.OK(); i++ {
		n := &o.Node.Items[i]
		if n.Kind != tree.Null && !slices.Contains(keys, n.Key) && (ignored == nil || !ignored(n.Key)) {
			*o.fault = o.Within("", n).Fault("", "%s", words.Unknown("field", n.Key, keys))
		}
	}
}

// ValueOr reads a field that holds a single value.
func ValueOr[T string | bool | int | int64 | float64](o *Object, key string, absent T) T {
	n := o.Get(key)
	if n == nil {
		return absent
	}
	var value T
	var err error
	switch p := any(&value).(type) {
	case *string:
		*p = n.Text
	case *bool:
		*p, err = words.ParseBool(n.Text)
	case *int:
		var whole int64
		whole, err = words.ParseWhole(n.Text)
		*p = int(whole)
	case *int64:
		*p, err = words.ParseWhole(n.Text)
	case *float64:
		*p, err = words.ParseNumber(n.Text)
	}
	if !n.Scalar() {
		err = words.Mismatch(n, "a single value")
	}
	if err != nil {
		o.Fail(key, "%v", err)
		return absent
	}
	return value
}

// Text reads a field as text, which is "" if it is absent.
func (o *Object) Text(key string) string { return ValueOr(o, key, "") }

// Whole reads a whole number from least to most.
func (o *Object) Whole(key string, absent, least, most int64) int64 {
	n := ValueOr(o, key, absent)
	if n < least || n > most {
		o.Fail(key, "must be from %d to %d, not %d", least, most, n)
		return least
	}
	return n
}

// Inner returns the object under a key that is given.
func (o *Object) Inner(key string) *Object { return open(o.Within(key, o.Get(key)), o.fault) }

// List returns the objects of an array, and none if the key is absent.
func (o *Object) List(key string) []*Object {
	n := o.Get(key)
	switch {
	case n == nil, n.Kind == tree.Map && len(n.Items) == 0:
		return nil
	case n.Kind != tree.List:
		o.Fail(key, "%v", words.Mismatch(n, "an array"))
		return nil
	case len(n.Items) > MaxItems:
		o.Fail(key, "has %d items; the most is %d", len(n.Items), MaxItems)
		return nil
	}
	list, objects := o.Within(key, n), make([]*Object, len(n.Items))
	for i := range objects {
		objects[i] = open(list.Item(i), o.fault)
	}
	return objects
}
