package dataset

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"

	"github.com/croft/croft/internal/core/estimate"
)

// span is where a row lies in its file.
type span struct{ offset, length int64 }

// sampler keeps the places of a uniform sample of rows, and of the largest.
// It draws how many rows to pass over (Li's algorithm L), so most rows cost two comparisons.
type sampler struct {
	size       int
	budget     int64
	rows, next int64
	weight     float64
	kept       []span
	largest    span
	random     *rand.Rand
}

func newSampler(size int, budget int64) *sampler {
	return &sampler{size: size, budget: budget, weight: 1, random: rand.New(rand.NewPCG(1, 2))}
}

func (s *sampler) add(offset, length int64) {
	if length > s.largest.length {
		s.largest = span{offset, length}
	}
	if s.rows++; s.rows >= s.next {
		s.keep(span{offset, length})
	}
}

func (s *sampler) keep(row span) {
	if len(s.kept) < s.size {
		if s.kept = append(s.kept, row); len(s.kept) < s.size {
			return
		}
	} else {
		s.kept[s.random.IntN(s.size)] = row
	}
	s.weight *= math.Exp(-s.random.ExpFloat64() / float64(s.size))
	s.next = s.rows + 1 + int64(-s.random.ExpFloat64()/math.Log1p(-s.weight))
}

// lines treats each line that is not blank as a row. A line may be longer than the buffer.
func (s *sampler) lines(content *io.SectionReader, length func(row []byte) (int, bool)) (estimate.Data, error) {
	buffer := make([]byte, 256<<10)
	var start, at int64
	blank := true
	for {
		n, err := content.Read(buffer)
		for rest := buffer[:n]; len(rest) > 0; {
			end := bytes.IndexByte(rest, '\n')
			if end < 0 {
				at, blank = at+int64(len(rest)), blank && isBlank(rest)
				break
			}
			if at += int64(end); !blank || !isBlank(rest[:end]) {
				s.add(start, at-start)
			}
			at++
			start, blank, rest = at, true, rest[end+1:]
		}
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return estimate.Data{}, err
		}
	}
	if !blank {
		s.add(start, at-start)
	}
	return s.measure(content, length)
}

func isBlank(line []byte) bool {
	for _, b := range line {
		if b > ' ' {
			return false
		}
	}
	return true
}

// measure reads the sampled rows. The share of them that length refuses is taken off the count.
func (s *sampler) measure(content io.ReaderAt, length func(row []byte) (int, bool)) (estimate.Data, error) {
	var buffer []byte
	var failure error
	read := func(row span) (int, bool) {
		if row.length > largestRow {
			return int(row.length / bytesPerToken), true
		}
		buffer = append(buffer[:0], make([]byte, row.length)...)
		if n, err := content.ReadAt(buffer, row.offset); n < len(buffer) {
			failure = err
		}
		return length(bytes.Trim(buffer, " \r\n"))
	}
	// Any start of a shuffled sample is itself a fair one.
	s.random.Shuffle(len(s.kept), func(i, j int) { s.kept[i], s.kept[j] = s.kept[j], s.kept[i] })
	const fewest = 8
	var data estimate.Data
	tried := 0
	for _, row := range s.kept {
		if s.budget <= 0 && tried >= fewest {
			break
		}
		s.budget, tried = s.budget-row.length, tried+1
		if n, ok := read(row); ok {
			data.Lengths, data.Longest = append(data.Lengths, n), max(data.Longest, n)
		}
	}
	if tried > 0 {
		data.Rows = int64(math.Round(float64(s.rows) * float64(len(data.Lengths)) / float64(tried)))
		data.Broken = s.rows - data.Rows
		if n, ok := read(s.largest); ok {
			data.Longest = max(data.Longest, n)
		}
	}
	return data, failure
}
