// Package keycsv writes a listing of keys as CSV. End users choose keys, and
// people open the file in a spreadsheet, so no cell may be read as a formula.
package keycsv

import (
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/admin"
)

// Header is the first line. The key comes first: a spreadsheet that splits at
// semicolons honours quotes only at the start of a line.
const Header = "key,rule,limit,window,used,remaining,resets_at,blocked_until\n"

// Write writes one line for each key.
func Write(w io.Writer, keys []admin.Usage) error {
	var b []byte
	for i := range keys {
		u := &keys[i]
		b = append(appendText(b, u.Key), ',')
		b = append(appendText(b, u.Rule), ',')
		b = append(strconv.AppendFloat(b, u.Limit, 'f', -1, 64), ',')
		b = append(appendText(b, u.Window), ',')
		b = append(strconv.AppendInt(b, u.Used, 10), ',')
		b = append(strconv.AppendInt(b, u.Remaining, 10), ',')
		b = append(appendTime(b, u.ResetsAt), ',')
		b = append(appendTime(b, u.BlockedUntil), '\n')
	}
	_, err := w.Write(b)
	return err
}

// appendText puts an apostrophe before text that could start a formula. It does
// so before an apostrophe too, so that a program gets any text back by dropping one.
// It quotes more than encoding/csv would: whatever some spreadsheet splits at.
func appendText(b []byte, text string) []byte {
	if couldStartFormula(text) {
		text = "'" + text
	}
	if !strings.ContainsAny(text, ",;\"\t\r\n ") {
		return append(b, text...)
	}
	b = append(b, '"')
	b = append(b, strings.ReplaceAll(text, `"`, `""`)...)
	return append(b, '"')
}

func couldStartFormula(text string) bool {
	for _, first := range text {
		// A spreadsheet may skip what it does not show, and takes full-width signs for plain ones.
		return strings.ContainsRune("=+-@'＝＋－＠", first) || unicode.IsSpace(first) || !unicode.IsGraphic(first)
	}
	return false
}

func appendTime(b []byte, t time.Time) []byte {
	if t.IsZero() {
		return b
	}
	return t.UTC().AppendFormat(b, time.RFC3339)
}
