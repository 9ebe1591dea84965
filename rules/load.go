package rules

import (
	"cmp"
	"errors"
	"io"
	"os"

	"github.com/sluice/sluice/rules/internal/envoy"
)

// Load is [Parse] for files. Several files make one set, and those that name a
// namespace must name the same. For files of several namespaces, use a [Loader].
func Load(paths ...string) (*Set, error) {
	documents, err := loadDocuments(paths)
	if err != nil {
		return nil, err
	}
	return Loader{}.build(documents)
}

// A Loader reads rule files that may hold several namespaces, such as the
// domains of Envoy's rate limit service. The zero value translates as [Load] does.
type Loader struct {
	// Fleet gives each of Sentinel's rules one budget for the whole fleet, where
	// Sentinel keeps one in each process. Rules on a related resource stay local.
	Fleet bool
}

// Load returns a set for each namespace that the files name, in the order in
// which they first do, or an error if any set is invalid. If they name several,
// each file must name one.
func (l Loader) Load(paths ...string) ([]*Set, error) {
	documents, err := loadDocuments(paths)
	if err != nil {
		return nil, err
	}
	return l.buildAll(documents)
}

// Parse is [Loader.Load] for the text of one file.
func (l Loader) Parse(data []byte) ([]*Set, error) {
	var in reader
	in.read("", data)
	if err := in.errs.err(); err != nil {
		return nil, err
	}
	return l.buildAll(in.documents)
}

func (l Loader) build(documents []place) (*Set, error) {
	b := newBuilder()
	b.readDocuments(documents, l.Fleet)
	return b.finish()
}

func (l Loader) buildAll(documents []place) ([]*Set, error) {
	var names []string
	byName := map[string][]place{}
	for _, at := range documents {
		name := namespaceOf(at)
		if name != "" && byName[name] == nil {
			names = append(names, name)
		}
		byName[name] = append(byName[name], at)
	}
	if len(names) < 2 {
		names, byName = []string{""}, map[string][]place{"": documents}
	} else if unnamed := byName[""]; unnamed != nil {
		return nil, unnamed[0].error("", "names no namespace, and the other files name several")
	}
	sets := make([]*Set, len(names))
	for i, name := range names {
		var err error
		if sets[i], err = l.build(byName[name]); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

// namespaceOf returns the namespace that a document names, or "".
func namespaceOf(at place) string {
	if n := cmp.Or(at.node.Get("namespace"), at.node.Get(envoy.DomainKey)); n != nil {
		return n.Text
	}
	return ""
}

func loadDocuments(paths []string) ([]place, error) {
	if len(paths) == 0 {
		return nil, errors.New("no rule file given")
	}
	var in reader
	for _, path := range paths {
		data, err := readFile(path)
		if err != nil {
			return nil, err
		}
		in.read(path, data)
	}
	return in.documents, in.errs.err()
}

// readFile reads no more than it takes to see that a file is too large.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}
