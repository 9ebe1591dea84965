// Package envoy translates the configuration of envoyproxy/ratelimit into native
// rules. That service walks a tree, and a descriptor meets one limit at most.
// Here every rule that matches applies, so each rule excepts the values that a
// more specific node would have taken.
package envoy

import (
	"math"
	"strings"

	"github.com/sluice/sluice/internal/descriptor"
	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// DomainKey is the field that names a file's domain, which is its namespace.
const DomainKey = "domain"

// Recognise reports a file of that service.
func Recognise(root *tree.Node) bool {
	return root.Get(DomainKey) != nil && root.Get("rules") == nil || root.Get("descriptors") != nil
}

// A node is one descriptor of the tree.
type node struct {
	at         foreign.Place
	key, value string
	shared     bool // all values that the wildcard matches are one
	limit      *limit
	children   []*node
}

func (n *node) open() bool     { return n.value == "" }
func (n *node) wildcard() bool { return strings.Contains(n.value, "*") }
func (n *node) exact() bool    { return !n.open() && !n.wildcard() }

// String returns the node as in "plan=free" or "user".
func (n *node) String() string {
	if n.open() {
		return n.key
	}
	return n.key + "=" + n.value
}

type limit struct {
	foreign.Limit
	unlimited, shadow, quota bool
	name                     string
	replaces                 []string
}

// Translate returns the rules of one domain, whose tree may span several files.
func Translate(files []foreign.Place) ([]foreign.Entry, []*foreign.Fault) {
	var roots []*node
	var faults []*foreign.Fault
	seen := siblings{}
	for _, file := range files {
		root := foreign.Open(file)
		root.Only(nil, DomainKey, "descriptors")
		if root.Text(DomainKey) == "" {
			root.Fail(DomainKey, "%s is missing", DomainKey)
		}
		// A file that was cut short must not pass for one that removes every limit.
		if root.Get("descriptors") == nil {
			root.Fail("", `the file has no descriptors; if that is meant, write "descriptors: []"`)
		}
		roots = append(roots, readChildren(root, seen)...)
		if !root.OK() {
			faults = append(faults, root.Err())
		}
	}
	if len(faults) > 0 {
		return nil, faults
	}
	return translate(roots, files[0])
}

// siblings holds the place of each key and value on one level.
type siblings map[[2]string]foreign.Place

func readChildren(parent *foreign.Object, seen siblings) []*node {
	var nodes []*node
	for _, o := range parent.List("descriptors") {
		n := readNode(o)
		id := [2]string{n.key, n.value}
		if first, taken := seen[id]; taken {
			o.Fail("", "%s is also %s; join the two", words.Quote(n.String()), first)
		}
		seen[id] = o.Place
		nodes = append(nodes, n)
	}
	return nodes
}

func readNode(o *foreign.Object) *node {
	o.Only(nil, "key", "value", "rate_limit", "descriptors", "shadow_mode", "quota_mode", "share_threshold",
		"detailed_metric", "value_to_metric", "metadata")
	n := &node{at: o.Place, key: o.Text("key"), value: o.Text("value"), shared: foreign.ValueOr(o, "share_threshold", false)}
	n.at.About = "descriptor " + words.Quote(n.String())
	switch {
	case n.key == "":
		o.Fail("key", "key is missing")
	case strings.Contains(n.key, "*"):
		o.Fail("key", `only a value can have the wildcard "*"`)
	case n.shared && !n.wildcard():
		o.Fail("share_threshold", `needs a value with the wildcard "*"`)
	}
	if o.Get("rate_limit") != nil {
		n.limit = readLimit(o.Inner("rate_limit"))
		n.limit.shadow = foreign.ValueOr(o, "shadow_mode", false)
		n.limit.quota = foreign.ValueOr(o, "quota_mode", false)
	}
	n.children = readChildren(o, siblings{})
	return n
}

func readLimit(o *foreign.Object) *limit {
	// That service accepts shadow_mode here, and enforces the limit all the same.
	if foreign.ValueOr(o, "shadow_mode", false) {
		o.Fail("shadow_mode", "has no effect inside rate_limit; move it up beside key, or delete it")
	}
	withoutEffect := func(key string) bool {
		return key == "shadow_mode" || key == "detailed_metric" || key == "value_to_metric"
	}
	o.Only(withoutEffect, "unit", "requests_per_unit", "unlimited", "name", "replaces")
	l := &limit{name: o.Text("name"), unlimited: foreign.ValueOr(o, "unlimited", false)}
	for _, item := range o.List("replaces") {
		item.Only(nil, "name")
		name := item.Text("name")
		if name == "" || name == l.name {
			item.Fail("name", "must name another limit")
		}
		l.replaces = append(l.replaces, name)
	}

	unit := strings.ToLower(o.Text("unit"))
	var known []string
	for _, u := range descriptor.Units() {
		if known = append(known, u.Name); u.Name == unit {
			l.Window = u.Length
		}
	}
	switch {
	case l.unlimited && l.Window != 0:
		o.Fail("unit", "give unit or unlimited, not both")
	case !l.unlimited && l.Window == 0:
		o.Need("unit")
		o.Fail("unit", "%s", words.Unknown("unit", unit, known))
	}
	l.Count = float64(o.Whole("requests_per_unit", 0, 0, math.MaxUint32))
	return l
}
