package backup

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/croft/croft/internal/durable"
)

// archiveKindOf gives the ending of an archive's name.
func archiveKindOf(path string) (kind string, ok bool) {
	for _, kind := range []string{".tar", ".tar.gz", ".tgz", ".tar.zst"} {
		if strings.HasSuffix(strings.ToLower(path), kind) {
			return kind, true
		}
	}
	return "", false
}

// archive unpacks to one folder, which has its name less the ending.
type archive struct {
	writer
	file *os.File
	top  string
	// flushes finish the layers between the writer and the file, in order.
	flushes []func() error
}

func newArchive(path, kind string) (*archive, error) {
	file, err := os.CreateTemp(filepath.Dir(path), partialPrefix)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(path)
	a, buffer := &archive{file: file, top: cmp.Or(strings.Trim(name[:len(name)-len(kind)], "."), "croft")}, bufio.NewWriterSize(file, bufferSize)
	var to io.Writer = buffer
	switch kind {
	case ".tar.zst":
		packed, _ := zstd.NewWriter(buffer) // only options can be wrong
		to, a.flushes = packed, append(a.flushes, packed.Close)
	case ".tar.gz", ".tgz":
		packed, _ := gzip.NewWriterLevel(buffer, gzip.BestSpeed) // likewise
		to, a.flushes = packed, append(a.flushes, packed.Close)
	}
	a.Writer, a.flushes = tar.NewWriter(to), append(a.flushes, buffer.Flush, file.Sync, file.Close)
	return a, nil
}

func (a *archive) add(h *tar.Header, content io.Reader) error {
	if h.Name == labelFile {
		top := &tar.Header{Typeflag: tar.TypeDir, Name: a.top + "/", Mode: 0o700, Uid: h.Uid, Gid: h.Gid, ModTime: time.Now()}
		if _, err := a.writer.add(top, nil); err != nil {
			return err
		}
	}
	h.Name, h.Format = a.top+"/"+h.Name, tar.FormatPAX
	if err := a.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.Copy(a, content)
	return err
}

func (a *archive) finish(path string) ([]string, error) {
	for _, flush := range append([]func() error{a.Close}, a.flushes...) {
		if err := flush(); err != nil {
			return nil, err
		}
	}
	// Not every file system has links, or a rename that replaces nothing.
	claim, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(claim.Close(), os.Rename(a.file.Name(), path)); err != nil {
		return nil, errors.Join(err, os.Remove(path))
	}
	_ = durable.Folder(filepath.Dir(path)) // some file systems cannot
	return nil, nil
}

func (a *archive) discard() {
	_, _ = a.file.Close(), os.Remove(a.file.Name()) // both fail once it is finished
}
