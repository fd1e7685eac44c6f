package backup

import (
	"archive/tar"
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/core/refuse"
)

// Saved describes a backup that has been written.
type Saved struct {
	Path string `json:"path"`
	Label
	Files    int      `json:"files"`
	Bytes    int64    `json:"bytes"`
	Warnings []string `json:"warnings"`
	// Partial says that some account's files are missing. The first warnings name them.
	Partial bool `json:"partial"`
}

// target is a backup under a hidden name beside its own.
type target interface {
	add(h *tar.Header, content io.Reader) error
	// finish makes it durable and gives it its name, unless something has that. It returns what there is to warn of.
	finish(path string) (warnings []string, err error)
	// discard deletes it, unless it has been finished.
	discard()
}

// Save writes the stream that open gives to a path, whole or not at all, for this user alone.
// The path's ending chooses between an archive and a folder.
func Save(path string, open func() (io.ReadCloser, error)) (s Saved, err error) {
	if s.Path, err = filepath.Abs(path); err != nil {
		return s, err
	}
	to, err := begin(s.Path)
	if err != nil {
		return s, err
	}
	defer to.discard()
	from, err := open()
	if err != nil {
		return s, err
	}
	defer from.Close() //nolint:errcheck // only read
	in := newReader(bufio.NewReaderSize(from, bufferSize))
	err = in.each(func(h *tar.Header) error {
		content := io.Reader(in)
		if s.Files == 0 {
			label, err := io.ReadAll(io.LimitReader(in, largestEnd))
			if content = bytes.NewReader(label); err != nil || h.Name != labelFile || json.Unmarshal(label, &s.Label) != nil {
				return errors.Join(errors.New("it does not start with its label"), err)
			}
		}
		if h.Typeflag != tar.TypeDir {
			s.Files, s.Bytes = s.Files+1, s.Bytes+h.Size
		}
		return to.add(h, content)
	})
	if err == nil && s.Files == 0 {
		err = errors.New("it is empty")
	}
	if err == nil {
		s.Warnings, err = to.finish(s.Path)
	}
	if err != nil {
		return s, fmt.Errorf("no backup was written: %w", err)
	}
	s.Warnings, s.Partial = append(append([]string{}, in.Warnings...), s.Warnings...), in.Partial
	return s, nil
}

func begin(path string) (to target, err error) {
	kind, isArchive := archiveKindOf(path)
	if info, err := os.Lstat(path); err == nil && (isArchive || !isVacant(path, info)) {
		return nil, refuse.Errorf("%s exists, and a backup replaces nothing; name a new folder or archive", path)
	}
	switch extension := strings.ToLower(filepath.Ext(path)); {
	case isArchive:
		to, err = newArchive(path, kind)
	case extension == ".zip" || extension == ".gz" || extension == ".zst" || extension == ".xz" || extension == ".bz2":
		return nil, refuse.Errorf("a backup is a folder, or an archive that ends in .tar, .tar.gz or .tar.zst; %s is neither", filepath.Base(path))
	default:
		to, err = newFolder(path)
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, refuse.Errorf("a backup cannot be written in %s: %w", filepath.Dir(path), cause.Err)
	}
	return to, err
}
