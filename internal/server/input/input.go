// Package input checks the text that callers send to a node.
package input

import (
	"cmp"
	"fmt"
	"unicode/utf8"
)

// The most bytes that a caller may say about a change to rules or to a key.
const (
	maxAuthor    = 256
	maxReason    = 2048
	maxRequestID = 128
)

// CheckText refuses text that has more than longest bytes or is not UTF-8. The error begins with what.
func CheckText(what, text string, longest int) error {
	if len(text) > longest {
		return fmt.Errorf("%s is %d bytes long; the limit is %d", what, len(text), longest)
	}
	if !utf8.ValidString(text) {
		return fmt.Errorf("%s is not UTF-8", what)
	}
	return nil
}

// CheckChange is [CheckText] for what comes with every change to rules or to a key.
func CheckChange(author, reason, requestID string) error {
	return cmp.Or(
		CheckText("author", author, maxAuthor),
		CheckText("reason", reason, maxReason),
		CheckText("request_id", requestID, maxRequestID),
	)
}
