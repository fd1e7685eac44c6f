// Package spool is the folder through which the server and one runner talk.
// Each file has one writer and only grows, by checksummed records:
//
//	inbox    the server's: the Spec, then orders
//	journal  the runner's: events
//	log      the runner's: what its tasks printed
//	claim    a symbolic link, made once, that says who runs the spool
//	secrets  the values of the job's secrets, written whole and deleted once the runner has read them
package spool

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// Dir is a spool.
type Dir string

const (
	inboxFile   = "inbox"
	journalFile = "journal"
	logFile     = "log"
	claimFile   = "claim"
	exportsFile = "exports"
	secretsFile = "secrets"

	fileEnd = math.MaxInt64
)

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// LogFile is the path of the log, for copying it byte for byte.
func (d Dir) LogFile() string { return d.path(logFile) }

// JournalFile is the path of the journal, for the same.
func (d Dir) JournalFile() string { return d.path(journalFile) }

// Exports is where an environment's script leaves its variables.
func (d Dir) Exports() string { return d.path(exportsFile) }

// Claim makes who the spool's only runner, and reports false if it has had one.
// A link is made whole or not at all, on NFS too.
func (d Dir) Claim(who string) (bool, error) {
	err := os.Symlink(who, d.path(claimFile))
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	}
	return err == nil, err
}

// Claimant returns who claimed the spool, or "".
func (d Dir) Claimant() (string, error) {
	who, err := os.Readlink(d.path(claimFile))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return who, err
}

// Prune removes all but the log, and the folder too if there is no log. The
// inbox goes first, so that a runner which starts late finds nothing to run.
func (d Dir) Prune() error {
	for _, name := range []string{inboxFile, secretsFile, exportsFile, terminalFile, journalFile, claimFile} {
		if err := os.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if _, err := os.Lstat(d.path(logFile)); errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(string(d))
	}
	return nil
}

func (d Dir) create(name string) (*os.File, error) {
	return os.OpenFile(d.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
}
