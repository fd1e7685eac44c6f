package device

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	lockPoll = 10 * time.Millisecond
	// lockSettle gives a caller that has just taken the lock time to date it.
	lockSettle = time.Second
	// recentReading is too short a time for a reboot or a new driver.
	recentReading = 10 * time.Second
)

// Shared lets the processes on one machine take turns at probing. It returns the reading
// in cacheFile if that began at or after notBefore. Otherwise one caller probes and saves
// the reading while the others wait, on a lock in cacheFile+".lock". Waiting and probing
// together are bounded as Probe is. A cache that cannot be used only means more probing.
func (p Prober) Shared(ctx context.Context, cacheFile string, notBefore time.Time) Reading {
	if reading, ok := cached(cacheFile, notBefore); ok {
		return reading
	}
	lock, err := os.OpenFile(cacheFile+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return p.Probe(ctx)
	}
	defer func() { _ = lock.Close() }() // releases the lock; nothing was written

	bounded, cancel := p.bound(ctx)
	defer cancel()
	began := time.Now()
	for first := true; ; first = false {
		err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			// A child forked meanwhile shares the lock until it execs, so closing is not enough.
			defer func() { _ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN) }()
		}
		if reading, ok := cached(cacheFile, notBefore); ok {
			return reading
		}
		switch {
		case err == nil:
			_ = os.Chtimes(lock.Name(), time.Time{}, time.Now()) // only tells waiters that the holder is alive
			if last, ok := cached(cacheFile, time.Now().Add(-recentReading)); ok {
				p.learn(last)
			}
			reading := p.Probe(bounded)
			// A probe that was cut short says nothing about the tools.
			if ctx.Err() == nil && (first || bounded.Err() == nil) {
				_ = save(cacheFile, reading) // the next caller then probes for itself
			}
			return reading
		case !errors.Is(err, syscall.EWOULDBLOCK), time.Since(began) > lockSettle && p.abandoned(lock):
			return p.Probe(bounded)
		}
		select {
		case <-time.After(lockPoll):
		case <-bounded.Done():
			return p.Probe(bounded) // starts no tool, and reports each as silent
		}
	}
}

// abandoned reports whether the lock has been held for longer than a probe can take,
// as by a process that was suspended.
func (p Prober) abandoned(lock *os.File) bool {
	info, err := lock.Stat()
	return err != nil || time.Since(info.ModTime()) > 2*p.timeout()
}

func cached(file string, notBefore time.Time) (Reading, bool) {
	var reading Reading
	data, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(data, &reading) != nil {
		return Reading{}, false
	}
	// A reading from the future is an old one, from before the clock was set back.
	return reading, !reading.At.IsZero() && !reading.At.Before(notBefore) && !reading.At.After(time.Now())
}

// save replaces file in one step. It does not sync, as a reading is worthless after a crash.
func save(file string, reading Reading) error {
	temp, err := os.CreateTemp(filepath.Dir(file), "."+filepath.Base(file)+".*")
	if err != nil {
		return err
	}
	err = errors.Join(json.NewEncoder(temp).Encode(reading), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), file)
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return nil
}
