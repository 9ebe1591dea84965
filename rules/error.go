package rules

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/rules/internal/tree"
	"github.com/sluice/sluice/rules/internal/words"
)

// An Error is one reason why a set was refused, and where it lies. Find it with
// errors.As. When several entries are wrong the error returned joins an Error
// for each, up to 20, as errors.Join does.
type Error struct {
	// File is empty unless the set came from Load.
	File string `json:"file,omitempty"`
	// Line and Column count from 1. They are 0 when unknown, as for a Go literal.
	Line   int `json:"line,omitempty"`
	Column int `json:"column,omitempty"`
	// Field is a path such as "rules[2].limit", where the first rule is 0.
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
}

// Error returns "file:line:column: field: message", less what is unknown.
func (e *Error) Error() string {
	parts := []string{e.position(), printable(e.Field), printable(e.Message)}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

func (e *Error) position() string {
	switch {
	case e.Line == 0:
		return e.File
	case e.File == "":
		return fmt.Sprintf("line %d", e.Line)
	case e.Column == 0:
		return fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	return fmt.Sprintf("%s:%d:%d", e.File, e.Line, e.Column)
}

const maxErrors = 20

// An errorList gathers the errors of a set, so that one run shows them all.
type errorList []error

func (l *errorList) add(e *Error) {
	if e != nil && !l.full() {
		*l = append(*l, e)
	}
}

func (l errorList) full() bool { return len(l) >= maxErrors }

func (l errorList) err() error {
	if len(l) == 1 {
		return l[0]
	}
	return errors.Join(l...)
}

// Short names for what nearly every message uses.

func quote(text string) string               { return words.Quote(text) }
func join[T ~string](list []T) string        { return words.Join(list) }
func nearest[T ~string](word T, known []T) T { return words.Nearest(word, known) }
func unknown[T ~string](what string, word T, known []T) string {
	return words.Unknown(what, word, known)
}
func mismatch(n *tree.Node, want string) error { return words.Mismatch(n, want) }
func formatNumber(f float64) string            { return words.FormatNumber(f) }
