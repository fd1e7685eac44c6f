package pricefeed

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/refuse"
)

const (
	// sampleSize is how much of a file decides its separator, header and decimal mark.
	sampleSize = 64 << 10
	// titleLines is how many lines may stand above the header.
	titleLines = 20
)

// sheet is a CSV file that is read a row at a time, by column. After a
// failure its methods give zeros, so that a row reads as plain steps.
type sheet struct {
	records *readAhead
	input   *lineGuard
	header  []string
	row     []string
	// ragged allows rows that stop short of the last column.
	ragged bool
	mark   decimalMark
	err    error
}

// column is a position in a row, or missing.
type column int

const missing column = -1

// openSheet finds the header: the first line that isHeader accepts, with any common separator.
func openSheet(r io.Reader, isHeader func(*sheet) bool) (*sheet, error) {
	in := bufio.NewReaderSize(transform.NewReader(r, textunicode.BOMOverride(transform.Nop)), sampleSize)
	peeked, err := in.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	sample, rest := string(peeked), io.Reader(in)
	if !strings.Contains(sample, "\n") {
		sample = strings.ReplaceAll(sample, "\r", "\n")
		rest = transform.NewReader(in, runes.Map(newlineForReturn))
	}
	if strings.HasPrefix(sample, "PK\x03\x04") || strings.Contains(sample, "\x00") {
		return nil, refuse.Errorf("it is not text; save it as CSV, in UTF-8")
	}
	s := &sheet{}
	for skipped, offset := 0, 0; skipped < titleLines && offset < len(sample); skipped++ {
		for _, comma := range ",;\t|" {
			trial := newRecords(strings.NewReader(sample[offset:]), comma)
			header, err := trial.Read()
			if s.header = slices.Clone(header); err != nil || !isHeader(s) {
				continue
			}
			s.mark = markOf(trial)
			_, _ = in.Discard(offset) // it has been peeked at
			s.input = &lineGuard{r: rest}
			rows := newRowReader(s.input, comma, skipped)
			_, err = rows.read()
			s.records = newReadAhead(rows, s.input)
			return s, err
		}
		line, _, _ := strings.Cut(sample[offset:], "\n")
		offset += len(line) + 1
	}
	first, _, _ := strings.Cut(strings.TrimSpace(sample), "\n")
	return nil, &headerError{strings.TrimSpace(first)}
}

func newlineForReturn(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
}

// headerError is the error for a file with no header of the kind wanted.
type headerError struct{ first string }

func (e *headerError) Error() string {
	if e.first == "" {
		return "it is empty"
	}
	return fmt.Sprintf("it lacks the expected header, and starts %.80q", e.first)
}

// lineGuard bounds the length of a line, and remembers the last byte read.
type lineGuard struct {
	r io.Reader
	// run counts the bytes read since the last whole row.
	run  int
	last byte
}

func (g *lineGuard) Read(p []byte) (int, error) {
	if g.run > longestLine {
		return 0, refuse.Errorf("a row is longer than 1 MiB; look for a quote that is never closed")
	}
	n, err := g.r.Read(p)
	if g.run += n; n > 0 {
		g.last = p[n-1]
	}
	return n, err
}

// fold makes "GPU count", "gpu_count" and "GpuCount" one name.
func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// column finds the first of names that the header has.
func (s *sheet) column(names ...string) column {
	for _, name := range names {
		name = fold(name)
		if i := slices.IndexFunc(s.header, func(title string) bool { return fold(title) == name }); i >= 0 {
			return column(i)
		}
	}
	return missing
}

func (s *sheet) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return s.column(name) == missing })
}

// next moves to the next row that has something in it. It reports false at the end, and after a failure.
func (s *sheet) next() bool {
	for s.err == nil {
		var err error
		s.row, err = s.records.read()
		if err != nil {
			s.stop(err)
			return false
		}
		switch {
		case !slices.ContainsFunc(s.row, filled) || strings.HasPrefix(s.row[0], "#"):
		case len(s.row) > len(s.header) && slices.ContainsFunc(s.row[len(s.header):], filled):
			s.failf("it has %d values for %d columns; put quotes around a value that has a %q in it", len(s.row), len(s.header), s.records.rows.quoted.Comma)
		case len(s.row) < len(s.header) && !s.ragged:
			s.failf("it has %d values for %d columns, as if cut off", len(s.row), len(s.header))
		default:
			return true
		}
	}
	return false
}

func filled(value string) bool { return strings.TrimSpace(value) != "" }

func (s *sheet) stop(err error) {
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		s.err = refuse.Errorf("line %d: %w; a value with a quote in it goes inside quotes, with its own doubled", s.records.line, syntax.Err)
	} else if !errors.Is(err, io.EOF) {
		s.err = err
	}
}

// finish returns the first failure. A feed's writer ends every line, so a download without that ending was cut off.
func (s *sheet) finish(downloaded bool) error {
	if s.err == nil && downloaded && s.input.last != '\n' {
		return errors.New("it is cut off in the middle of a line")
	}
	return s.err
}

func (s *sheet) failf(format string, args ...any) {
	if s.err == nil {
		s.err = refuse.Errorf("line %d: %s", s.records.line, fmt.Sprintf(format, args...))
	}
}

// reject fails the row for one of its values.
func (s *sheet) reject(c column, why string) {
	s.failf("%s %.40q %s", strings.TrimSpace(s.header[c]), s.text(c), why)
}

// raw returns a value as it was written.
func (s *sheet) raw(c column) string {
	if c == missing || int(c) >= len(s.row) {
		return ""
	}
	return s.row[c]
}

// longestName bounds a value that is kept.
const longestName = 200

// text returns a value, and "" for the marks that people and programs put for none.
func (s *sheet) text(c column) string {
	value := s.raw(c)
	if value == "" {
		return ""
	}
	value = strings.TrimSpace(value)
	switch value {
	case "-", "–", "—", "?", "n/a", "N/A", "#N/A", "null", "NULL", "None", "none", "nan", "NaN", `\N`, "unknown":
		return ""
	}
	return value
}

// name returns a value that is to be kept.
func (s *sheet) name(c column) string {
	value := s.text(c)
	if len(value) > longestName {
		s.reject(c, "is too long for a name")
	}
	return value
}

func (s *sheet) yes(c column) bool {
	switch strings.ToLower(s.text(c)) {
	case "true", "t", "yes", "y", "1", "x", "spot":
		return true
	case "", "false", "f", "no", "n", "0", "on-demand":
	default:
		s.reject(c, "is neither true nor false")
	}
	return false
}
