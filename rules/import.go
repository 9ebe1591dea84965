package rules

import (
	"github.com/sluice/sluice/rules/internal/envoy"
	"github.com/sluice/sluice/rules/internal/foreign"
	"github.com/sluice/sluice/rules/internal/sentinel"
	"github.com/sluice/sluice/rules/internal/tree"
)

// readDocuments adds documents of any format. Those of one foreign format are
// translated together, since their entries refer to one another.
func (b *builder) readDocuments(documents []place, fleet bool) {
	var ofSentinel, ofEnvoy []foreign.Place
	for _, at := range documents {
		switch {
		case sentinel.Recognise(at.node):
			ofSentinel = append(ofSentinel, foreign.Place{File: at.file, Node: at.node})
		case envoy.Recognise(at.node):
			if at.node.Get(envoy.DomainKey) != nil {
				b.readNamespace(at, envoy.DomainKey)
			}
			ofEnvoy = append(ofEnvoy, foreign.Place{File: at.file, Node: at.node})
		default:
			b.readNative(at)
		}
	}
	if len(ofEnvoy) > 0 {
		b.addTranslation(envoy.Translate(ofEnvoy))
	}
	if len(ofSentinel) > 0 {
		b.addTranslation(sentinel.Translate(ofSentinel, sentinel.Options{Fleet: fleet, Valid: validEntries}))
	}
}

func validEntries(entries []foreign.Entry) bool {
	trial := newBuilder()
	trial.addTranslation(entries, nil)
	_, err := trial.finish()
	return err == nil
}

func (b *builder) addTranslation(entries []foreign.Entry, faults []*foreign.Fault) {
	for _, f := range faults {
		b.errs.add(foreignPlace(f.At).error(f.Field, f.Message))
	}
	for i := 0; i < len(entries) && !b.errs.full(); i++ {
		switch e := entries[i]; e.Value.(type) {
		case *foreign.Rule:
			addImported(b, sectionRules, &b.set.Rules, e)
		case *foreign.Breaker:
			addImported(b, sectionBreakers, &b.set.Breakers, e)
		case *foreign.Access:
			addImported(b, sectionAccess, &b.set.Access, e)
		case *foreign.System:
			if system, ok := decodeImported[System](b, e); ok {
				b.setSystem(system, foreignPlace(e.From))
			}
		}
	}
	b.imported = true
}

func addImported[T any, P recordOf[T]](b *builder, section string, entries *[]T, e foreign.Entry) {
	if value, ok := decodeImported[T, P](b, e); ok {
		addEntry(b, section, entries, value, foreignPlace(e.From))
	}
}

// decodeImported reads a translated entry as a native one, and places a fault
// where the entry came from.
func decodeImported[T any, P recordOf[T]](b *builder, e foreign.Entry) (value T, ok bool) {
	from := foreignPlace(e.From)
	root, err := tree.ParseJSON(foreign.JSON(e.Value))
	if err != nil {
		b.errs.add(from.error("", syntaxError("", err).Message))
		return value, false
	}
	if fault := decodeRecord(place{node: root}, P(&value)); fault != nil {
		b.errs.add(from.error(fault.Field, fault.Message))
		return value, false
	}
	return value, true
}

func foreignPlace(p foreign.Place) place {
	return place{file: p.File, path: p.Path, node: p.Node, about: p.About}
}
