package attach

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// smallFile is the size below which a file is read once, into memory.
const smallFile = 1 << 20

type buffer [smallFile]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Progress is how far a transfer has come.
type Progress struct {
	Files, TotalFiles int
	Bytes, TotalBytes int64
	// MovedFiles and MovedBytes leave out what was there already.
	MovedFiles int
	MovedBytes int64
}

// meter counts for a transfer's workers.
type meter struct{ files, bytes, totalBytes, movedFiles, movedBytes atomic.Int64 }

// watch calls report, if it is not nil, ten times a second and once more when stop is called.
func (m *meter) watch(files []Entry, report func(Progress)) (stop func()) {
	if report == nil {
		return func() {}
	}
	m.totalBytes.Store(Tree{Files: files}.Size())
	tell := func() {
		report(Progress{
			Files: int(m.files.Load()), TotalFiles: len(files),
			Bytes: m.bytes.Load(), TotalBytes: m.totalBytes.Load(),
			MovedFiles: int(m.movedFiles.Load()), MovedBytes: m.movedBytes.Load(),
		})
	}
	stopTicking := every(100*time.Millisecond, tell)
	return func() { stopTicking(); tell() }
}

// tally is one file's share of a meter.
type tally struct {
	*meter
	counted atomic.Int64
}

// move counts bytes that were sent or received.
func (t *tally) move(n int64) { t.movedBytes.Add(n); t.pass(n) }

// pass counts bytes as dealt with.
func (t *tally) pass(n int64) { t.counted.Add(n); t.bytes.Add(n) }

// restart takes back what a failed try counted.
func (t *tally) restart() { t.bytes.Add(-t.counted.Swap(0)) }

func (t *tally) finish(size int64) { t.bytes.Add(size - t.counted.Load()); t.files.Add(1) }

// every calls do at intervals until stop, which waits for a call in progress.
func every(interval time.Duration, do func()) (stop func()) {
	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				do()
			case <-quit:
				return
			}
		}
	})
	return func() { close(quit); running.Wait() }
}

// each calls do for 0 to count-1, width at a time, and stops at the first error.
func each(ctx context.Context, width, count int, do func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for range min(width, count) {
		group.Go(func() error {
			for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
				if ctx.Err() != nil {
					return context.Cause(ctx)
				}
				if err := do(ctx, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// quoteIfOdd keeps a name from acting on the terminal that shows it.
func quoteIfOdd(path string) string {
	if quoted := strconv.Quote(path); len(quoted) != len(path)+2 {
		return quoted
	}
	return path
}
