// Package descriptor says how a descriptor of Envoy's rate limit service reads as
// a resource and labels. The importer of that service's files writes rules in
// these terms, and the Envoy door asks in them.
package descriptor

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	prefix = "descriptor("

	// maxName fits a name within the limits on a rule's name and its resource.
	maxName  = 240
	maxLabel = 128

	placeLabel = "entry"
)

// Empty is the label's value for an entry whose value is empty. Such an entry has
// a budget like any other, where an empty label would count as missing.
const Empty = "∅"

// Resource returns the resource of the descriptors that have exactly these keys
// in this order, such as "descriptor(plan,user)". Other keys give another resource.
func Resource(keys []string) string {
	var name strings.Builder
	name.WriteString(prefix)
	for i, key := range keys {
		if i > 0 {
			name.WriteByte(',')
		}
		if key == "" || strings.ContainsFunc(key, awkward) {
			key = strconv.Quote(key)
		}
		name.WriteString(key)
	}
	name.WriteByte(')')
	if name.Len() <= maxName {
		return name.String()
	}
	sum := sha256.Sum256([]byte(name.String()))
	return fmt.Sprintf("%s#%x)", strings.ToValidUTF8(name.String()[:maxName-34], ""), sum[:16])
}

func awkward(r rune) bool { return r == ',' || r == '"' || r == ' ' || !unicode.IsPrint(r) }

// IsResource reports whether a name has the form that [Resource] returns.
func IsResource(name string) bool { return strings.HasPrefix(name, prefix) }

// Selects reports whether the resource or the pattern of an entry is written for such names.
func Selects(resource, pattern string) bool {
	return IsResource(resource) || strings.HasPrefix(strings.TrimPrefix(pattern, "^"), `descriptor\(`)
}

// Numbered returns the rule's name for the nth limit of one name.
func Numbered(name string, n int) string { return name + "#" + strconv.Itoa(n) }

// LimitName returns the name that a rule's limit had in the tree, or "" if it had none.
func LimitName(rule string) string {
	if IsResource(rule) {
		return ""
	}
	if name, numbered := strings.CutSuffix(strings.TrimRight(rule, "0123456789"), "#"); numbered && name+"#" != rule {
		return name
	}
	return rule
}

// Label returns the label that holds the value of entry i. That is its key, or
// "entry1", "entry2" and so on for a key that is repeated or is no label's name.
func Label(keys []string, i int) string {
	key := keys[i]
	repeated := slices.Contains(keys[:i], key) || slices.Contains(keys[i+1:], key)
	if repeated || reserved(key) || len(key) > maxLabel || strings.ContainsFunc(key, awkward) {
		return placeLabel + strconv.Itoa(i+1)
	}
	return key
}

func reserved(key string) bool {
	number, isPlace := strings.CutPrefix(key, placeLabel)
	return key == "" || key == "resource" || isPlace && number != "" && strings.Trim(number, "0123456789") == ""
}

// A Unit is a window as Envoy names it. Its windows begin at multiples of their
// length since the Unix epoch.
type Unit struct {
	Name   string
	Length time.Duration
}

// Units lists the units, shortest first.
func Units() [7]Unit {
	const day = 24 * time.Hour
	return [...]Unit{
		{"second", time.Second}, {"minute", time.Minute}, {"hour", time.Hour}, {"day", day},
		{"week", 7 * day}, {"month", 30 * day}, {"year", 365 * day},
	}
}

// OwnLimitUnits lists the units in which a descriptor can bring its own limit.
func OwnLimitUnits() []Unit {
	units := Units()
	return slices.DeleteFunc(units[:], func(u Unit) bool { return u.Name == "week" })
}

// OwnLimit returns the name and resource of the rule that counts the descriptors
// which bring their own limit in this unit. Its budgets are per [OwnLimitLabel].
func (u Unit) OwnLimit() string { return prefix + "*)/" + u.Name }

// OwnLimitLabel holds all of a descriptor's keys and values.
const OwnLimitLabel = "descriptor"

// Unlimited is the count a second that stands for no limit. Envoy's counts have
// 32 bits, so no limit of its own comes near it.
const Unlimited = 1e12
