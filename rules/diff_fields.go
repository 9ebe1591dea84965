package rules

import (
	"strconv"
	"strings"

	"github.com/sluice/sluice/rules/internal/tree"
)

// diffFields lists the fields that differ. Either record may be nil.
func diffFields(before, after record) []FieldDifference {
	olds, news := flatten(before), flatten(after)
	unpaired := make(map[string]string, len(olds))
	for _, f := range olds {
		unpaired[f.name] = f.text
	}
	changes := []FieldDifference{} // [] and not null in JSON
	for _, f := range news {
		if old := unpaired[f.name]; old != f.text {
			changes = append(changes, FieldDifference{f.name, old, f.text})
		}
		delete(unpaired, f.name)
	}
	for _, f := range olds {
		if _, gone := unpaired[f.name]; gone {
			changes = append(changes, FieldDifference{f.name, f.text, ""})
		}
	}
	return changes
}

type fieldText struct{ name, text string }

// flatten lists what a record sets, less its name, with a field for each key of
// a map: one edited override among thousands is then one line.
func flatten(r record) []fieldText {
	if r == nil {
		return nil
	}
	var out []fieldText
	for _, n := range encodeRecord(r).Items {
		if n.Key != "name" {
			out = appendTexts(out, n.Key, n)
		}
	}
	return out
}

func appendTexts(out []fieldText, name string, n tree.Node) []fieldText {
	if n.Kind != tree.Map {
		return append(out, fieldText{name, valueText(n)})
	}
	for _, item := range n.Items {
		if name == "match" || name == "except" { // a map below these is a pattern
			out = append(out, fieldText{name + "." + item.Key, valueText(item)})
		} else {
			out = appendTexts(out, name+"."+item.Key, item)
		}
	}
	return out
}

func valueText(n tree.Node) string {
	switch {
	case n.Scalar():
		return n.Text
	case n.Kind == tree.Map:
		return "{pattern: " + n.Items[0].Text + "}"
	}
	texts := make([]string, len(n.Items))
	for i, item := range n.Items {
		if texts[i] = valueText(item); strings.ContainsAny(item.Text, `,"{`) {
			texts[i] = strconv.Quote(item.Text)
		}
	}
	return "[" + strings.Join(texts, ", ") + "]"
}

// printable quotes text that a terminal would act on or hide.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
