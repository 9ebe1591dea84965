package rules

import (
	"fmt"

	"github.com/sluice/sluice/rules/internal/tree"
)

// A builder gathers one set from one or more files.
type builder struct {
	set  Set
	at   places
	errs errorList
	// imported is set once the set has entries of a foreign format.
	imported bool
}

func newBuilder() *builder { return &builder{at: places{}} }

// addEntry appends an entry to a section of the set and notes where it came from.
func addEntry[T any](b *builder, section string, entries *[]T, value T, at place) {
	b.at[entry{section, len(*entries)}] = at
	*entries = append(*entries, value)
}

// readNative adds a file in Sluice's own format.
func (b *builder) readNative(file place) {
	if file.node.Kind != tree.Map {
		b.errs.add(file.error("", `not a rule file: it needs "rules:" followed by a list of rules`))
		return
	}
	hasSection := false
	for i := range file.node.Items {
		n := &file.node.Items[i]
		at := file.within(n.Key, n)
		switch n.Key {
		case "namespace":
			b.readNamespace(file, n.Key)
			continue
		case schemaKey:
			continue
		case sectionRules:
			readEntries(b, at, &b.set.Rules)
		case sectionBreakers:
			readEntries(b, at, &b.set.Breakers)
		case sectionAccess:
			readEntries(b, at, &b.set.Access)
		case sectionSystem:
			b.readSystem(at)
		default:
			at.path = ""
			b.errs.add(at.error("", unknownSection(n.Key)))
			return
		}
		hasSection = hasSection || n.Kind != tree.Null
	}
	// A file that was cut short must not pass for one that removes every rule.
	if !hasSection {
		b.errs.add(file.error("", noRules))
	}
}

const noRules = `the file has no rules; if that is meant, write "rules: []"`

func unknownSection(key string) string {
	if key == "count" || key == "grade" || key == "limitApp" {
		return fmt.Sprintf(`%q is a field of Sentinel's rules, which stand in an array: [{...}]`, key)
	}
	if key == "resource" || key == "pattern" || key == "limit" || key == "name" {
		return fmt.Sprintf(`%q is a field of a rule; rules stand in a list under "rules:", and Sentinel's in an array`, key)
	}
	return unknown("field", key, []string{"namespace", sectionRules, sectionBreakers, sectionSystem, sectionAccess})
}

func (b *builder) readNamespace(file place, key string) {
	var name string
	switch err := decodeValue(file.node.Get(key), &name); {
	case err != nil:
		b.errs.add(file.error(key, err.Error()))
	case b.set.Namespace == "":
		b.set.Namespace, b.at[entry{}] = name, file
	case name != b.set.Namespace && name != "":
		b.errs.add(file.error(key, fmt.Sprintf("is %s here and %s in %s; a set has one namespace",
			quote(name), quote(b.set.Namespace), b.at[entry{}].file)))
	}
}

func readEntries[T any, P recordOf[T]](b *builder, list place, entries *[]T) {
	switch n := list.node; {
	case n.Kind == tree.Null:
		return
	case n.Kind != tree.List:
		b.errs.add(list.error("", mismatch(n, `a list, each entry beginning with "- "`).Error()))
		return
	case len(n.Items) > maxEntries:
		b.errs.add(list.error("", tooManyEntries(len(n.Items))))
		return
	}
	for i := 0; i < len(list.node.Items) && !b.errs.full(); i++ {
		at := list.item(i)
		var value T
		if err := decodeRecord(at, P(&value)); err != nil {
			b.errs.add(err)
			continue
		}
		addEntry(b, list.path, entries, value, at)
	}
}

func (b *builder) readSystem(at place) {
	if at.node.Kind == tree.Null {
		return
	}
	var system System
	if err := decodeRecord(at, &system); err != nil || system == (System{}) {
		b.errs.add(err)
		return
	}
	b.setSystem(system, at)
}

func (b *builder) setSystem(system System, at place) {
	if b.set.System != nil {
		b.errs.add(at.error("", "is also given in "+b.at[entry{section: sectionSystem}].file+"; a set has one"))
		return
	}
	b.set.System, b.at[entry{section: sectionSystem}] = &system, at
}
