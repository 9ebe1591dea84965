//go:build unix

package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestARerunReplacesItsOwnLinesAndShowsAMiss(t *testing.T) {
	file := filepath.Join(t.TempDir(), "page.md")
	if err := os.WriteFile(file, []byte("<!-- results: others -->\n<!-- end -->\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	write := func(title string, figures ...int) {
		played := &trial{title: title}
		for _, figure := range figures {
			played.atMost("Admitted", figure, 5)
		}
		if err := publish([]string{file}, othersPlace, played); err != nil {
			t.Fatal(err)
		}
	}
	write("First", 1, 2, 3)
	write("Second", 4)
	write("First", 5, 6)
	const want = `<!-- results: others -->
| Scenario | Measure | Measured |
|---|---|---|
| First | Admitted | 5 |
|  | Admitted | **6, where the run requires ≤ 5** |
| Second | Admitted | 4 |

<!-- end -->
`
	if got, err := os.ReadFile(file); string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
	if checkPages([]string{file}, []scenario{{place: keysPlace}}) == nil {
		t.Error("a page with no place for the scenario was accepted")
	}
}
