package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/sleep"
)

// Writer stores files and names trees of them. Collect frees nothing while one is open, so what Put
// has stored or found is still there for PutTree. Keep it open for those calls only.
type Writer struct {
	store   *Store
	session session
	claims  sync.Map // Hash to *claim: equal files are stored once
}

type claim struct {
	sync.Mutex
	stored bool
}

// Begin opens a Writer, which must be closed. A process that dies lets go of its Writers.
func (s *Store) Begin(ctx context.Context) (*Writer, error) {
	session, err := s.backend.begin(ctx)
	if err != nil {
		return nil, fmt.Errorf("opening the attachment store %s: %w", s.address, err)
	}
	return &Writer{store: s, session: session}, nil
}

// Close lets Collect run again. It may be called twice.
func (w *Writer) Close() error { return w.session.close() }

// Epoch changes whenever content leaves the store or is found damaged. Files that were in a tree
// stored under the same Epoch are still there, and need no Put. It is "" if the store cannot tell.
func (w *Writer) Epoch() string { return w.session.epoch() }

// Put stores the files, whose paths are relative to dir, and fills in their Hash, Size, MTime and
// Mode. A path that is a link gives the file it leads to.
//
// An entry that comes with a Hash is believed: if the store has that content, the file is not opened
// and the entry is left alone. Otherwise Size serves only for the total that progress, which may be
// nil, is told. Put stops at the first failure, a *FileError; calling it again resumes.
func (w *Writer) Put(ctx context.Context, dir string, files []Entry, progress func(Progress)) error {
	if err := w.session.expect(ctx, len(files)); err != nil {
		return err
	}
	var meter meter
	defer meter.watch(files, progress)()
	return each(ctx, w.store.backend.width(), len(files), func(ctx context.Context, i int) error {
		file, tally := &files[i], tally{meter: &meter}
		expected := file.Size
		if err := w.putFile(ctx, dir, file, &tally); err != nil {
			return &FileError{file.Path, err}
		}
		meter.totalBytes.Add(file.Size - expected)
		tally.finish(file.Size)
		return nil
	})
}

func (w *Writer) putFile(ctx context.Context, dir string, file *Entry, tally *tally) error {
	if !file.Hash.IsZero() {
		if there, err := w.session.has(ctx, dataName(file.Hash), file.Size); there || err != nil {
			return err
		}
	}
	const tries = 3
	for try := 1; ; try++ {
		err := w.readAndStore(ctx, filepath.Join(dir, file.Path), file, tally)
		if !errors.Is(err, ErrChanged) || try == tries {
			return err
		}
		tally.restart()
		if err := sleep.For(ctx, time.Duration(try)*50*time.Millisecond); err != nil {
			return err
		}
	}
}

// readAndStore uses a bare descriptor, because an os.File costs a small file several more system calls.
func (w *Writer) readAndStore(ctx context.Context, path string, file *Entry, tally *tally) error {
	fd, err := openFD(unix.AT_FDCWD, path, unix.O_RDONLY|unix.O_NONBLOCK, 0) // a named pipe would block
	if err != nil {
		return err
	}
	defer closeQuietly(fd)
	var before unix.Stat_t
	if err := unix.Fstat(int(fd), &before); err != nil {
		return os.NewSyscallError("stat", err)
	}
	if before.Mode&unix.S_IFMT != unix.S_IFREG {
		return errors.New("it is not a regular file")
	}
	read := Entry{Path: file.Path, Size: before.Size, MTime: time.Unix(before.Mtim.Unix()).UnixMicro(), Mode: fs.FileMode(before.Mode).Perm()}
	var store func(name string) error
	if read.Size < smallFile {
		buffer := buffers.Get().(*buffer)
		defer buffers.Put(buffer)
		data := buffer[:read.Size]
		_, err = fd.ReadAt(data, 0)
		read.Hash = Sum(data)
		store = func(name string) error {
			defer tally.move(read.Size)
			return w.session.put(ctx, name, data)
		}
	} else {
		// Hashing is far quicker than storing, so a first pass that may save the second is worth it.
		sum := newHasher()
		_, err = pour(ctx, sum, io.NewSectionReader(fd, 0, read.Size), nil)
		read.Hash = sum.hash()
		store = func(name string) error {
			return w.session.putLarge(ctx, name, source{file: fd, size: read.Size, hash: read.Hash, tally: tally})
		}
	}
	if fd.changedSince(&before) {
		return ErrChanged
	} else if err != nil {
		return err
	}
	if err := w.storeOnce(ctx, read, tally, store); err != nil {
		if read.Size >= smallFile && fd.changedSince(&before) { // S3 has its own words for this
			return ErrChanged
		}
		return err
	}
	*file = read
	return nil
}

func (w *Writer) storeOnce(ctx context.Context, file Entry, tally *tally, store func(name string) error) error {
	shared, _ := w.claims.LoadOrStore(file.Hash, new(claim))
	claim := shared.(*claim)
	claim.Lock()
	defer claim.Unlock()
	if claim.stored {
		return nil
	}
	name := dataName(file.Hash)
	there, err := w.session.has(ctx, name, file.Size)
	if err == nil && !there {
		err = store(name)
		tally.movedFiles.Add(1)
	}
	claim.stored = err == nil
	return err
}
