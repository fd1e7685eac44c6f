// Package durable flushes what was written to disk.
package durable

import (
	"errors"
	"os"
)

// Folder flushes a folder's entries.
func Folder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
