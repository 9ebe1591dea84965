package main

import (
	"os"
	"strings"
	"testing"
)

func TestEveryTableOfTheManualSaysWhichRunMadeIt(t *testing.T) {
	page, err := os.ReadFile("../docs/performance.md")
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]string{}
	for _, p := range allParts() {
		all[p.name] = "| table |\n"
	}
	if err := catch(func() { page = publish(page, all, "first run\n") }); err != nil {
		t.Fatal(err)
	}
	got := string(publish(page, map[string]string{"keys": "| newer |\n"}, "second run\n"))
	if strings.Count(got, "first run") != 1 || !strings.Contains(got, "| newer |\n\nsecond run\n") || strings.Count(got, "| table |") != len(all)-1 {
		t.Error(got)
	}
}

func TestTheDefaultLeavesOutWhatIsOptional(t *testing.T) {
	for list, want := range map[string]int{"default": len(allParts()) - 1, "default,scale": len(allParts()), "keys,keys": 1, "keys,nonesuch": 0} {
		if parts, err := choose(list); len(parts) != want || (err != nil) != (want == 0) {
			t.Errorf("%s: %d parts, %v", list, len(parts), err)
		}
	}
}

func TestFigures(t *testing.T) {
	for value, want := range map[float64]string{0: "0", 0.012345: "0.0123", 52.46: "52.5", 123456: "123,000"} {
		if got := figure(value); got != want {
			t.Errorf("%v: got %s, want %s", value, got, want)
		}
	}
}
