// Package dataset counts the rows of training data, and the tokens in a sample of them.
// Files are streamed, and the same file always gives the same sample.
package dataset

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
)

const (
	sampleRows = 2000
	// sampleBytes bounds the rows that are parsed, and largestRow the one row that is.
	sampleBytes = 4 << 20
	largestRow  = 4 << 20
	// unseenFactor is the room left for rows longer than any in a sample, where the longest cannot be found.
	unseenFactor = 2
)

// IsDataFile reports whether a name ends as the files that ReadFile reads do.
func IsDataFile(path string) bool {
	return slices.Contains([]string{".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".txt"}, strings.ToLower(filepath.Ext(path)))
}

// ReadFile reads JSONL, JSON, CSV, Parquet or text. It is one of so many files that share the
// sample. Blank and broken lines are not rows. Errors do not repeat the path.
func ReadFile(path string, files int) (estimate.Data, error) {
	info, err := os.Stat(path)
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return estimate.Data{}, inner.Err
	}
	if err != nil || !info.Mode().IsRegular() {
		return estimate.Data{}, errors.New("it is not a regular file")
	}
	file, err := os.Open(path)
	if err != nil {
		return estimate.Data{}, errors.Unwrap(err)
	}
	defer func() { _ = file.Close() }()
	return Read(io.NewSectionReader(file, 0, info.Size()), strings.ToLower(filepath.Ext(path)), files)
}

// Read is ReadFile for content whose name has this extension.
func Read(content *io.SectionReader, extension string, files int) (data estimate.Data, err error) {
	head := make([]byte, 4096)
	n, _ := content.ReadAt(head, 0) // a failure here repeats below
	head = head[:n]
	if rest, ok := bytes.CutPrefix(head, []byte("\xef\xbb\xbf")); ok {
		head, content = rest, io.NewSectionReader(content, 3, content.Size()-3)
	}
	s := newSampler(max(16, sampleRows/files), sampleBytes/int64(files))
	start := bytes.TrimSpace(head)
	switch {
	case extension == ".parquet":
		data, err = readParquet(content, s.size)
	case bytes.HasPrefix(head, []byte("version https://git-lfs")):
		err = errors.New("it is a Git LFS pointer; run `git lfs pull`")
	case bytes.IndexByte(head, 0) >= 0:
		err = errors.New("it is not UTF-8 text; unpack it, or save it as UTF-8")
	case bytes.IndexByte(start, '\r') >= 0 && bytes.IndexByte(head, '\n') < 0 && !bytes.HasPrefix(start, []byte("[")):
		err = errors.New("its lines end in a bare carriage return; save it with LF or CRLF")
	case extension == ".csv", extension == ".tsv":
		data, err = readCSV(content, head, s)
	case extension == ".txt":
		data, err = s.lines(content, func(line []byte) (int, bool) { return count(string(line)) + 1, true })
	case bytes.HasPrefix(start, []byte("[")):
		data, err = readArray(content, s)
	case bytes.HasPrefix(start, []byte("{")), extension == ".jsonl", extension == ".ndjson", extension == ".json":
		data, err = s.lines(content, jsonRow)
	default:
		err = errors.New("croft reads .jsonl, .json, .csv, .parquet and .txt")
	}
	if err == nil && data.Broken > data.Rows {
		err = errors.New("most of its lines are not JSON; write one object on each line, or one array of objects")
	} else if err == nil && data.Rows == 0 {
		err = errors.New("it has no rows that a trainer could read")
	}
	return data, err
}

// readArray reads a file that is one JSON array.
func readArray(content *io.SectionReader, s *sampler) (estimate.Data, error) {
	decoder := json.NewDecoder(content)
	_, err := decoder.Token()
	var row json.RawMessage
	for err == nil && decoder.More() {
		if err = decoder.Decode(&row); err == nil {
			s.add(decoder.InputOffset()-int64(len(row)), int64(len(row)))
		}
	}
	if err == nil {
		_, err = decoder.Token()
	}
	if err != nil {
		return estimate.Data{}, fmt.Errorf("its JSON is broken after row %d: %w", s.rows, err)
	}
	return s.measure(content, jsonRow)
}

// Sampled describes a dataset of so many rows from some of them, each a JSON object.
func Sampled(rows int64, sample []json.RawMessage) estimate.Data {
	data := estimate.Data{Rows: rows}
	for _, row := range sample {
		if length, ok := jsonRow(row); ok {
			data.Lengths = append(data.Lengths, length)
		}
	}
	return withRoom(data)
}

// withRoom sets Longest from a sample alone.
func withRoom(data estimate.Data) estimate.Data {
	if len(data.Lengths) > 0 {
		if data.Longest = slices.Max(data.Lengths); int64(len(data.Lengths)) < data.Rows {
			data.Longest *= unseenFactor
		}
	}
	return data
}

// Join makes one dataset of several, each with the share of the sample that its rows earn.
// A part with no sample is taken to be like the others.
func Join(parts []estimate.Data) estimate.Data {
	if len(parts) == 1 {
		return parts[0]
	}
	var all estimate.Data
	var sampled float64
	for _, part := range parts {
		all.Rows, all.Longest = all.Rows+part.Rows, max(all.Longest, part.Longest)
		if all.Broken += part.Broken; len(part.Lengths) > 0 {
			sampled += float64(part.Rows)
		}
	}
	var earned float64
	for _, part := range parts {
		if len(part.Lengths) == 0 || part.Rows == 0 {
			continue
		}
		earned += min(sampleRows, sampled) * float64(part.Rows) / sampled
		sorted, draws := slices.Sorted(slices.Values(part.Lengths)), int(math.Round(earned))-len(all.Lengths)
		for i := range draws {
			all.Lengths = append(all.Lengths, sorted[(2*i+1)*len(sorted)/(2*draws)])
		}
	}
	return all
}
