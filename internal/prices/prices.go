// Package prices keeps the price table: the rows built into croft, those that a
// refresh has downloaded, and users' own lists. The last two are files in croft's
// state folder, each of which is replaced whole or not at all.
package prices

import (
	_ "embed" // the built-in table
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/format/pricefeed"
)

//go:embed builtin.prices
var builtIn string

const extension = ".prices"

// folder is where a state folder keeps tables of one kind: a file for each provider, or for each list.
func folder(home string, kind price.Kind) string {
	return filepath.Join(home, "prices", string(kind)+"s")
}

func tablePath(home string, kind price.Kind, name string) string {
	return filepath.Join(folder(home, kind), name+extension)
}

// Load returns every offer, as Each gives them.
func Load(home string) ([]price.Offer, error) {
	var offers []price.Offer
	if err := Each(home, func(o price.Offer) { offers = append(offers, o) }); err != nil {
		return nil, err
	}
	return offers, nil
}

// Each streams the table of the state folder home, which need not exist. A provider's
// refreshed rows stand in for its built-in ones, and users' lists add to both. It writes nothing.
func Each(home string, emit func(price.Offer)) error {
	refreshed, err := stored(home, price.Feed)
	if err != nil {
		return err
	}
	lists, err := stored(home, price.List)
	if err != nil {
		return err
	}
	err = pricefeed.ReadTable(strings.NewReader(builtIn), price.BuiltIn, func(o price.Offer) {
		if !slices.Contains(refreshed, o.Provider) {
			emit(o)
		}
	})
	for _, provider := range refreshed {
		err = errors.Join(err, readStored(home, price.Feed, provider, emit))
	}
	for _, name := range lists {
		err = errors.Join(err, readStored(home, price.List, name, emit))
	}
	return err
}

// stored returns the names of the tables of one kind, sorted.
func stored(home string, kind price.Kind) ([]string, error) {
	entries, err := os.ReadDir(folder(home, kind))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reading prices: %w", err)
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), extension); ok && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, nil
}

func readStored(home string, kind price.Kind, name string, emit func(price.Offer)) error {
	path := tablePath(home, kind, name)
	switch err := readTable(path, kind, emit); {
	case err == nil:
		return nil
	case errors.Is(err, pricefeed.ErrNewer):
		return newerError(path, err)
	case kind == price.Feed:
		return fmt.Errorf("%s: %w; `croft offers refresh --provider %s` replaces it, and deleting it brings back the built-in prices", path, err, name)
	default:
		return fmt.Errorf("%s: %w; add the list again, or run `croft offers remove %s`", path, err, name)
	}
}
