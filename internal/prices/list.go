package prices

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/pricefeed"
	"github.com/croft/croft/internal/format/yamldoc"
)

const longestListName = 64

// ListName returns the name that a list gets from its file's.
func ListName(path string) string {
	base := filepath.Base(path)
	words := strings.FieldsFunc(strings.ToLower(strings.TrimSuffix(base, filepath.Ext(base))), func(r rune) bool { return !inName(r) })
	if name := strings.TrimLeft(strings.Join(words, "-"), "-"); checkListName(name) == nil {
		return name
	}
	return "own"
}

func inName(r rune) bool {
	return unicode.IsLetter(r) && !unicode.IsUpper(r) || unicode.IsDigit(r) || r == '-' || r == '_'
}

func checkListName(name string) error {
	if name == "" || name[0] == '-' || len(name) > longestListName || strings.ContainsFunc(name, func(r rune) bool { return !inName(r) }) {
		return refuse.Errorf("%.80q cannot name a list; use up to %d lower-case letters, digits, - and _", name, longestListName)
	}
	return nil
}

// Summary describes a user's list that has been read.
type Summary struct {
	Offers   int
	Warnings []string
}

// ReadList streams a user's CSV file, which may be a pipe. Rows with no provider get
// name, and rows with no date get the day on which the file last changed.
func ReadList(path, name string, now time.Time, emit func(price.Offer)) (Summary, error) {
	file, err := os.Open(path)
	if err != nil {
		return Summary{}, yamldoc.Unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return Summary{}, err
	case info.IsDir():
		return Summary{}, refuse.Errorf("%s: this is a folder; name a CSV file", path)
	case info.Mode().IsRegular() && info.ModTime().Before(now):
		now = info.ModTime()
	}
	var summary Summary
	warnings, err := pricefeed.ReadList(file, name, price.Origin{Kind: price.List, Source: name, AsOf: price.Day(now)}, func(o price.Offer) {
		summary.Offers++
		emit(o)
	})
	if err == nil && summary.Offers == 0 {
		err = refuse.Errorf("it has no row with a GPU; each row needs a model, such as H100")
	}
	if err != nil {
		return Summary{}, fmt.Errorf("%s: %w", path, err)
	}
	for _, warning := range warnings {
		summary.Warnings = append(summary.Warnings, path+": "+warning)
	}
	return summary, nil
}

// AddList copies a user's CSV file into the table under name, in place of any list of that name.
func AddList(home, path, name string, now time.Time) (summary Summary, replaced bool, err error) {
	if err := checkListName(name); err != nil {
		return Summary{}, false, err
	}
	table := tablePath(home, price.List, name)
	_, absent := os.Stat(table)
	err = replace(table, func(emit func(price.Offer)) (err error) {
		summary, err = ReadList(path, name, now, emit)
		return err
	})
	return summary, absent == nil, err
}

// RemoveList takes a user's list out of the table.
func RemoveList(home, name string) error {
	names, err := stored(home, price.List)
	if err != nil {
		return err
	}
	if !slices.Contains(names, name) {
		return refuse.Errorf("there is no list %.80q%s", name, refuse.Hint(name, names))
	}
	return os.Remove(tablePath(home, price.List, name))
}
