// Package page puts measured results into the manual. A page has a place for each
// of its tables, which is the lines between "<!-- results: NAME -->" and "<!-- end -->".
package page

import (
	"bytes"
	"fmt"
	"slices"
)

const end = "<!-- end -->\n"

func begin(name string) string { return "<!-- results: " + name + " -->\n" }

// Read returns the text in a place.
func Read(page []byte, name string) (string, error) {
	_, text, _, err := cut(page, name)
	return string(text), err
}

// Write returns the page with other text in a place.
func Write(page []byte, name, text string) ([]byte, error) {
	before, _, after, err := cut(page, name)
	if err != nil {
		return nil, err
	}
	return slices.Concat(before, []byte(begin(name)+text+"\n"+end), after), nil
}

func cut(page []byte, name string) (before, text, after []byte, err error) {
	before, rest, _ := bytes.Cut(page, []byte(begin(name)))
	text, after, ok := bytes.Cut(rest, []byte(end))
	if !ok || bytes.Contains(text, []byte("<!--")) {
		return nil, nil, nil, fmt.Errorf("the page lacks the lines %q and %q", begin(name), end)
	}
	return before, text, after, nil
}
