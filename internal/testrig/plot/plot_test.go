package plot

import (
	"encoding/xml"
	"math"
	"slices"
	"strings"
	"testing"
)

type document struct {
	Texts []string `xml:"text"`
	Paths []struct {
		Class string `xml:"class,attr"`
		D     string `xml:"d,attr"`
	} `xml:"path"`
}

func parse(t *testing.T, c Chart) (doc document) {
	t.Helper()
	if err := xml.Unmarshal(c.SVG(), &doc); err != nil {
		t.Fatalf("not XML: %v\n%s", err, c.SVG())
	}
	return doc
}

func TestLinesSpanThePlotArea(t *testing.T) {
	points := []Point{{10, 0}, {15, math.NaN()}, {20, 100}}
	for _, tc := range []struct {
		name  string
		chart Chart
		want  string
	}{
		{"straight", Chart{Series: []Series{{Points: points}}}, "M64.0 252.0L696.0 64.0"},
		{"steps", Chart{Series: []Series{{Points: points, Steps: true}}}, "M64.0 252.0H696.0V64.0"},
		{"room above", Chart{Series: []Series{{Points: points}}, YMax: 200}, "M64.0 252.0L696.0 158.0"},
		{"cut off", Chart{Series: []Series{{Points: points}}, YMax: 50}, "M64.0 252.0L696.0 64.0"},
	} {
		var got string
		for _, p := range parse(t, tc.chart).Paths {
			if p.Class == "line c0" && got == "" {
				got = p.D
			}
		}
		if got != tc.want {
			t.Errorf("%s: path %q, want %q", tc.name, got, tc.want)
		}
	}
}

func TestTicksAreRoundAndLabelsStayText(t *testing.T) {
	const name = `<b>&"`
	doc := parse(t, Chart{Title: name, Series: []Series{{Name: "s" + name, Points: []Point{{0, 0}, {1, 2950}}}}, Marks: []Mark{{1, "m" + name}}})
	for _, want := range []string{name, "s" + name, "m" + name, "0", "0.3", "1", "500", "3000"} {
		if !slices.Contains(doc.Texts, want) {
			t.Errorf("no text %q in %q", want, doc.Texts)
		}
	}
}

func TestChartsWithoutARange(t *testing.T) {
	for _, c := range []Chart{{}, {Series: []Series{{}}}, {Series: []Series{{Points: []Point{{3, 0}}}}}} {
		parse(t, c)
		if svg := string(c.SVG()); strings.Contains(svg, "NaN") || strings.Contains(svg, "Inf") {
			t.Errorf("%+v has a coordinate that is not finite:\n%s", c, svg)
		}
	}
}
