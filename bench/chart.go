package main

import (
	"fmt"
	"html"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	chartWidth      = 760
	blue, grey, ink = "#1f6feb", "#9aa4af", "#24292f"
)

// A chart is an SVG in the making. It has its own background, so it reads on a dark page too.
type chart struct{ strings.Builder }

func (c *chart) text(x, y float64, anchor, s string) {
	fmt.Fprintf(c, `<text x="%.1f" y="%.1f" text-anchor="%s">%s</text>`+"\n", x, y, anchor, html.EscapeString(s))
}

func (c *chart) box(x, y, width, height float64, fill string) {
	fmt.Fprintf(c, `<rect x="%.1f" y="%.1f" width="%.1f" height="%.1f" fill="%s"/>`+"\n", x, y, width, height, fill)
}

func (c *chart) save(name, title string, height float64) {
	svg := fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" font-family="sans-serif" font-size="13" fill="%s">
<title>%[4]s</title>
<rect width="100%%" height="100%%" fill="white"/>
<text x="16" y="26" font-weight="bold">%[4]s</text>
%s</svg>
`, chartWidth, height, ink, html.EscapeString(title), c.String())
	dir := filepath.Join(*docs, "img")
	check(os.MkdirAll(dir, 0o755))
	check(os.WriteFile(filepath.Join(dir, name+".svg"), []byte(svg), 0o644))
}

// barChart draws a bar for each label, with drip's in colour.
func barChart(name, title string, labels []string, values []float64) {
	const left, top, step = 230.0, 44.0, 22.0
	var c chart
	for i, label := range labels {
		y, width, fill := top+step*float64(i), (chartWidth-left-60)*values[i]/slices.Max(values), grey
		if strings.HasPrefix(label, "drip") {
			fill = blue
		}
		c.text(left-8, y+12, "end", label)
		c.box(left, y, width, 16, fill)
		c.text(left+width+6, y+12, "start", fmt.Sprintf("%.0f", values[i]))
	}
	c.save(name, title, top+step*float64(len(labels))+12)
}
