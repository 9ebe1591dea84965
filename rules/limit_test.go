package rules_test

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/rules"
)

const day = 24 * time.Hour

func TestParseLimit(t *testing.T) {
	for _, c := range []struct {
		text   string
		count  float64
		window time.Duration
		tidy   string
	}{
		{"1000/s", 1000, time.Second, "1000/s"},
		{"0.5/s", 0.5, time.Second, "0.5/s"},
		{"17/30s", 17, 30 * time.Second, "17/30s"},
		{"100/60s", 100, time.Minute, "100/m"},
		{"300/H", 300, time.Hour, "300/h"},
		{"1/ms", 1, time.Millisecond, "1/ms"},
		{"9/366d", 9, 366 * day, "9/366d"},
		{"9/week", 9, 7 * day, "9/7d"},
		{"9/1h30m", 9, 90 * time.Minute, "9/90m"},
		{"9/1.5s", 9, 1500 * time.Millisecond, "9/1500ms"},
		{" 5 / 2 minutes ", 5, 2 * time.Minute, "5/2m"},
		{"10r/s", 10, time.Second, "10/s"},
		{"5_000_000_000/day", 5e9, day, "5000000000/d"},
		{"1e6/sec", 1e6, time.Second, "1000000/s"},
		{"-0/s", 0, time.Second, "0/s"},
		{"010", 10, 0, "10"},
	} {
		got, err := rules.ParseLimit(c.text)
		if want := (rules.Limit{Count: c.count, Window: c.window}); err != nil || got != want || got.String() != c.tidy {
			t.Errorf("ParseLimit(%q) = %v, %v; want %s", c.text, got, err, c.tidy)
		}
	}
}

func TestParseLimitNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "not a number",
		"NaN/s":              "not a number",
		"Inf/s":              "not a number",
		"1e999/s":            "not a number",
		"0x1p4/s":            "not a number",
		"10k/s":              "not a number",
		"1e-999/s":           "too small",
		"1,500/s":            "comma",
		"-1/s":               "from 0 to",
		"2e12/s":             "from 0 to 1000000000000",
		"2.5":                "whole number",
		"5/":                 "window is missing",
		"5/0s":               "window is zero",
		"5/30":               "needs a unit",
		"5/M":                "minutes or months",
		"5/3months":          "no fixed length",
		"5/-1s":              "not a duration",
		"5/s/s":              "not a duration",
		"5/999us":            "from 1ms to 366d",
		"5/367d":             "from 1ms to 366d",
		"5/213504d":          "too long", // wraps around to under a day in an int64
		"5/9999999999999d":   "too long",
		"0.0000000000001/ms": "less than one token",
	} {
		if got, err := rules.ParseLimit(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("ParseLimit(%q) = %v, %v; want an error that says %q", text, got, err, want)
		}
	}
}

func TestLimitSurvivesItsText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := rules.Limit{
			Count:  rapid.Float64Range(0.1, 1e12).Draw(t, "count"),
			Window: time.Duration(rapid.Int64Range(int64(time.Millisecond), int64(365*day)).Draw(t, "window")),
		}
		text, _ := want.MarshalText()
		var got rules.Limit
		if err := got.UnmarshalText(text); err != nil || got != want {
			t.Fatalf("%s reads back as %#v, %v; want %#v", text, got, err, want)
		}
	})
}
