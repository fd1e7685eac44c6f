package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

const (
	// abandoned is how long a key is kept for a job that has not come.
	abandoned = 24 * time.Hour
	// staleCache is how long a stat cache is kept after it was written.
	staleCache = 30 * 24 * time.Hour
	// patience is how long freeing waits for others to finish storing.
	patience = 5 * time.Second
)

// Freed is the content that was deleted.
type Freed = attach.Freed

// Owner is whose files are to be freed.
type Owner struct {
	// Home is croft's state folder, which knows the store of each job.
	Home string
	// Environ has the credentials for a bucket.
	Environ []string
}

// Held is a job with attachments.
type Held struct {
	Attachments *job.Attachments
	// Ended is zero for a job that has not.
	Ended time.Time
}

// Free deletes the files of the jobs that ended more than retention ago, unless that is zero, and those
// of removed jobs and of submissions that never became one. It must be given all the home's jobs.
func Free(ctx context.Context, owner Owner, jobs []Held, retention unit.Duration, now time.Time) (Freed, error) {
	home := Home(owner.Home)
	caches, err := readFolder(home.statCaches())
	for _, cache := range caches {
		if now.Sub(time.Unix(0, cache.mtime)) > staleCache {
			err = errors.Join(err, os.Remove(cache.path))
		}
	}
	expired := make(map[string]bool, len(jobs))
	for _, j := range jobs {
		expired[j.Attachments.Key] = retention > 0 && !j.Ended.IsZero() && now.Sub(j.Ended) >= retention.Std()
	}
	var unwanted []*job.Attachments
	for _, key := range namesIn(home.locals()) {
		l := local(child(home.locals(), key))
		if gone, held := expired[key]; held && !gone || !held && !l.unclaimed(now) {
			continue
		}
		if store, _ := home.address(l); store != "" {
			unwanted = append(unwanted, &job.Attachments{Store: store, Key: key, Local: job.Text(l)})
		} else {
			err = errors.Join(err, l.remove())
		}
	}
	freed, releaseErr := Release(ctx, unwanted, owner.Environ)
	if errors.Is(releaseErr, attach.ErrBusy) { // the next pass will do it
		releaseErr = nil
	}
	return freed, errors.Join(err, releaseErr)
}

// releasedFile marks a job that Release has begun on.
const releasedFile = "released"

// unclaimed reports whether a key that no job has will never get one.
func (l local) unclaimed(now time.Time) bool {
	if _, err := lstat(l.file(releasedFile)); err == nil {
		return true
	}
	s, err := lstat(string(l))
	return err == nil && now.Sub(time.Unix(0, s.mtime)) > abandoned
}

func (l local) remove() error {
	if l == "" {
		return nil
	}
	return os.RemoveAll(string(l))
}

// expire marks a job's files as gone, before any of them is.
func (l local) expire() error {
	if l == "" {
		return nil
	}
	if err := os.Rename(l.file(reachFile), l.file(releasedFile)); !absent(err) {
		return err
	}
	return nil
}

// Release deletes the files of jobs, but for content that others share. What it cannot finish, Free does later.
func Release(ctx context.Context, jobs []*job.Attachments, environ []string) (total Freed, err error) {
	byStore := map[string][]*job.Attachments{}
	for _, a := range jobs {
		if a.Local != "" && filepath.Base(string(a.Local)) != a.Key {
			return total, fmt.Errorf("%s is not the local folder of a job", a.Local)
		}
		byStore[a.Store] = append(byStore[a.Store], a)
	}
	for address, jobs := range byStore {
		freed, storeErr := releaseFrom(ctx, address, jobs, environ)
		total.Files, total.Bytes, err = total.Files+freed.Files, total.Bytes+freed.Bytes, errors.Join(err, storeErr)
	}
	return total, err
}

func releaseFrom(ctx context.Context, address string, jobs []*job.Attachments, environ []string) (Freed, error) {
	store, err := attach.Open(address, environ)
	for _, a := range jobs {
		err = errors.Join(err, local(a.Local).expire())
	}
	if err != nil {
		return Freed{}, err
	}
	for _, a := range jobs {
		if err := store.Delete(ctx, a.Key); err != nil {
			return Freed{}, err
		}
	}
	freed, err := store.Collect(ctx, patience)
	if err != nil {
		return freed, err
	}
	for _, a := range jobs {
		err = errors.Join(err, local(a.Local).remove())
	}
	return freed, err
}
