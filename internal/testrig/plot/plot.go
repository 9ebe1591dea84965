// Package plot draws the line charts of the manual as SVG. A chart brings its
// own background, so it reads on light and dark pages alike.
package plot

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"strconv"
	"unicode/utf8"
)

// Point is one value of a series.
type Point struct{ X, Y float64 }

// Series is one line. Points that are not finite are left out.
type Series struct {
	Name   string
	Points []Point // in order of X
	Dashed bool
	Muted  bool // grey, for context such as the offered load or the limit
	Steps  bool // each value holds until the next point
}

// Mark is a labelled vertical line, for an event.
type Mark struct {
	X     float64
	Label string
}

// Chart is a line chart whose Y axis starts at 0.
type Chart struct {
	Title, XLabel, YLabel string
	Series                []Series
	Marks                 []Mark
	YMax                  float64 // larger values are drawn at the top; 0 fits the data
}

// The layout, in pixels.
const (
	width, height = 720, 300
	left, right   = 64.0, width - 24.0
	top, bottom   = 64.0, height - 48.0
	letterWidth   = 7.0
)

const (
	colours = 5
	style   = `<style>
text{font:12px system-ui,sans-serif;fill:#424a53}.title{font-size:14px;font-weight:600;fill:#1f2328}
.page{fill:#fff;stroke:#d0d7de}.grid{stroke:#e6e9ed}.line{fill:none;stroke-width:2;stroke-linejoin:round}
.dashed{stroke-dasharray:5 4}.muted{stroke:#8c959f;stroke-width:1.25}
.c0{stroke:#0969da}.c1{stroke:#d1570b}.c2{stroke:#1a7f37}.c3{stroke:#8250df}.c4{stroke:#bf3989}
@media(prefers-color-scheme:dark){text{fill:#b1bac4}.title{fill:#e6edf3}.page{fill:#0d1117;stroke:#30363d}.grid{stroke:#262c36}
.c0{stroke:#58a6ff}.c1{stroke:#f0883e}.c2{stroke:#56d364}.c3{stroke:#bc8cff}.c4{stroke:#f778ba}}
</style>`
)

// SVG renders the chart. Equal charts give equal bytes.
func (c Chart) SVG() []byte {
	d := c.newDrawing()
	d.printf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`, width, height)
	d.printf("<title>%s</title>\n%s", html.EscapeString(c.Title), style)
	d.printf(`<rect class="page" x="0.5" y="0.5" width="%d" height="%d" rx="6"/>`, width-1, height-1)
	d.text(left, 24, `class="title"`, c.Title)
	d.axes(c.XLabel, c.YLabel)
	for i, m := range c.Marks {
		d.mark(m, i)
	}
	legendX, colour := left, 0
	for _, s := range c.Series {
		class := "line muted"
		if !s.Muted {
			class = fmt.Sprintf("line c%d", colour%colours)
			colour++
		}
		if s.Dashed {
			class += " dashed"
		}
		d.line(s, class)
		d.printf(`<path class="%s" d="M%.1f 42h20"/>`, class, legendX)
		d.text(legendX+25, 46, "", s.Name)
		legendX += 45 + letterWidth*float64(utf8.RuneCountInString(s.Name))
	}
	d.printf("</svg>")
	return d.out.Bytes()
}

// axis maps values from lo to hi onto pixels.
type axis struct{ lo, hi, from, to float64 }

func (a axis) pixel(v float64) float64 {
	return a.from + (min(max(v, a.lo), a.hi)-a.lo)/(a.hi-a.lo)*(a.to-a.from)
}

// step is a round distance that gives at most about n ticks.
func (a axis) step(n float64) float64 {
	rough := (a.hi - a.lo) / n
	unit := math.Pow10(int(math.Floor(math.Log10(rough))))
	for _, m := range []float64{1, 2, 5} {
		if m*unit >= rough {
			return m * unit
		}
	}
	return 10 * unit
}

func (a axis) ticks(step float64) (ticks []float64) {
	const slack = 1e-9
	first := math.Ceil(a.lo/step - slack)
	for i := range int(a.hi/step+slack-first) + 1 {
		ticks = append(ticks, (first+float64(i))*step)
	}
	return ticks
}

type drawing struct {
	out   bytes.Buffer
	x, y  axis
	yStep float64
}

func (c Chart) newDrawing() *drawing {
	d := &drawing{x: axis{math.Inf(1), math.Inf(-1), left, right}, y: axis{0, 0, bottom, top}}
	for _, s := range c.Series {
		for _, p := range s.Points {
			if p.finite() {
				d.x.lo, d.x.hi, d.y.hi = min(d.x.lo, p.X), max(d.x.hi, p.X), max(d.y.hi, p.Y)
			}
		}
	}
	if d.x.lo > d.x.hi {
		d.x.lo = 0
	}
	if d.x.lo >= d.x.hi {
		d.x.hi = d.x.lo + 1
	}
	if c.YMax > 0 {
		d.y.hi = c.YMax
	} else if d.y.hi == 0 {
		d.y.hi = 1
	}
	d.yStep = d.y.step(6)
	d.y.hi = math.Ceil(d.y.hi/d.yStep) * d.yStep
	return d
}

func (p Point) finite() bool { return !math.IsNaN(p.X+p.Y) && !math.IsInf(p.X+p.Y, 0) }

func (d *drawing) printf(format string, args ...any) { fmt.Fprintf(&d.out, format+"\n", args...) }

func (d *drawing) text(x, y float64, attributes, s string) {
	d.printf(`<text x="%.1f" y="%.1f" %s>%s</text>`, x, y, attributes, html.EscapeString(s))
}

func (d *drawing) axes(xLabel, yLabel string) {
	label := func(v float64) string { return strconv.FormatFloat(v, 'g', 7, 64) }
	for _, v := range d.y.ticks(d.yStep) {
		d.printf(`<path class="grid" d="M%.1f %.1fH%.1f"/>`, left, d.y.pixel(v), right)
		d.text(left-8, d.y.pixel(v)+4, `text-anchor="end"`, label(v))
	}
	for _, v := range d.x.ticks(d.x.step(12)) {
		d.printf(`<path class="grid" d="M%.1f %.1fv5"/>`, d.x.pixel(v), bottom)
		d.text(d.x.pixel(v), bottom+18, `text-anchor="middle"`, label(v))
	}
	d.text((left+right)/2, height-10, `text-anchor="middle"`, xLabel)
	d.text(-(top+bottom)/2, 18, `text-anchor="middle" transform="rotate(-90)"`, yLabel)
}

// mark staggers its label, so that neighbouring marks stay readable.
func (d *drawing) mark(m Mark, i int) {
	x, y := d.x.pixel(m.X), top+12+14*float64(i%3)
	d.printf(`<path class="line muted dashed" d="M%.1f %.1fV%.1f"/>`, x, top, bottom)
	if x+letterWidth*float64(utf8.RuneCountInString(m.Label)) > right {
		d.text(x-4, y, `text-anchor="end"`, m.Label)
	} else {
		d.text(x+4, y, "", m.Label)
	}
}

func (d *drawing) line(s Series, class string) {
	var path []byte
	for _, p := range s.Points {
		format := "L%.1f %.1f"
		switch {
		case !p.finite():
			continue
		case path == nil:
			format = "M%.1f %.1f"
		case s.Steps:
			format = "H%.1fV%.1f"
		}
		path = fmt.Appendf(path, format, d.x.pixel(p.X), d.y.pixel(p.Y))
	}
	d.printf(`<path class="%s" d="%s"/>`, class, path)
}
