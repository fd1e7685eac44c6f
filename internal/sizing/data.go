package sizing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/tokens"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/dataset"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/hub"
)

// AssumedRows is the size of a dataset that cannot be read.
const AssumedRows = 10_000

func (s *sizer) data(ctx context.Context, stated Stated) error {
	p := &s.Plan
	length := cmp.Or(p.SeqLen, estimate.UnknownLength)
	if stated.Tokens > 0 {
		each := int64(length * p.Objective.Sequences())
		p.Data = estimate.Data{Rows: (stated.Tokens + each - 1) / each}
		return nil
	}
	if stated.Rows == 0 || stated.RowTokens == 0 {
		s.measure(ctx, stated.Rows == 0)
	}
	p.Data.Rows = cmp.Or(stated.Rows, p.Data.Rows)
	const smallVocabulary = 64_000
	switch s.LengthsAssumed = stated.RowTokens == 0 && len(p.Data.Lengths) == 0; {
	case stated.RowTokens > 0:
		p.Data.Lengths, p.Data.Longest = []int{stated.RowTokens}, stated.RowTokens
	case s.LengthsAssumed:
		s.warnf("no rows were read, so each is taken to have %s; --row-tokens corrects that", unit.Count(length, "token"))
	case p.Shape.Vocab < smallVocabulary:
		s.warnf("tokens were counted with %s; this model's smaller vocabulary will make more of them", tokens.Name)
	}
	if (s.RowsAssumed || s.LengthsAssumed) && (p.Steps == 0 || s.LengthsAssumed && !p.Packing) {
		p.Doubts = append(p.Doubts, "the amount of data is assumed")
	}
	if p.Data.Rows < 1 {
		return refuse.Errorf("no rows are left to train on; hold out less for validation, or add data")
	}
	return nil
}

func (s *sizer) measure(ctx context.Context, rowsMatter bool) {
	sources := s.config.Sources
	if len(sources) == 0 && rowsMatter {
		s.Plan.Data.Rows, s.RowsAssumed = AssumedRows, true
		s.warnf("no data is named, so this assumes %s; give --data, --rows or --tokens", unit.Count(AssumedRows, "row"))
		return
	}
	var parts []estimate.Data
	for _, source := range sources {
		part, err := s.source(ctx, source)
		if err != nil && rowsMatter {
			limited := ""
			if source.Limit > 0 && source.Limit < AssumedRows {
				limited = fmt.Sprintf(", of which the config uses %s", unit.Thousands(int(source.Limit)))
			}
			part, s.RowsAssumed = estimate.Data{Rows: AssumedRows}, true
			s.warnf("cannot read the dataset %s (%v), so this assumes %s%s; --rows corrects that", source.Path, err, unit.Count(AssumedRows, "row"), limited)
		} else if err != nil {
			s.warnf("cannot read the dataset %s (%v)", source.Path, err)
		}
		if part.Broken > 0 {
			s.warnf("left out about %s of %s that could not be read as JSON", unit.Count(int(part.Broken), "line"), source.Path)
		}
		part.Rows = min(part.Rows, cmp.Or(source.Limit, part.Rows))
		parts = append(parts, part)
	}
	data := dataset.Join(parts)
	switch held := s.config.Validation; {
	case s.RowsAssumed && len(parts) == 1: // the assumption is of rows that are trained on
	case held >= 1:
		data.Rows -= int64(held)
	default:
		data.Rows = int64(float64(data.Rows)*(1-held) + 1e-6)
	}
	s.Plan.Data = data
}

func (s *sizer) source(ctx context.Context, source trainer.Source) (data estimate.Data, err error) {
	if source.Unreadable != "" {
		return data, errors.New(source.Unreadable)
	}
	split, slice, _ := strings.Cut(cmp.Or(source.Split, "train"), "[")
	path := s.config.Locate(source.Path)
	if _, missing := os.Stat(path); missing != nil && hub.IsName(source.Path) && !dataset.IsDataFile(path) {
		var found hub.Split
		found, err = s.hub.Dataset(ctx, source.Path, source.Subset, split)
		data = dataset.Sampled(found.Rows, found.Sample)
	} else {
		data, err = readFiles(dataFiles(path, split))
	}
	if err == nil && slice != "" {
		data.Rows, err = sliced(data.Rows, slice)
	}
	return data, err
}

func readFiles(files []string) (estimate.Data, error) {
	if len(files) == 0 {
		return estimate.Data{}, errors.New("it holds no .jsonl, .json, .csv, .parquet or .txt files")
	}
	parts := make([]estimate.Data, len(files))
	for i, file := range files {
		var err error
		if parts[i], err = dataset.ReadFile(file, len(files)); err != nil {
			if len(files) > 1 {
				err = fmt.Errorf("%s: %w", file, err)
			}
			return estimate.Data{}, err
		}
	}
	return dataset.Join(parts), nil
}

// dataFiles expands a folder or a glob. Where some of a folder's files are named for the split, it gives only those.
func dataFiles(path, split string) []string {
	info, err := os.Stat(path)
	if matches, _ := filepath.Glob(path); err != nil && len(matches) > 0 {
		return matches
	}
	if err != nil || !info.IsDir() {
		return []string{path}
	}
	var all, named []string
	_ = fs.WalkDir(os.DirFS(path), ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be listed is not trained on
		hidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		metadata := slices.Contains([]string{"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"}, filepath.Base(name))
		if err == nil && entry.IsDir() && hidden {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && !hidden && !metadata && dataset.IsDataFile(name) {
			if all = append(all, filepath.Join(path, name)); strings.Contains(name, split) {
				named = append(named, filepath.Join(path, name))
			}
		}
		return nil
	})
	if len(named) > 0 {
		return named
	}
	return all
}

// sliced applies what follows the bracket of a split, such as ":20%]" or "100:-5]".
func sliced(rows int64, slice string) (int64, error) {
	from, to, ok := strings.Cut(strings.TrimSuffix(slice, "]"), ":")
	bound := func(text string, otherwise int64) int64 {
		text, percent := strings.CutSuffix(strings.TrimSpace(text), "%")
		n, err := strconv.ParseInt(text, 10, 48)
		if text == "" {
			return otherwise
		}
		if ok = ok && err == nil; percent {
			n = int64(math.Round(float64(max(-100, min(n, 100))) * float64(rows) / 100))
		}
		if n < 0 {
			n += rows
		}
		return max(0, min(n, rows))
	}
	n := bound(to, rows) - bound(from, 0)
	if !ok {
		return 0, fmt.Errorf("croft does not understand the slice %.64q", "["+slice)
	}
	return max(0, n), nil
}
