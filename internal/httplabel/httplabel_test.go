package httplabel

import (
	"strings"
	"testing"
)

func TestAParameterIsReadAsAHandlerWouldOrElseAsWritten(t *testing.T) {
	for query, want := range map[string]string{
		"": "", "uu=a&U=b": "", "u": "", "u=&u=a": "", "x=1&u=a+b&u=c": "a b", "%75=%61": "a",
		"u=b;%63": "b;c", "u=100%": "100%", "u=%zz&u=b;c&u=a": "a", "u=a" + strings.Repeat("&x", 11_000): "a",
	} {
		if got := Query(query, "u"); got != want {
			t.Errorf("%.40q gives %q, want %q", query, got, want)
		}
	}
}

func TestACookieIsReadAsAHandlerWouldOrElseAsWritten(t *testing.T) {
	for lines, want := range map[string]string{
		"": "", "SID=a; xsid=b": "", "x=1; sid=a; sid=b": "a", "x=1\nsid=a": "a", `sid="a"`: "a", "sid=a=b ": "a=b",
		`sid={"a":1}`: `{"a":1}`, "sid=né": "né", `sid=\; sid=a`: "a", "sid=a" + strings.Repeat(";", 3100): "a",
	} {
		if got := Cookie(strings.Split(lines, "\n"), "sid"); got != want {
			t.Errorf("%.40q gives %q, want %q", lines, got, want)
		}
	}
}
