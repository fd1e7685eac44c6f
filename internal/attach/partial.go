package attach

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/sleep"
)

// errMismatch is a copy whose hash is not the one that was asked for.
var errMismatch = errors.New("the content does not match its hash")

// largeCopy is a copy to a local file that can be resumed.
type largeCopy struct {
	hash  Hash
	size  int64
	open  func(offset int64) (io.ReadCloser, error)
	tally *tally
}

// into completes the file called partial in dir, verifies it, and calls place to move it where it
// belongs. An interrupted copy stays for the next try.
func (c largeCopy) into(ctx context.Context, dir *os.Root, partial string, place func(*os.File) error) error {
	file, err := lockPartial(ctx, dir, partial)
	if err != nil {
		return err
	}
	defer closeQuietly(file)
	resumed, err := c.complete(ctx, file)
	if resumed && errors.Is(err, errMismatch) { // the part that was kept may be at fault
		c.tally.restart()
		if err = file.Truncate(0); err == nil {
			_, err = c.complete(ctx, file)
		}
	}
	if err == nil {
		if err = place(file); err == nil {
			return nil
		}
	} else if info, _ := file.Stat(); info != nil && info.Size() > 0 && !errors.Is(err, errMismatch) && !errors.Is(err, unix.ENOSPC) {
		return err
	}
	_ = dir.Remove(partial) // the first error matters more
	return err
}

func (c largeCopy) complete(ctx context.Context, file *os.File) (resumed bool, err error) {
	sum := newHasher()
	have, err := pour(ctx, sum, io.NewSectionReader(file, 0, c.size+1), c.tally.pass)
	if err != nil {
		return false, err
	}
	resumed = have > 0
	if have < c.size {
		body, err := c.open(have)
		if err != nil {
			return resumed, err
		}
		defer closeQuietly(body)
		to := io.MultiWriter(sum, io.NewOffsetWriter(file, have))
		if _, err := pour(ctx, to, io.LimitReader(body, c.size-have+1), c.tally.move); err != nil {
			return resumed, err
		}
	}
	if sum.hash() != c.hash {
		return resumed, errMismatch
	}
	return resumed, nil
}

// lockPartial opens an unfinished copy once no other process is at work on it.
func lockPartial(ctx context.Context, dir *os.Root, name string) (*os.File, error) {
	for {
		// Anything else under this name, such as a link, is not ours to write through.
		if info, err := dir.Lstat(name); err == nil && !info.Mode().IsRegular() {
			return nil, &fs.PathError{Op: "create", Path: name, Err: fs.ErrExist}
		}
		file, err := dir.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, err
		}
		locked, err := tryLock(file, unix.LOCK_EX)
		if locked || lacksLocks(err) {
			opened, _ := file.Stat()
			if named, _ := dir.Lstat(name); os.SameFile(opened, named) { // else its last holder has moved it
				return file, nil
			}
			err = nil
		}
		closeQuietly(file)
		if err == nil {
			err = sleep.For(ctx, 20*time.Millisecond)
		}
		if err != nil {
			return nil, err
		}
	}
}
