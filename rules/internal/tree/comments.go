package tree

import (
	"bytes"
	"slices"

	"github.com/tailscale/hujson"
)

// maxCommentedCollections bounds the stack of the library's parser, which calls
// itself for each bracket that opens.
const maxCommentedCollections = 100_000

// BlankComments turns JSON that has "//" or "/* */" comments into plain JSON, with
// each value on the line where it was. Any other text comes back as it is, with false.
func BlankComments(data []byte) ([]byte, bool) {
	hasMark := bytes.Contains(data, []byte("//")) || bytes.Contains(data, []byte("/*"))
	if !hasMark || bytes.Count(data, []byte("["))+bytes.Count(data, []byte("{")) > maxCommentedCollections ||
		bytes.Count(data, []byte(",")) > maxNodes {
		return data, false
	}
	// The library writes into its input, and wants a line comment to end.
	plain, err := hujson.Standardize(slices.Concat(data, []byte("\n")))
	if err != nil {
		return data, false
	}
	return plain, true
}
