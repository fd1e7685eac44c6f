package attach

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/croft/croft/internal/attach/s3"
	"github.com/croft/croft/internal/sleep"
)

const (
	leastPart   = 8 << 20
	partsAtOnce = 8
	heldParts   = 2 // on their way from a stream, and so in memory
)

type bucketSession struct {
	*bucket
	lease *lease
	// unnoted keeps no note of an unfinished upload, which then cannot be resumed.
	unnoted bool

	mutex    sync.Mutex
	damaged  map[string]bool
	listed   map[string]int64 // sizes
	listedTo string           // content is in listed, or absent, if its name sorts up to this
}

func (b *bucket) begin(ctx context.Context) (session, error) {
	for {
		lease, err := b.takeLease(ctx, writingMarks)
		if err != nil {
			return nil, err
		}
		marks, err := b.readMarks(ctx)
		if err == nil && !marks.collecting {
			return &bucketSession{bucket: b, lease: lease, damaged: marks.damaged}, nil
		}
		_ = lease.release() // it runs out by itself
		for err == nil && marks.collecting {
			if err = sleep.For(ctx, leasePoll); err == nil {
				marks, err = b.readMarks(ctx)
			}
		}
		if err != nil {
			return nil, err
		}
	}
}

// close does not fail for credentials that may not delete, as those of a Deadline Cloud queue.
func (s *bucketSession) close() error {
	_ = s.lease.release() // it runs out by itself
	return nil
}

// epoch is unknown, because a lifecycle rule or another program can delete content.
func (s *bucketSession) epoch() string { return "" }

// expect lists the content, for as long as that is cheaper than asking after each file.
func (s *bucketSession) expect(ctx context.Context, count int) error {
	const filesPerPage = 200
	if count < filesPerPage {
		return nil
	}
	listing, err := s.client.List(ctx, s.prefix+dataPrefix, count/filesPerPage)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.listed, s.listedTo = make(map[string]int64, len(listing.Objects)), ""
	for _, o := range listing.Objects {
		s.listedTo = strings.TrimPrefix(o.Key, s.prefix)
		s.listed[s.listedTo] = o.Size
	}
	if !listing.Partial {
		s.listedTo = dataPrefix + "\xff"
	}
	return nil
}

func (s *bucketSession) has(ctx context.Context, name string, size int64) (bool, error) {
	s.mutex.Lock()
	stored, found := s.listed[name]
	damaged, known := s.damaged[name], name <= s.listedTo
	s.mutex.Unlock()
	if damaged || known {
		return !damaged && found && stored == size, nil
	}
	stored, _, err := s.client.Head(ctx, s.prefix+name)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return stored == size, err
}

func (s *bucketSession) put(ctx context.Context, name string, data []byte) error {
	// The transport may still be reading when a failed call returns, and data is the caller's to reuse.
	err := s.write(ctx, name, bytes.Clone(data))
	if err == nil {
		s.mended(ctx, name)
	}
	return err
}

func (s *bucketSession) mended(ctx context.Context, name string) {
	s.mutex.Lock()
	damaged := s.damaged[name]
	delete(s.damaged, name)
	s.mutex.Unlock()
	if damaged {
		_ = s.remove(ctx, damagedMarks+name) // a mark that stays costs only another upload
	}
}

// kept is nothing, because the parts that have arrived must still be read to check the whole.
func (s *bucketSession) kept(string) int64 { return 0 }

func (s *bucketSession) soundSince(string) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return len(s.damaged) == 0
}

func (s *bucketSession) commit(ctx context.Context, records map[string][]byte) error {
	names := slices.Collect(maps.Keys(records))
	return each(ctx, s.width(), len(names), func(ctx context.Context, i int) error {
		if err := s.lease.check(); err != nil {
			return err
		}
		return s.write(ctx, names[i], records[names[i]])
	})
}

func (s *bucketSession) putLarge(ctx context.Context, name string, from source) error {
	put := s.putParts
	if from.size <= leastPart {
		put = s.putWhole
	}
	err := put(ctx, name, from)
	if err == nil {
		s.mended(ctx, name)
	}
	return err
}

// digest reads a part, adding it to the hash of the whole. A file's part is read again as it is sent,
// so it is not held in memory, and S3 refuses it if it has changed between the two.
func digest(ctx context.Context, whole hasher, from source, offset, size int64) (s3.Body, error) {
	data, err := from.part(offset, size)
	if err != nil {
		return s3.Body{}, err
	}
	sum := md5.New()
	n, err := pour(ctx, io.MultiWriter(sum, whole), data, nil)
	if err == nil && n < data.Size() {
		err = ErrChanged
	}
	return s3.Body{Data: data, MD5: [md5.Size]byte(sum.Sum(nil))}, err
}

func (s *bucketSession) putWhole(ctx context.Context, name string, from source) error {
	whole := newHasher()
	body, err := digest(ctx, whole, from, 0, from.size)
	if err != nil {
		return err
	} else if whole.hash() != from.hash {
		return ErrChanged
	}
	if err = s.client.Put(ctx, s.prefix+name, body); err == nil {
		from.tally.move(from.size)
	}
	return err
}

func (s *bucketSession) putParts(ctx context.Context, name string, from source) error {
	upload, arrived, err := s.resume(ctx, name)
	if err != nil {
		return err
	}
	parts, err := s.sendParts(ctx, upload, arrived, from)
	if err == nil {
		err = s.client.Complete(ctx, upload, parts)
	}
	if errors.Is(err, fs.ErrNotExist) { // someone storing the same content may have completed this upload
		if size, _, missing := s.client.Head(ctx, upload.Key); missing == nil && size == from.size {
			return nil
		}
	}
	if err == nil && !s.unnoted {
		_ = s.remove(ctx, uploadNotes+name) // Collect removes one that stays
	}
	return err
}

// resume finds the upload that an earlier try left, with its parts' ETags, or else starts one.
func (s *bucketSession) resume(ctx context.Context, name string) (s3.Upload, map[int]string, error) {
	if s.unnoted {
		upload, err := s.client.CreateUpload(ctx, s.prefix+name)
		return upload, nil, err
	}
	if upload, err := s.notedUpload(ctx, name); err == nil {
		if arrived, err := s.client.Parts(ctx, upload); err == nil {
			return upload, arrived, nil
		}
	}
	upload, err := s.client.CreateUpload(ctx, s.prefix+name)
	if err == nil {
		err = s.write(ctx, uploadNotes+name, []byte(upload.ID))
	}
	return upload, nil, err
}

func (s *bucketSession) sendParts(ctx context.Context, upload s3.Upload, arrived map[int]string, from source) ([]s3.Part, error) {
	partSize := max(leastPart, from.size/s3.MostParts+1)
	parts := make([]s3.Part, (from.size+partSize-1)/partSize)
	whole := newHasher()
	group, ctx := errgroup.WithContext(ctx)
	if from.stream != nil {
		group.SetLimit(1 + heldParts)
	}
	group.Go(func() error {
		for i := range parts {
			part, offset := &parts[i], int64(i)*partSize
			body, err := digest(ctx, whole, from, offset, min(partSize, from.size-offset))
			if err != nil {
				return err
			}
			// With SSE-KMS an ETag is not the MD5, so such parts are sent again.
			if *part = (s3.Part{PartNumber: i + 1, ETag: arrived[i+1]}); strings.Trim(part.ETag, `"`) == hex.EncodeToString(body.MD5[:]) {
				from.tally.pass(body.Data.Size())
				continue
			}
			select {
			case s.parts <- struct{}{}:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			group.Go(func() (err error) {
				defer func() { <-s.parts }()
				if part.ETag, err = s.client.PutPart(ctx, upload, part.PartNumber, body); err == nil {
					from.tally.move(body.Data.Size())
				}
				return err
			})
		}
		if whole.hash() != from.hash {
			return ErrChanged
		}
		return nil
	})
	return parts, group.Wait()
}
