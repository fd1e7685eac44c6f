package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/secret"
	"github.com/croft/croft/internal/store"
)

const (
	// deputyPatience is how long a deputy may send nothing.
	deputyPatience = time.Minute
	bufferSize     = 256 << 10
	allTurns       = 1 << 30
)

// Source is a running server's state.
type Source struct {
	home     home.Home
	db       *store.Store
	deputies *deputy.Pool
	// turns are all held by a backup, and one by each removal.
	turns *semaphore.Weighted
}

// NewSource returns the source of a server's backups.
func NewSource(h home.Home, db *store.Store, deputies *deputy.Pool) *Source {
	return &Source{h, db, deputies, semaphore.NewWeighted(allTurns)}
}

// Removing waits until no backup is being taken, and holds the next one off until done is called.
func (s *Source) Removing(ctx context.Context) (done func(), err error) {
	return func() { s.turns.Release(1) }, s.turns.Acquire(ctx, 1)
}

// Take writes a backup as a stream, for Save. If it fails it has written nothing: later failures are told in the stream.
// The database is copied first, and all that it refers to after, so that a job that runs meanwhile only adds to it.
func (s *Source) Take(ctx context.Context, l Label, to io.Writer) error {
	if err := s.turns.Acquire(ctx, allTurns); err != nil {
		return err
	}
	defer s.turns.Release(allTurns)
	copied := s.home.Database() + "-copy"
	if err := os.RemoveAll(copied); err != nil { // a server that was killed may have left one
		return err
	}
	defer os.Remove(copied) //nolint:errcheck // or the next backup does
	l.Home, l.TakenAt, l.Account = s.home.Dir, time.Now(), ledger.Owner(os.Geteuid())
	lastJob, err := s.db.Snapshot(ctx, copied, s.home.Network)
	if err != nil {
		return fmt.Errorf("copying the database: %w", err)
	}
	out := bufio.NewWriterSize(to, bufferSize)
	p := &packer{writer: &writer{Writer: tar.NewWriter(out)}, dir: s.home.Dir, lastJob: lastJob, key: secret.KeyPath(s.home.Dir, os.Getenv)}
	_ = errors.Join(p.end(s.write(ctx, p, l, copied)), out.Flush()) // the caller has gone
	return nil
}

func (s *Source) write(ctx context.Context, p *packer, l Label, database string) error {
	if _, err := os.Stat(p.key); errors.Is(err, fs.ErrNotExist) {
		l.SecretKey = false
	} else if !l.SecretKey {
		p.warnf("the secrets' key is left out, so the backup opens no secret; keep a copy of %s somewhere else, or pass --with-secret-key", p.key)
	}
	// The label is first, so that no part of a backup is ever taken for a home that may act.
	err := addJSON(p.writer, labelFile, l, os.Geteuid(), os.Getegid())
	if err == nil {
		err = p.file(filepath.Base(s.home.Database()), database)
	}
	if err == nil && l.SecretKey {
		err = p.file(keyFile, p.key)
	}
	if err == nil {
		err = p.pack(ctx)
	}
	var gaps []string
	for i, uid := range s.home.Accounts() {
		if err == nil && i == 0 {
			err = s.addFolder(p.writer, filepath.Dir(s.home.Of(uid)))
		}
		if err != nil {
			return err
		}
		// An account can always make its own part fail, which must not cost the others their backup.
		if failure := s.addAccount(ctx, p, uid); failure != nil {
			gaps = append(gaps, fmt.Sprintf("the files of %s are not all there: %.500s", account.Name(ledger.Owner(uid)), plain(failure.Error())))
			err = cmp.Or(ctx.Err(), p.Flush())
		}
	}
	p.Warnings, p.Partial = append(gaps, p.Warnings...), len(gaps) > 0
	return err
}

func (s *Source) addFolder(w *writer, dir string) error {
	info, err := os.Lstat(dir)
	if err == nil {
		_, err = w.add(headerOf(dir[len(s.home.Dir)+1:], info), nil)
	}
	return err
}

// addAccount copies an account's home as its deputy gives it. All in it is theirs, whatever the deputy says.
func (s *Source) addAccount(ctx context.Context, p *packer, uid int) error {
	owner := ledger.Owner(uid)
	opening, cancel := context.WithTimeout(ctx, deputyPatience)
	defer cancel()
	conn, err := Pack.Dial(opening, s.deputies, owner, p.lastJob)
	if err != nil {
		return err
	}
	defer conn.Close() //nolint:errcheck // only read
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	info, err := os.Lstat(s.home.Of(uid))
	if err != nil {
		return err
	}
	top := headerOf(s.home.Of(uid)[len(s.home.Dir)+1:], info)
	if _, err := p.add(top, nil); err != nil {
		return err
	}
	in := newReader(bufio.NewReaderSize(impatient{conn}, bufferSize))
	err = in.each(func(h *tar.Header) error {
		h.Name, h.Uid, h.Gid = path.Join(top.Name, h.Name), top.Uid, top.Gid
		if len(h.Name) > longestPath {
			p.warnf("left out %.200s…, whose path is too long", h.Name)
			return nil
		}
		_, err := p.add(h, in)
		return err
	})
	for _, warning := range in.Warnings {
		p.warnf("%s: %s", account.Name(owner), warning)
	}
	return err
}

type impatient struct{ net.Conn }

func (c impatient) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(deputyPatience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Pack streams an owner's home, less the files of the jobs after a given one.
var Pack = deputy.Stream[job.ID]{Name: "pack home", Always: true, Open: func(ctx context.Context, desk *deputy.Desk, lastJob job.ID) (func(*net.UnixConn), error) {
	return func(conn *net.UnixConn) {
		out := bufio.NewWriterSize(conn, bufferSize)
		p := &packer{writer: &writer{Writer: tar.NewWriter(out)}, dir: desk.Home.Dir, lastJob: lastJob}
		_ = errors.Join(p.end(p.pack(ctx)), out.Flush()) // the server has gone
	}, nil
}}
