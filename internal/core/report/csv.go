package report

import (
	"encoding/csv"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Column is one of the texts that tell rows apart.
type Column struct {
	Title string
	Of    func(*Row) string
}

// Columns returns those of the report's rows. A job comes with its name and its owner.
func (r *Report) Columns() (columns []Column) {
	for _, key := range r.By {
		switch key {
		case Person:
			columns = append(columns, personColumn)
		case Queue:
			columns = append(columns, Column{"queue", func(r *Row) string { return r.Queue }})
		case Fleet:
			columns = append(columns, Column{"fleet", func(r *Row) string { return r.Fleet }})
		case Job:
			columns = append(columns, Column{"job", func(r *Row) string { return r.Job }}, Column{"name", func(r *Row) string { return r.Name }})
			if !slices.Contains(r.By, Person) {
				columns = append(columns, personColumn)
			}
		}
	}
	return columns
}

var personColumn = Column{"person", func(r *Row) string { return r.Person }}

// WriteCSV writes the rows under a header. An idle share that was not measured is empty.
func (r *Report) WriteCSV(to io.Writer) error {
	w, columns := csv.NewWriter(to), r.Columns()
	var record []string
	for _, c := range columns {
		record = append(record, c.Title)
	}
	err := w.Write(append(record, "gpu_hours", "idle_share", "cost_usd", "cpu_hours", "measured_gpu_hours", "idle_is_whole_card", "jobs"))
	for i := 0; i < len(r.Rows) && err == nil; i++ {
		row, idle := &r.Rows[i], ""
		if row.IdleShare != nil {
			idle = number(*row.IdleShare)
		}
		record = record[:0]
		for _, c := range columns {
			record = append(record, asText(c.Of(row)))
		}
		record = append(record, number(row.GPUHours), idle, string(row.Cost.Append(nil)), number(row.CPUHours), number(row.MeasuredGPUHours),
			strconv.FormatBool(row.IdleIsWholeCard), strconv.Itoa(row.Jobs))
		err = w.Write(record)
	}
	w.Flush()
	return w.Error()
}

// number has no exponent, which not every spreadsheet reads.
func number(value float64) string {
	return strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(value, 'f', 9, 64), "0"), ".")
}

// asText puts an apostrophe where a spreadsheet could take what follows for a formula: at the
// start, and after a semicolon or a tab, at which one that is set up for another country splits cells.
func asText(text string) string {
	var safe strings.Builder
	starts := true
	for i, c := range text {
		if starts && strings.ContainsRune("=+-@＝＋－＠", c) || i == 0 && (c == '\t' || c == '\r') {
			safe.WriteByte('\'')
		}
		safe.WriteRune(c)
		starts = strings.ContainsRune(";\t\r\n", c) || starts && (unicode.IsSpace(c) || c == '"')
	}
	return safe.String()
}
