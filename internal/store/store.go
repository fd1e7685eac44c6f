// Package store keeps croft's state in one SQLite file.
package store

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/pressly/goose/v3"
	"golang.org/x/sys/unix"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

//go:embed migrations/*.sql
var migrations embed.FS

var (
	// ErrNotFound means that there is no such job.
	ErrNotFound = errors.New("no such job")
	// ErrFull means that a change was not made, for lack of disk space.
	ErrFull = errors.New("the disk is full")
)

// reserveSize is disk space set aside, so that cancelling and removing work on a full disk.
const reserveSize = 1 << 20

// Store is safe for concurrent use. It has one connection, which is all that
// a network file system allows, so every read is kept short.
type Store struct {
	path string
	db   *sql.DB

	mu         sync.Mutex
	conn       *sql.Conn
	statements map[string]*sql.Stmt
}

// Open opens the database, making it or bringing it up to date as needed. With
// exclusive it uses no shared memory, as a network file system requires.
func Open(ctx context.Context, path string, exclusive bool) (*Store, error) {
	s := &Store{path: path, statements: map[string]*sql.Stmt{}}
	err := s.open(ctx, exclusive)
	if errors.Is(s.explain(err), ErrFull) && s.spendReserve() {
		err = s.open(ctx, exclusive)
	} else if err == nil {
		s.keepReserve()
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, s.explain(err))
	}
	// On a full disk that waits for the next start, so that jobs can be removed.
	if err := s.backfill(); err != nil && !errors.Is(err, ErrFull) {
		return nil, errors.Join(fmt.Errorf("entering the older jobs of %s in its accounts: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) open(ctx context.Context, exclusive bool) (err error) {
	dsn := url.URL{Scheme: "file", Path: s.path}
	if s.db, err = sql.Open("sqlite", dsn.String()); err != nil {
		return err
	}
	s.db.SetMaxOpenConns(1)
	defer func() {
		if err != nil {
			err = errors.Join(err, s.db.Close())
		}
	}()
	setup := `PRAGMA busy_timeout = 5000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
		PRAGMA foreign_keys = ON; PRAGMA journal_size_limit = 8388608`
	if exclusive { // before the log is first used
		setup = `PRAGMA locking_mode = EXCLUSIVE; ` + setup
	}
	if _, err := s.db.ExecContext(ctx, setup); err != nil {
		return err
	}
	if err := migrate(ctx, s.db); err != nil {
		return err
	}
	s.conn, err = s.db.Conn(ctx)
	return err
}

func migrate(ctx context.Context, db *sql.DB) error {
	files, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return err
	}
	provider, err := goose.NewProvider(goose.DialectSQLite3, db, files, goose.WithDisableGlobalRegistry(true))
	if err != nil {
		return err
	}
	have, known, err := provider.GetVersions(ctx)
	switch {
	case err != nil:
		return err
	case have > known:
		return fmt.Errorf("it was written by a newer croft (format %d, and this one knows up to %d); upgrade croft", have, known)
	case have > 0 && have < teamFormat: // whatever id its jobs have, they were run as the home's owner
		err = inherit(ctx, db, inherited)
	}
	if err == nil && have < known {
		_, err = provider.Up(ctx)
	}
	return err
}

// Close closes the database.
func (s *Store) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, statement := range s.statements {
		errs = append(errs, statement.Close())
	}
	return errors.Join(append(errs, s.conn.Close(), s.db.Close())...)
}

// Check has SQLite verify the file's structure.
func (s *Store) Check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var verdict string
	if err := s.row(`PRAGMA quick_check(1)`, nil, &verdict); err != nil {
		return err
	}
	if verdict != "ok" {
		return fmt.Errorf("%s is damaged: %s", s.path, verdict)
	}
	return nil
}

func (s *Store) reservePath() string { return s.path + "-reserve" }

func (s *Store) keepReserve() {
	if info, err := os.Stat(s.reservePath()); err == nil && info.Size() == reserveSize {
		return
	}
	if free, known := freeSpace(filepath.Dir(s.path)); !known || free > 2*reserveSize {
		_ = os.WriteFile(s.reservePath(), make([]byte, reserveSize), 0o600) // croft works without it
	}
}

func (s *Store) spendReserve() bool { return os.Remove(s.reservePath()) == nil }

// explain turns SQLite's several ways of running out of space into ErrFull.
func (s *Store) explain(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return err
	}
	const primaryCode, nearlyNothing = 0xff, 64 << 10
	free, known := freeSpace(filepath.Dir(s.path))
	if failure.Code()&primaryCode == sqlite3.SQLITE_FULL || known && free < nearlyNothing {
		return fmt.Errorf("%w, so nothing was changed; free some space for %s, where `croft rm` deletes old jobs' logs", ErrFull, filepath.Dir(s.path))
	}
	return err
}

func freeSpace(dir string) (bytes uint64, known bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return 0, false
	}
	return stat.Bavail * uint64(stat.Bsize), true
}
