package cli

import (
	"slices"
	"strings"
)

// cell is a table's text, as the user gave it.
type cell struct {
	text   string
	colour colour
}

func text(s string) cell { return cell{text: s} }

// table lines up rows under a header, leaving out columns with nothing in them.
type table struct {
	indent string
	header []string
	rows   [][]cell
	// wrap lets the last column run past the terminal's edge, rather than be cut.
	wrap bool
}

func (t *table) add(row ...cell) {
	for i := range row {
		row[i].text = printable(row[i].text)
	}
	t.rows = append(t.rows, row)
}

const (
	columnGap = "  "
	// widestColumn keeps one long value from pushing the rest off a terminal.
	widestColumn = 44
	narrowestEnd = 16
)

func (a *app) printTable(t *table) {
	if len(t.rows) == 0 {
		return
	}
	widths := make([]int, len(t.rows[0]))
	for _, row := range t.rows {
		for i, c := range row {
			widths[i] = max(widths[i], columns(c.text))
		}
	}
	rows := t.rows
	if t.header != nil {
		header := make([]cell, len(widths))
		for i, title := range t.header {
			if header[i] = (cell{title, dim}); widths[i] > 0 {
				widths[i] = max(widths[i], len(title))
			}
		}
		rows = slices.Insert(rows, 0, header)
	}
	for len(widths) > 1 && widths[len(widths)-1] == 0 {
		widths = widths[:len(widths)-1]
	}
	if limit := a.screen.width(); limit > 0 {
		t.fit(widths, limit)
	}
	for _, row := range rows {
		line := t.indent
		for i, width := range widths {
			if width > 0 {
				shown := shorten(row[i].text, width)
				line += a.screen.paint(row[i].colour, shown) + strings.Repeat(" ", width-columns(shown)) + columnGap
			}
		}
		a.printf("%s\n", strings.TrimRight(line, " "))
	}
}

func (t *table) fit(widths []int, limit int) {
	last := len(widths) - 1
	limit -= len(t.indent)
	for i, width := range widths[:last] {
		if width > 0 {
			widths[i] = min(width, widestColumn)
			limit -= widths[i] + len(columnGap)
		}
	}
	if !t.wrap {
		widths[last] = min(widths[last], max(narrowestEnd, limit))
	}
}
