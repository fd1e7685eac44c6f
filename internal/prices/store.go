package prices

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/format/pricefeed"
)

// abandonedAfter is the age at which a half-written table cannot belong to a running command.
const abandonedAfter = 24 * time.Hour

// replace stores the offers that fill gives as the table at path. If fill fails, or croft is
// killed, the old table stays. One that a newer croft wrote is never replaced.
func replace(path string, fill func(emit func(price.Offer)) error) (err error) {
	if err := checkNotNewer(path); err != nil {
		return err
	}
	dir := filepath.Dir(path)
	file, err := scratchFile(dir)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			discard(file)
		}
	}()
	table := pricefeed.NewTableWriter(file)
	if err := fill(table.Add); err != nil {
		return err
	}
	if err := errors.Join(table.Close(), file.Sync(), file.Close()); err != nil {
		return fmt.Errorf("storing prices: %w", err)
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return fmt.Errorf("storing prices: %w", err)
	}
	// Some file systems cannot sync a folder, and either table is whole.
	if folder, err := os.Open(dir); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
	return nil
}

// scratchFile makes a file in dir that readers pass over, and clears away those that killed commands left.
func scratchFile(dir string) (*os.File, error) {
	const pattern = ".partial-*"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("storing prices: %w", err)
	}
	left, _ := filepath.Glob(filepath.Join(dir, pattern)) // at worst they stay
	for _, path := range left {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > abandonedAfter {
			_ = os.Remove(path)
		}
	}
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return nil, fmt.Errorf("storing prices: %w", err)
	}
	return file, nil
}

func discard(file *os.File) { _, _ = file.Close(), os.Remove(file.Name()) }

func checkNotNewer(path string) error {
	if err := readTable(path, price.Feed, func(price.Offer) {}); errors.Is(err, pricefeed.ErrNewer) {
		return newerError(path, err)
	}
	return nil
}

func newerError(path string, err error) error {
	return fmt.Errorf("%s: %w; upgrade croft, or set CROFT_HOME to another folder", path, err)
}

func readTable(path string, kind price.Kind, emit func(price.Offer)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return pricefeed.ReadTable(file, kind, emit)
}
