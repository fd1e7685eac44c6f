package attach

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"strings"
	"time"

	"github.com/croft/croft/internal/attach/s3"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/sleep"
)

// uploadNotes holds the IDs of unfinished uploads, by the name that each is for.
const uploadNotes = "Croft/uploads/"

// bucket is a store on S3, which other homes and Deadline Cloud may be using too.
type bucket struct {
	client *s3.Client
	prefix string        // "" or ending in a slash
	parts  chan struct{} // one for each part on its way
}

func openBucket(address string, environ []string) (*bucket, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(address, "s3://"), "/")
	prefix = strings.TrimSuffix(prefix, "/")
	if name == "" || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789.-_") != "" || prefix != "" && checkKey(prefix) != nil {
		return nil, refuse.Errorf("%q is not of the form s3://bucket/prefix", address)
	}
	client, err := s3.New(name, environ)
	if err != nil {
		return nil, err
	}
	return &bucket{client, strings.TrimPrefix(prefix+"/", "/"), make(chan struct{}, partsAtOnce)}, nil
}

func (b *bucket) width() int { return 24 }

func (b *bucket) open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	return b.client.Get(ctx, b.prefix+name, offset)
}

func (b *bucket) write(ctx context.Context, name string, data []byte) error {
	return b.client.Put(ctx, b.prefix+name, s3.Bytes(data))
}

func (b *bucket) list(ctx context.Context, prefix string) ([]object, error) {
	listing, err := b.client.List(ctx, b.prefix+prefix, math.MaxInt)
	objects := make([]object, 0, len(listing.Objects))
	for _, o := range listing.Objects {
		if name, ok := strings.CutPrefix(o.Key, b.prefix+prefix); ok {
			objects = append(objects, object{prefix + name, o.Size, o.LastModified})
		}
	}
	return objects, err
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.client.Delete(ctx, b.prefix+name)
}

// condemn leaves a mark, because the object may not be croft's to delete.
func (b *bucket) condemn(ctx context.Context, name string) error {
	return b.write(ctx, damagedMarks+name, nil)
}

func (b *bucket) exclude(ctx context.Context, patience time.Duration) (sweeper, error) {
	lease, err := b.takeLease(ctx, collectingMarks)
	if err != nil {
		return nil, err
	}
	for end := time.Now().Add(patience); ; {
		marks, err := b.readMarks(ctx)
		switch {
		case err != nil:
		case !marks.writing:
			return &bucketSweeper{b, lease, marks}, nil
		case time.Now().After(end):
			err = ErrBusy
		default:
			err = sleep.For(ctx, leasePoll)
		}
		if err != nil {
			_ = lease.release() // it runs out by itself
			return nil, err
		}
	}
}

type bucketSweeper struct {
	*bucket
	lease *lease
	marks marks
}

func (s *bucketSweeper) close() error { return s.lease.release() }

func (s *bucketSweeper) discard(ctx context.Context, name string) (bool, error) {
	_, ours, err := s.client.Head(ctx, s.prefix+name)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !ours {
		return false, nil
	}
	if err == nil {
		err = s.lease.check()
	}
	if err == nil {
		err = s.remove(ctx, name)
	}
	return err == nil, err
}

func (s *bucketSweeper) tidy(ctx context.Context) error {
	notes, err := s.list(ctx, uploadNotes)
	for _, note := range notes {
		if time.Since(note.time) > abandoned {
			err = errors.Join(err, s.abandon(ctx, note.name[len(uploadNotes):]))
		}
	}
	for _, name := range s.marks.expired {
		err = errors.Join(err, s.remove(ctx, name))
	}
	for name := range s.marks.damaged {
		if _, _, missing := s.client.Head(ctx, s.prefix+name); errors.Is(missing, fs.ErrNotExist) {
			err = errors.Join(err, s.remove(ctx, damagedMarks+name))
		}
	}
	return err
}

func (s *bucketSweeper) abandon(ctx context.Context, name string) error {
	upload, err := s.notedUpload(ctx, name)
	if err == nil {
		err = s.client.Abort(ctx, upload)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return s.remove(ctx, uploadNotes+name)
}

func (b *bucket) notedUpload(ctx context.Context, name string) (s3.Upload, error) {
	id, err := readAll(ctx, b, uploadNotes+name)
	return s3.Upload{Key: b.prefix + name, ID: string(id)}, err
}
