package pricefeed

// batchRows is enough rows to make handing them over cheap.
const batchRows = 2048

// readAhead splits the next batch of rows on another core while this one is
// being used. If it is abandoned, the read under way ends by itself.
type readAhead struct {
	rows  *rowReader
	input *lineGuard
	// line is where the last row returned began.
	line int

	current *rowBatch
	at      int
	next    chan *rowBatch
}

// rowBatch has its rows' values end to end, and then perhaps the error that followed them.
type rowBatch struct {
	values      []string
	ends, lines []int
	err         error
	errLine     int
}

func newReadAhead(rows *rowReader, input *lineGuard) *readAhead {
	return &readAhead{rows: rows, input: input, line: rows.line, current: &rowBatch{}}
}

// read returns the next row, which a later call overwrites.
func (r *readAhead) read() ([]string, error) {
	for r.at == len(r.current.ends) {
		if r.current.err != nil {
			r.line = r.current.errLine
			return nil, r.current.err
		}
		if r.next == nil {
			r.next = make(chan *rowBatch, 1)
			r.fill(&rowBatch{})
		}
		used := r.current
		if r.current, r.at = <-r.next, 0; r.current.err == nil {
			go r.fill(used)
		}
	}
	b, start := r.current, 0
	if r.at > 0 {
		start = b.ends[r.at-1]
	}
	end := b.ends[r.at]
	r.line = b.lines[r.at]
	r.at++
	return b.values[start:end:end], nil
}

func (r *readAhead) fill(b *rowBatch) {
	b.values, b.ends, b.lines = b.values[:0], b.ends[:0], b.lines[:0]
	for size := 0; len(b.ends) < batchRows && size < longestLine; {
		row, err := r.rows.read()
		size, r.input.run = size+r.input.run, 0
		if err != nil {
			b.err, b.errLine = err, r.rows.line
			break
		}
		b.values = append(b.values, row...)
		b.ends, b.lines = append(b.ends, len(b.values)), append(b.lines, r.rows.line)
	}
	r.next <- b
}
