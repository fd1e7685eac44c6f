package pricefeed

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"strings"
)

// rowReader reads CSV rows. It splits a line with no quote in it by itself, which is
// much quicker, and leaves every other to encoding/csv, which shares its buffer.
type rowReader struct {
	in     *bufio.Reader
	quoted *csv.Reader
	row    []string
	// line is where the last row began. Of the lines read, quoted has seen quotedLines, and not plainLines.
	line, plainLines, quotedLines int
}

func newRecords(r io.Reader, comma rune) *csv.Reader {
	records := csv.NewReader(r)
	records.Comma, records.FieldsPerRecord, records.ReuseRecord, records.TrimLeadingSpace = comma, -1, true, comma != '\t'
	return records
}

// newRowReader reads what is left of a file after its first skipped lines. The separator must be ASCII.
func newRowReader(r io.Reader, comma rune, skipped int) *rowReader {
	in := bufio.NewReaderSize(r, sampleSize)
	return &rowReader{in: in, quoted: newRecords(in, comma), plainLines: skipped}
}

// read returns the next row, which the call after it overwrites. Values may keep their leading spaces.
func (r *rowReader) read() ([]string, error) {
	buffered, _ := r.in.Peek(r.in.Buffered()) // it reads nothing
	end := bytes.IndexByte(buffered, '\n')
	if end < 0 || bytes.IndexByte(buffered[:end], '"') >= 0 {
		return r.readQuoted()
	}
	line := strings.TrimSuffix(string(buffered[:end]), "\r")
	_, _ = r.in.Discard(end + 1) // it is buffered
	r.plainLines++
	r.line = r.plainLines + r.quotedLines
	row, start, comma := r.row[:0], 0, byte(r.quoted.Comma)
	for i := range len(line) {
		if line[i] == comma {
			row, start = append(row, line[start:i]), i+1
		}
	}
	row = append(row, line[start:])
	r.row = row
	return row, nil
}

func (r *rowReader) readQuoted() ([]string, error) {
	row, err := r.quoted.Read()
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		r.line = r.plainLines + syntax.StartLine
	} else if err == nil {
		first, _ := r.quoted.FieldPos(0)
		last, _ := r.quoted.FieldPos(len(row) - 1)
		r.line, r.quotedLines = r.plainLines+first, last+strings.Count(row[len(row)-1], "\n")
	}
	return row, err
}
