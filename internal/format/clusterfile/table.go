package clusterfile

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/yamldoc"
)

// A header is the line of a CSV that names its columns. What is above it, such as a title, is passed over.
type header struct {
	line      int
	separator rune
}

// foldColumn gives one spelling to "cpu_milli", "CPU Milli" and "cpuMilli".
func foldColumn(cell string) string {
	return yamldoc.Fold(strings.Join(strings.Fields(strings.Trim(cell, "\"' \t\r\ufeff")), ""))
}

// findHeader looks for a line of which two cells are columns' names, which no line of a YAML or JSON file is.
func findHeader(head string) (header, bool) {
	const mostLines = 30
	var known []string
	for _, k := range []kind{nodeKind(), workloadKind()} {
		known = slices.Concat(known, k.trace, k.keys.Known)
	}
	if !strings.Contains(head, "\n") {
		head = strings.ReplaceAll(head, "\r", "\n")
	}
	lines := strings.SplitN(head, "\n", mostLines+1)
	for i, line := range lines[:min(len(lines), mostLines)] {
		if strings.ContainsAny(line, ":{") || strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		for _, separator := range ",;\t|" {
			cells := slices.DeleteFunc(strings.Split(line, string(separator)), func(cell string) bool { return yamldoc.Match(foldColumn(cell), known) == "" })
			if len(cells) >= 2 {
				return header{i + 1, separator}, true
			}
		}
	}
	return header{}, false
}

// A table is a CSV's columns.
type table struct {
	header
	// names has a column's key, or "" for one that is not read.
	names []string
	trace bool
}

func (s *source) readTable(r io.Reader, h header) {
	lines := bufio.NewReader(r)
	for range h.line - 1 {
		_, _ = lines.ReadString('\n') // findHeader has seen these, and any failure comes again below
	}
	reader := csv.NewReader(lines)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord, reader.TrimLeadingSpace = h.separator, -1, true, h.separator != '\t'
	var t *table
	for {
		cells, err := reader.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			s.Errorf(h.line-1+syntax.StartLine, "%v; put quotes around the whole value, and double those inside it", syntax.Err)
		} else if err != nil && !errors.Is(err, io.EOF) {
			s.Errorf(h.line, "%v; check the file", err)
		}
		if err != nil {
			return
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if line, _ := reader.FieldPos(0); t != nil {
			s.readRow(t, cells, h.line-1+line)
		} else if t = s.readHeader(cells, h); s.Err() != nil {
			return
		}
	}
}

// readHeader takes openb's columns, beside which there may be any others, or else the keys of the YAML form.
func (s *source) readHeader(cells []string, h header) *table {
	t := &table{header: h, names: make([]string, len(cells))}
	t.trace = slices.ContainsFunc(cells, func(cell string) bool {
		return yamldoc.Match(foldColumn(cell), []string{"sn", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli"}) != ""
	})
	known, required := s.kind.keys.Known, []string{"name"}
	if t.trace {
		known, required = s.kind.trace, s.kind.trace[:s.kind.required]
	}
	for i, cell := range cells {
		name := yamldoc.Match(foldColumn(cell), known)
		switch {
		case name != "" && slices.Contains(t.names, name):
			s.Errorf(h.line, "column %q is given twice; keep one", name)
		case name == "" && !t.trace && cell != "" && !strings.HasPrefix(cell, "x-"):
			// It is not passed over, since it may be a misspelt part of a request.
			s.Errorf(h.line, "unknown column %.64q (start its name with x- if it is only a note)%s", cell, refuse.Hint(cell, known))
		}
		t.names[i] = name
	}
	if missing := slices.DeleteFunc(slices.Clone(required), func(name string) bool { return slices.Contains(t.names, name) }); len(missing) > 0 {
		s.Errorf(h.line, "the header lacks %s; a list of %s has the columns %s", strings.Join(missing, ", "), s.kind.many, strings.Join(required, ","))
	}
	return t
}

func (s *source) readRow(t *table, cells []string, line int) {
	filled := len(cells)
	for filled > 0 && cells[filled-1] == "" {
		filled--
	}
	r := &row{table: t, cells: cells, source: s, line: line}
	nameColumn := "name"
	if t.trace {
		nameColumn = s.kind.trace[0]
	}
	e := entry{line: line, name: r.text(nameColumn)}
	switch name := foldColumn(e.name); {
	case filled == 0, strings.HasPrefix(cells[0], "#"), filled == 1 && cells[0] == "```":
		return
	case name == nameColumn && slices.ContainsFunc(cells, func(cell string) bool { return cell != e.name && yamldoc.Match(foldColumn(cell), t.names) != "" }):
		return // the header again, where files were joined
	case slices.Contains([]string{"total", "totals", "grandtotal", "subtotal", "sum"}, strings.TrimSuffix(name, ":")):
		s.Errorf(line, "%q looks like a row of sums; remove it, or rename the %s", e.name, s.kind.one)
		return
	case filled > len(t.names):
		s.Errorf(line, "the row has %d values for %d columns; put quotes around a value with %q in it", filled, len(t.names), t.separator)
		return
	case t.trace && filled == 1:
		s.Errorf(line, "the row has only %.64q; complete it, or remove it", cells[0])
		return
	case t.trace:
		e.row = r
	default:
		for i, cell := range cells[:filled] {
			if key := t.names[i]; key != "" && key != "name" && cell != "" {
				e.pairs = append(e.pairs, yamldoc.Pair{Key: key, Line: line, Value: &yamldoc.Node{Kind: yamldoc.Scalar, Line: line, Text: t.withPoint(cell)}})
			}
		}
	}
	s.add(e)
}

// withPoint rewrites the decimal comma of "1,5GB", which spreadsheets use where they part cells by semicolons.
func (t *table) withPoint(cell string) string {
	const digits = "0123456789"
	whole, rest, _ := strings.Cut(cell, ",")
	decimals := len(rest) - len(strings.TrimLeft(rest, digits))
	if t.separator == ',' || whole == "" || strings.Trim(whole, digits) != "" || decimals == 0 || decimals > 2 && whole != "0" {
		return cell
	}
	return whole + "." + rest
}

// A row is a line of a CSV. It lasts until the next is read.
type row struct {
	*table
	cells  []string
	source *source
	line   int
	failed bool
}

func (r *row) text(column string) string {
	if at := slices.Index(r.names, column); at >= 0 && at < len(r.cells) {
		return r.cells[at]
	}
	return ""
}

// number records an error and gives 0 for anything but a whole number from 0 to most.
func (r *row) number(column string, most int64) int64 {
	text := r.text(column)
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		n, err = formatted(text, r.separator)
	}
	switch {
	case err != nil:
	case n < 0:
		err = fmt.Errorf("%.64q is negative; give 0 or more", text)
	case n > most:
		err = fmt.Errorf("%.64q is too large; give at most %d", text, most)
	default:
		return n
	}
	r.failed = true
	r.source.check(r.line, column, err)
	return 0
}

// formatted reads a whole number as a spreadsheet shows it: 64,000 or 64 000 or 64000.00 or 6.4E+04.
func formatted(text string, separator rune) (int64, error) {
	if text == "" {
		return 0, errors.New("the value is missing; give a number, or 0")
	}
	plain := strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '\'' || r == '’' {
			return -1
		}
		return r
	}, text)
	if at := strings.LastIndexAny(plain, ".,"); at >= 0 {
		mark, other := plain[at:at+1], map[byte]string{'.': ",", ',': "."}[plain[at]]
		switch groups := strings.Split(plain, mark); {
		case !grouped(groups):
			if whole := strings.Split(plain[:at], other); grouped(whole) {
				plain = strings.Join(whole, "") + "." + plain[at+1:]
			} else {
				plain = plain[:at] + "." + plain[at+1:]
			}
		case len(groups) == 2 && groups[1] == "000" && (mark == "." || separator != ','):
			// With any other digits, only thousands would make it a whole number.
			return 0, fmt.Errorf("%q may be %s or %s000; write it with no separator", text, groups[0], groups[0])
		case len(groups) == 2 && mark == "." && separator == ',':
		default:
			plain = strings.Join(groups, "")
		}
	}
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil || value != math.Trunc(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("%.64q is not a whole number; write one such as 1000", text)
	}
	return int64(max(-1, min(value, 1<<62))), nil
}

// grouped reports whether parts are a number's groups of thousands.
func grouped(parts []string) bool {
	for i, part := range parts {
		if i == 0 {
			part = strings.TrimPrefix(part, "-")
		}
		if part == "" || strings.Trim(part, "0123456789") != "" || len(part) > 3 || i > 0 && len(part) < 3 || i == 0 && part[0] == '0' {
			return false
		}
	}
	return true
}
