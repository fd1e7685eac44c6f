package dataset

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
)

// readCSV reads a table whose first line names its columns, as trainers do. A cell may hold line breaks.
func readCSV(content *io.SectionReader, head []byte, s *sampler) (estimate.Data, error) {
	first, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n"))
	comma := slices.MaxFunc([]byte(",;\t"), func(a, b byte) int { return bytes.Count(first, []byte{a}) - bytes.Count(first, []byte{b}) })
	open := func(text io.Reader) *csv.Reader {
		table := csv.NewReader(text)
		table.Comma, table.FieldsPerRecord, table.LazyQuotes, table.ReuseRecord = rune(comma), -1, true, true
		return table
	}
	var header []string
	for table := open(content); ; {
		start := table.InputOffset()
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		switch {
		case err != nil:
			return estimate.Data{}, err
		case blank(cells):
		case header == nil && len(cells) > 1 && blank(cells[1:]): // a spreadsheet's title
		case header == nil:
			header = slices.Clone(cells)
		case len(cells) > len(header) && !blank(cells[len(header):]):
			line, _ := table.FieldPos(0)
			return estimate.Data{}, fmt.Errorf("line %d has %d cells, and the line of column names %d", line, len(cells), len(header))
		default:
			s.add(start, table.InputOffset()-start)
		}
	}
	return s.measure(content, func(line []byte) (int, bool) {
		cells, err := open(bytes.NewReader(line)).Read()
		in := row{}
		for i, key := range header {
			if c := in.column(key); i < len(cells) {
				c.add("", cells[i])
			}
		}
		return rowLength(in), err == nil
	})
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
