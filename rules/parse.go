package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sluice/sluice/rules/internal/tree"
)

// Parse reads a set in the native format, as YAML or JSON, a file of Sentinel's
// rules, or a configuration of envoyproxy/ratelimit. It returns the set as
// written, and only if [Set.Resolved] accepts it. An empty file is an error;
// "rules: []" is an empty set. The error holds an [*Error].
func Parse(data []byte) (*Set, error) {
	var in reader
	in.read("", data)
	if err := in.errs.err(); err != nil {
		return nil, err
	}
	return Loader{}.build(in.documents)
}

// ParseRule reads the fields of one rule, as YAML or JSON, with the checks of
// [Parse].
func ParseRule(data []byte) (Rule, error) {
	var in reader
	in.read("", data)
	if len(in.documents) > 1 {
		in.errs.add(in.documents[1].error("", secondDocument))
	}
	if err := in.errs.err(); err != nil {
		return Rule{}, err
	}
	var r Rule
	at := in.documents[0]
	if err := decodeRecord(at, &r); err != nil {
		return Rule{}, err
	}
	alone := Set{Rules: []Rule{r}}
	alone.Rules[0].Replaces = nil // only the set that the rule joins can tell
	if _, err := alone.resolve(places{{sectionRules, 0}: at}); err != nil {
		return Rule{}, err
	}
	return r, nil
}

// YAML returns the set as a native file, with only the fields that are set.
// [Parse] accepts it if the set is valid.
func (s *Set) YAML() []byte {
	if s == nil {
		s = &Set{}
	}
	return s.tree().YAML()
}

// A reader turns the text of files into documents.
type reader struct {
	documents []place
	errs      errorList
	size      int // bytes read
}

const secondDocument = "a second YAML document begins here; join the two, or put each in a file of its own"

// read adds at least one document or one error.
func (in *reader) read(file string, data []byte) {
	if in.size += len(data); in.size > MaxSize {
		in.errs.add(&Error{File: file, Message: fmt.Sprintf("the set is larger than %d MiB", MaxSize>>20)})
		return
	}
	roots, err := parseTrees(data)
	if err != nil {
		in.errs.add(syntaxError(file, err))
		return
	}
	if len(roots) == 0 || roots[0].Kind == tree.Null {
		in.errs.add(&Error{File: file, Message: `the file is empty; if no rules are meant, write "rules: []"`})
		return
	}
	documents := make([]place, len(roots))
	for i, root := range roots {
		documents[i] = place{file: file, node: root}
	}
	// A file may hold several documents only if each says where it belongs.
	if len(documents) > 1 && slices.ContainsFunc(documents, func(at place) bool { return namespaceOf(at) == "" }) {
		in.errs.add(documents[1].error("", secondDocument))
		return
	}
	in.documents = append(in.documents, documents...)
}

func parseTrees(data []byte) ([]*tree.Node, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		at := bytes.IndexFunc(data, func(r rune) bool { return r == utf8.RuneError || r == 0 })
		line, column := tree.Position(data, at)
		return nil, &tree.Error{Line: line, Column: column, Message: "the text is not UTF-8; save the file as UTF-8"}
	}
	if !json.Valid(data) {
		plain, hadComments := tree.BlankComments(data)
		if !hadComments {
			roots, err := tree.ParseYAML(data)
			if err == nil || !meantAsJSON(data) {
				return roots, err
			}
		}
		data = plain
	}
	root, err := tree.ParseJSON(data)
	return []*tree.Node{root}, err
}

// meantAsJSON reports text for which JSON's error will make more sense than YAML's.
func meantAsJSON(data []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(data, " \t\r\n[{"), []byte(`"`)) && !bytes.HasPrefix(data, []byte(`"`))
}

func (b *builder) finish() (*Set, error) {
	if err := b.errs.err(); err != nil {
		return nil, err
	}
	set := new(b.set)
	if b.imported {
		set = b.withDistinctNames()
	}
	if _, err := set.resolve(b.at); err != nil {
		return nil, err
	}
	return set, nil
}
