package cli

import (
	"bytes"
	"fmt"
	"math"

	"github.com/croft/croft/internal/core/simulate"
)

// plotColours stay distinct with the common kinds of colour blindness (Okabe and Ito's palette, with purple for its yellow).
var plotColours = [...]string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#7b3294"}

const (
	plotWidth, plotHeight   = 980, 500
	panelWidth, panelHeight = 390, 310
	panelTop                = 84
)

// An axis runs over whole percentages, with a tick every step.
type axis struct{ from, to, step int }

func (x axis) at(value float64) float64 { return (value - float64(x.from)) / float64(x.to-x.from) }

// plotComparison draws allocated against arrived demand twice: all of it, and the end, where policies differ.
func plotComparison(c comparison) []byte {
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13">
<title>GPUs allocated against demand arrived</title>
<rect width="%[1]d" height="%[2]d" fill="#ffffff"/>
<text x="70" y="30" font-size="18">GPUs allocated against demand arrived</text>
<text x="70" y="50" fill="#555555">%s</text>
`, plotWidth, plotHeight, c.caption())
	const zoomFrom = 80
	lowest, highest := 100.0, 0.0
	for _, p := range c.Policies {
		lowest, highest = min(lowest, p.Allocated[zoomFrom]), max(highest, p.At130)
	}
	step := max(1, int(math.Ceil((highest-lowest)/8)))
	zoom := axis{int(lowest) / step * step, min(100, int(highest)/step*step+step), step}
	zoom.from = min(zoom.from, zoom.to-step)
	plotPanel(&svg, c, 70, "The whole run", axis{0, simulate.Overload, 10}, axis{0, 100, 20})
	plotPanel(&svg, c, 560, "The end, enlarged", axis{zoomFrom, simulate.Overload, 10}, zoom)
	for i, p := range c.Policies {
		x, y := 70+220*(i%4), 462+22*(i/4)
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="20" height="4" fill="%s"/><text x="%d" y="%d">%s %.2f%%</text>`+"\n",
			x, y-6, plotColours[i%len(plotColours)], x+27, y, p.Policy, p.At130)
	}
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}

func plotPanel(svg *bytes.Buffer, c comparison, left float64, title string, across, up axis) {
	const bottom = panelTop + panelHeight
	x := func(percent int) float64 { return left + panelWidth*across.at(float64(percent)) }
	y := func(percent float64) float64 { return bottom - panelHeight*up.at(percent) }
	rule := func(x1, y1, x2, y2 float64) {
		fmt.Fprintf(svg, `<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" stroke="#e2e2e2"/>`+"\n", x1, y1, x2, y2)
	}
	label := func(x, y float64, anchor, words string) {
		fmt.Fprintf(svg, `<text x="%.1f" y="%.1f" text-anchor="%s" fill="#333333">%s</text>`+"\n", x, y, anchor, words)
	}
	for tick := across.from; tick <= across.to; tick += across.step {
		rule(x(tick), panelTop, x(tick), bottom)
		label(x(tick), bottom+18, "middle", fmt.Sprint(tick))
	}
	for tick := up.from; tick <= up.to; tick += up.step {
		rule(left, y(float64(tick)), left+panelWidth, y(float64(tick)))
		label(left-8, y(float64(tick))+4, "end", fmt.Sprint(tick))
	}
	label(left, panelTop-8, "start", title)
	label(left+panelWidth/2, bottom+38, "middle", "Demand arrived (% of GPUs)")
	fmt.Fprintf(svg, `<text transform="translate(%.1f %d) rotate(-90)" text-anchor="middle" fill="#333333">GPUs allocated (%%)</text>`+"\n",
		left-42, panelTop+panelHeight/2)
	// The first policy is drawn last, so that it shows where lines coincide.
	for i := len(c.Policies) - 1; i >= 0; i-- {
		fmt.Fprintf(svg, `<polyline fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" points="`, plotColours[i%len(plotColours)])
		for at := across.from; at <= across.to; at++ {
			fmt.Fprintf(svg, "%.1f,%.1f ", x(at), y(c.Policies[i].Allocated[at]))
		}
		svg.WriteString("\"/>\n")
	}
}
