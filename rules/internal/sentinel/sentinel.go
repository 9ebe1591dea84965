// Package sentinel translates the rule files of Sentinel for Java and of
// sentinel-golang into native entries.
package sentinel

import (
	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// Options says how to translate.
type Options struct {
	// Fleet gives each rule one budget for the fleet, where Sentinel keeps one in
	// each process.
	Fleet bool
	// Valid reports whether entries make a valid set. The work of relating rules to
	// one another is bounded only in such a set.
	Valid func([]foreign.Entry) bool
}

// Recognise reports an array, or an answer of the dashboard's HTTP API.
func Recognise(root *tree.Node) bool {
	return root.Kind == tree.List || root.Get("rules") == nil &&
		(root.Get("success") != nil || root.Get("data") != nil && root.Get("code") != nil)
}

// An importer holds the rules of all files, whose meanings depend on one another.
type importer struct {
	Options
	entries []foreign.Entry
	faults  []*foreign.Fault

	seen    map[string]bool             // the entries, as JSON
	guarded map[selection]foreign.Place // resources that have an authority rule
	groups  map[string]apiGroup
	system  *foreign.System
	callers callers
}

// A selection is a resource or a pattern.
type selection struct{ resource, pattern string }

// Translate returns the entries that files make together, or their faults.
func Translate(files []foreign.Place, options Options) ([]foreign.Entry, []*foreign.Fault) {
	im := &importer{Options: options, seen: map[string]bool{}, guarded: map[selection]foreign.Place{}, groups: map[string]apiGroup{}}
	var ruleFiles [][]foreign.Place
	for _, file := range files {
		switch records, fault := recordsOf(file); {
		case fault != nil:
			im.faults = append(im.faults, fault)
		case len(records) == 0:
		case records[0].Node.Get("apiName") != nil: // read first, since rules name them
			im.read(records)
		default:
			ruleFiles = append(ruleFiles, records)
		}
	}
	for _, records := range ruleFiles {
		im.read(records)
	}
	if len(im.faults) == 0 && len(im.callers.others) > 0 && im.Valid(im.entries) {
		im.faults = im.callers.exceptNamed()
	}
	return im.entries, im.faults
}

// read adds the records of one file.
func (im *importer) read(records []foreign.Place) {
	all := kinds()
	kind, fault := detectKind(all, records, len(im.groups) > 0)
	if fault != nil {
		im.faults = append(im.faults, fault)
		return
	}
	for _, at := range records {
		at.About = kind.name + " rule"
		if resource := at.Node.Get("resource"); resource != nil && resource.Kind != tree.Null {
			at.About += " for " + words.Quote(resource.Text)
		}
		r := &record{foreign.Open(at)}
		if r.admitKeys(kind, all); r.OK() {
			kind.convert(im, r)
		}
		if !r.OK() {
			im.faults = append(im.faults, r.Err())
		}
	}
}

func (im *importer) add(r *record, value any) {
	im.entries = append(im.entries, foreign.Entry{Value: value, From: r.Place})
}

// repeats reports whether an identical entry was imported before. Sentinel
// collapses those into one.
func (im *importer) repeats(value any) bool {
	key := string(foreign.JSON(value))
	seen := im.seen[key]
	im.seen[key] = true
	return seen
}

func (im *importer) importRule(r *record, rule foreign.Rule, caller string) {
	selected := selection{rule.Resource, rule.Pattern}
	if group, ok := im.groups[rule.Resource]; ok {
		group.selectPaths(&rule)
	}
	if im.Fleet && rule.Related == "" {
		rule.Scope = ""
	}
	if r.OK() && !im.repeats(&rule) {
		im.callers.note(caller, selected, &rule, r.Place)
		im.add(r, &rule)
	}
}

// recordsOf returns the rules of a file, out of the dashboard's answer and its
// records where it wraps them.
func recordsOf(file foreign.Place) ([]foreign.Place, *foreign.Fault) {
	list, fault := unwrapAnswer(file)
	if fault != nil {
		return nil, fault
	}
	if n := len(list.Node.Items); n > foreign.MaxEntries {
		return nil, list.Fault("", "the set has %d rules, breakers and access lists; the most is %d", n, foreign.MaxEntries)
	}
	spellings := knownSpellings()
	records := make([]foreign.Place, len(list.Node.Items))
	for i := range records {
		at := list.Item(i)
		if nested := at.Node.Get("rule"); nested != nil {
			for _, outer := range at.Node.Items {
				// Some dashboards repeat fields of the rule beside it.
				if outer.Key == "rule" || outer.Kind == tree.Null || bookkeeping(outer.Key) {
					continue
				}
				if inner := nested.Get(outer.Key); inner == nil || inner.Text != outer.Text {
					return nil, at.Within("", &outer).Fault("", `%s stands beside "rule" and does not agree with it`, words.Quote(outer.Key))
				}
			}
			at = at.Within("rule", nested)
		}
		if at.Node.Kind != tree.Map {
			return nil, at.Fault("", `not a rule: a file is either "rules:" followed by a list, or an array of Sentinel's rule objects`)
		}
		spellings.apply(at.Node)
		records[i] = at
	}
	return records, nil
}

func unwrapAnswer(file foreign.Place) (foreign.Place, *foreign.Fault) {
	if file.Node.Kind == tree.List {
		return file, nil
	}
	if success := file.Node.Get("success"); success != nil && success.Text != "true" {
		return file, file.Fault("success", "this is the dashboard's report of a failure, not a list of rules")
	}
	data := file.Node.Get("data")
	if data == nil || data.Kind != tree.List {
		return file, file.Fault("data", "must be the array of Sentinel's rules")
	}
	return file.Within("data", data), nil
}
