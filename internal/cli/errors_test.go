package cli

import (
	"strings"
	"testing"
)

func TestEveryHangUpOfATLSPortSuggestsTLS(t *testing.T) {
	for _, message := range []string{
		`127.0.0.1:7410: connection error: desc = "error reading server preface: connection reset by peer"`,
		"127.0.0.1:7410: write tcp 127.0.0.1:50000->127.0.0.1:7410: write: broken pipe",
		"127.0.0.1:7410: write tcp 127.0.0.1:50000->127.0.0.1:7410: write: connection reset by peer",
	} {
		if got := explainUnavailable(message); !strings.Contains(got, "both sides use TLS") {
			t.Errorf("no hint in %q", got)
		}
	}
}
