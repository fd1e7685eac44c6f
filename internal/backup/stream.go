package backup

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/job"
)

const (
	// endFile is the last entry of a stream, and no part of the backup. A stream without it was cut off.
	endFile      = "end-of-backup"
	largestEnd   = 1 << 20
	mostWarnings = 20
	longestPath  = 4096
	// mostInFolder bounds the names that a reader remembers.
	mostInFolder = 1 << 24
)

// ending is what endFile holds.
type ending struct {
	Warnings []string `json:"warnings"`
	Error    string   `json:"error,omitempty"`
	// Partial says that some account's files are missing.
	Partial bool `json:"partial,omitempty"`
}

// writer writes a stream.
type writer struct {
	*tar.Writer
	ending
}

func (w *writer) warnf(format string, args ...any) {
	if len(w.Warnings) < mostWarnings {
		w.Warnings = append(w.Warnings, plain(fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))))
	} else {
		w.Warnings[mostWarnings-1] = "there are more warnings than are shown"
	}
}

// plain keeps the name of someone's file from steering the administrator's terminal.
func plain(text string) string { return strings.Join(strings.FieldsFunc(text, job.Control), " ") }

// add writes an entry. If content ends early, zeros make up the rest and short is set. An error in reading
// it is returned only then, so that the stream can still say why it failed.
func (w *writer) add(h *tar.Header, content io.Reader) (short bool, err error) {
	h.Format = tar.FormatPAX // for times finer than a second
	if err := w.WriteHeader(h); err != nil || h.Size == 0 {
		return false, err
	}
	n, err := io.Copy(w, io.LimitReader(content, h.Size))
	if n < h.Size {
		_, padErr := io.CopyN(w, zeros{}, h.Size-n)
		return true, errors.Join(err, padErr)
	}
	return false, err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func addJSON[T Label | ending](w *writer, name string, value T, uid, gid int) error {
	data, err := json.Marshal(value)
	if err == nil {
		_, err = w.add(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o600, ModTime: time.Now(), Uid: uid, Gid: gid}, strings.NewReader(string(data)))
	}
	return err
}

// end closes the stream, which fails if cause is not nil.
func (w *writer) end(cause error) error {
	if cause != nil {
		w.Error = fmt.Sprintf("%.2000s", cause)
	}
	return errors.Join(addJSON(w, endFile, w.ending, 0, 0), w.Close())
}

// reader reads a stream that is not trusted. Each entry that it gives is a file, a link or a folder, has a name
// that no other had, and is in a folder that it gave before. So unpacking them in order writes through no link.
type reader struct {
	*tar.Reader
	ending
	// open has the folders that lead to the last entry, the top one first.
	open []openFolder
}

type openFolder struct {
	path  string
	names map[string]bool
}

func newReader(from io.Reader) *reader {
	return &reader{Reader: tar.NewReader(from), open: []openFolder{{".", map[string]bool{}}}}
}

func cutOff(err error) error { return fmt.Errorf("it was cut off: %w", err) }

// Read gives the current entry's content.
func (r *reader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // as io.Reader says
		err = cutOff(err)
	}
	return n, err
}

// each calls use for each entry, whose content is then read from r. It succeeds only if the stream was whole.
func (r *reader) each(use func(*tar.Header) error) error {
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return cutOff(err)
		}
		if h.Name == endFile {
			if err := json.NewDecoder(io.LimitReader(r, largestEnd)).Decode(&r.ending); err != nil || r.Error == "" {
				return err
			}
			return errors.New(r.Error)
		}
		if h, err = r.admit(h); err == nil {
			err = use(h)
		}
		if err != nil {
			return err
		}
	}
}

// admit returns all of a header that a backup keeps.
func (r *reader) admit(h *tar.Header) (*tar.Header, error) {
	kept := &tar.Header{Typeflag: h.Typeflag, Name: strings.TrimSuffix(h.Name, "/"), Mode: h.Mode & 0o777, Uid: h.Uid, Gid: h.Gid, ModTime: h.ModTime}
	dir, name := path.Dir(kept.Name), path.Base(kept.Name)
	for len(r.open) > 1 && r.open[len(r.open)-1].path != dir {
		r.open = r.open[:len(r.open)-1]
	}
	in := r.open[len(r.open)-1]
	if in.path != dir || path.Join(dir, name) != kept.Name || name == "." || name == ".." || in.names[name] || len(in.names) == mostInFolder || len(h.Name) > longestPath {
		return nil, fmt.Errorf("it names %.200q, which is repeated or is not in one of its folders", h.Name)
	}
	switch in.names[name] = true; h.Typeflag {
	case tar.TypeDir:
		r.open = append(r.open, openFolder{kept.Name, map[string]bool{}})
	case tar.TypeSymlink:
		kept.Linkname = h.Linkname
	case tar.TypeReg:
		kept.Size = h.Size
	default:
		return nil, fmt.Errorf("it has %.200q, which is no file, link or folder", h.Name)
	}
	return kept, nil
}
