package main

import (
	"bytes"
	"os"
	"testing"
)

func TestCommittedPlotsAreCurrentAndShown(t *testing.T) {
	files, err := draw(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	page, err := os.ReadFile("../../../docs/modes.md")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile("../../../docs/img/" + name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v): go run ./internal/testrig/modeplots", name, err)
		}
		if !bytes.Contains(page, []byte("(img/"+name+")")) {
			t.Errorf("docs/modes.md does not show %s", name)
		}
	}
}
