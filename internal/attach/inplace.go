package attach

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// uncollected is the part of a backend that only a lasting store needs.
type uncollected struct{}

func (uncollected) list(context.Context, string) ([]object, error) { return nil, errors.ErrUnsupported }
func (uncollected) remove(context.Context, string) error           { return errors.ErrUnsupported }
func (uncollected) condemn(context.Context, string) error          { return nil }
func (uncollected) exclude(context.Context, time.Duration) (sweeper, error) {
	return nil, errors.ErrUnsupported
}

// Outgoing is a store that copies nothing: it keeps trees in memory, and reads their content from the
// files under their roots. Trees are put in it to be sent to a Remote. One goroutine at a time may use it.
type Outgoing struct {
	*Store
	files *inPlace
}

// NewOutgoing returns an empty one.
func NewOutgoing() *Outgoing {
	files := &inPlace{lists: map[string][]byte{}, content: map[string]Entry{}}
	return &Outgoing{&Store{"the files to send", files}, files}
}

// inPlace is the backend of an Outgoing, and its session.
type inPlace struct {
	uncollected
	// lists has the records and manifests, and content a file, by its whole path, for each other object.
	lists   map[string][]byte
	content map[string]Entry
	// meter counts what is read.
	meter *meter
}

func (p *inPlace) width() int                             { return min(max(runtime.GOMAXPROCS(0), 2), 16) }
func (p *inPlace) begin(context.Context) (session, error) { return p, nil }
func (p *inPlace) epoch() string                          { return "" }
func (p *inPlace) expect(context.Context, int) error      { return nil }
func (p *inPlace) kept(string) int64                      { return 0 }
func (p *inPlace) soundSince(string) bool                 { return false }
func (p *inPlace) close() error                           { return nil }

func (p *inPlace) has(_ context.Context, name string, _ int64) (bool, error) {
	return strings.HasPrefix(name, dataPrefix), nil
}

func (p *inPlace) put(_ context.Context, name string, data []byte) error {
	p.lists[name] = data
	return nil
}

func (p *inPlace) putLarge(context.Context, string, source) error { return errors.ErrUnsupported }

func (p *inPlace) commit(_ context.Context, records map[string][]byte) error {
	for name, data := range records {
		var r record
		if err := json.Unmarshal(data, &r); err != nil {
			return err
		}
		tree, err := Decode(p.lists[ownManifests+r.Manifest], r.Extras)
		if err != nil {
			return err
		}
		for _, file := range tree.Files {
			file.Path = filepath.Join(tree.Root, file.Path)
			p.content[dataName(file.Hash)] = file
		}
		p.lists[name] = data
	}
	return nil
}

// open leaves out what has been added to a file since it was hashed, so that a growing log can be sent.
func (p *inPlace) open(_ context.Context, name string, offset int64) (io.ReadCloser, error) {
	if data, ok := p.lists[name]; ok {
		return io.NopCloser(bytes.NewReader(data)), nil
	}
	file, ok := p.content[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	fd, err := openFD(unix.AT_FDCWD, file.Path, unix.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	p.meter.files.Add(1)
	p.meter.bytes.Add(offset)
	return &counted{io.NewSectionReader(fd, offset, file.Size-offset), fd, p.meter}, nil
}

type counted struct {
	from io.Reader
	io.Closer
	meter *meter
}

func (c *counted) Read(p []byte) (int, error) {
	n, err := c.from.Read(p)
	c.meter.bytes.Add(int64(n))
	c.meter.movedBytes.Add(int64(n))
	return n, err
}
