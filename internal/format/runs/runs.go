// Package runs reads a CSV table of training runs, one to a row, with or without their measurements.
package runs

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
)

// ReadFile is Read on a file.
func ReadFile(path string) ([]estimate.Run, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, refuse.Errorf("%w; check the path", err)
	}
	defer func() { _ = file.Close() }()
	return Read(path, file)
}

// Read gives every row's run, or a refusal that names the line and column of each of the first few faults.
func Read(name string, r io.Reader) ([]estimate.Run, error) {
	text := bufio.NewReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	table := csv.NewReader(text)
	table.Comma, table.FieldsPerRecord, table.LazyQuotes = separator(text), -1, true
	table.TrimLeadingSpace = table.Comma != '\t'
	const mostFaults = 10
	var (
		header []string
		runs   []estimate.Run
		faults []error
	)
	for len(faults) < mostFaults {
		cells, err := table.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, refuse.Errorf("%s: %w", name, err)
		}
		line, _ := table.FieldPos(0)
		switch {
		case strings.TrimSpace(strings.Join(cells, "")) == "":
		case header == nil && strings.Contains(strings.Join(cells, ""), "\r"):
			return nil, refuse.Errorf("%s:%d: lines end in a bare carriage return; save the file with LF or CRLF", name, line)
		case header == nil:
			header = readHeader(cells)
		default:
			in := row{header: header, cells: cells}
			if runs = append(runs, in.run(line)); in.fault != nil {
				faults = append(faults, refuse.Errorf("%s:%d: %w", name, line, in.fault))
			}
		}
	}
	if header == nil {
		return nil, refuse.Errorf("%s: no line names the columns gpu and seq_len; the table needs a header such as id,model,method,gpu,seq_len,micro_batch", name)
	}
	return runs, errors.Join(faults...)
}

// separator is whichever of the comma, semicolon and tab the start of the file has most of.
func separator(text *bufio.Reader) rune {
	start, _ := text.Peek(text.Size()) // a shorter file gives what it has
	return slices.MaxFunc([]rune{',', ';', '\t'}, func(a, b rune) int {
		return bytes.Count(start, []byte{byte(a)}) - bytes.Count(start, []byte{byte(b)})
	})
}

// readHeader gives nil for a line that is not the header, such as a title above it.
func readHeader(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.Join(strings.Fields(strings.ReplaceAll(strings.ToLower(cell), "-", " ")), "_")
	}
	if slices.Contains(cells, "gpu") && slices.Contains(cells, "seq_len") {
		return cells
	}
	return nil
}
