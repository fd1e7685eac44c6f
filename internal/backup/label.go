// Package backup copies a running server's home, and makes a home of such a copy again.
//
// A backup travels as a tar stream, from each deputy to the server and from the server to the command.
// Neither reader trusts it. A home that has a label is a backup: its server only answers questions,
// since two that acted would end each other's machines and run the queue twice.
package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/store"
)

const (
	labelFile = "backup.json"
	keyFile   = "secret.key"
	// partialPrefix starts the name of a backup that is being written.
	partialPrefix = ".croft-backup-"
)

// Inert is why a backup takes no change.
const Inert = "this home is a backup, which is only for looking at; `croft restore` makes it the farm, once the original is gone"

// Label says what a backup is of.
type Label struct {
	Host    string    `json:"host"`
	Home    string    `json:"home"`
	Version string    `json:"version"`
	TakenAt time.Time `json:"taken_at"`
	// Account is the server's own.
	Account ledger.Owner `json:"uid"`
	// SecretKey says that the key of the secrets is in it.
	SecretKey bool `json:"secret_key"`
}

// Is reports whether a home is a backup.
func Is(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, labelFile))
	return err == nil
}

// ReadLabel reads that of a backup.
func ReadLabel(dir string) (l Label, err error) {
	path := filepath.Join(dir, labelFile)
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &l)
	}
	if err == nil && !filepath.IsAbs(l.Home) {
		err = errors.New("it names no home")
	}
	if err != nil {
		return l, fmt.Errorf("reading %s: %w", path, err)
	}
	return l, nil
}

// Restore makes a backup a home that acts. No server may be running on it.
func Restore(ctx context.Context, h home.Home, l Label) error {
	if _, err := os.Stat(h.Database()); err != nil {
		return fmt.Errorf("the backup is not whole: %w", err)
	}
	db, err := store.Open(ctx, h.Database(), h.Network)
	if err != nil {
		return err
	}
	if err = db.Check(); err == nil {
		err = db.Rehome(l.Home, h.Dir)
	}
	if err = errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.Remove(filepath.Join(h.Dir, labelFile))
}
