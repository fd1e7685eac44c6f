package deadline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/croft/croft/internal/durable"
	"github.com/croft/croft/internal/runner/spool"
)

// folder is an allocation's place in croft's home. Beside these files it has a log, as a spool does.
type folder string

const (
	planFile    = "plan.json"
	stopsFile   = "stops.json"
	journalFile = "journal.jsonl"
)

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// save replaces a file whole, and returns once it is on disk.
func save[T any](f folder, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	partial := f.path(name + ".new")
	if err := writeAt(partial, data, 0); err != nil {
		return err
	}
	if err := os.Rename(partial, f.path(name)); err != nil {
		return err
	}
	return errors.Join(durable.Folder(string(f)), durable.Folder(filepath.Dir(string(f))))
}

func load[T any](f folder, name string, into *T) error {
	data, err := os.ReadFile(f.path(name))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", f.path(name), err)
	}
	return nil
}

// writeAt puts data on disk in place of all that a file has from an offset on.
func writeAt(path string, data []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = file.Truncate(offset); err == nil {
		_, err = file.WriteAt(data, offset)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

// prune leaves only the log.
func (f folder) prune() error {
	for _, name := range []string{planFile, stopsFile, journalFile} {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return spool.Dir(f).Prune()
}
