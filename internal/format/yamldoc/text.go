package yamldoc

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// MaxSize is the largest definition file.
const MaxSize = 16 * unit.MiB

// ReadFile reads a definition file, which may be a pipe. It refuses a folder,
// and a file past MaxSize without reading the rest of it.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, Unreadable(path, err)
	}
	defer func() { _ = file.Close() }()
	switch info, err := file.Stat(); {
	case err != nil:
		return nil, Unreadable(path, err)
	case info.IsDir():
		return nil, refuse.Errorf("%s: this is a folder; name a YAML or JSON file", path)
	case info.Size() > int64(MaxSize):
		return nil, tooLarge(path)
	}
	data, err := io.ReadAll(io.LimitReader(file, int64(MaxSize)+1))
	if err != nil {
		return nil, Unreadable(path, err)
	}
	if len(data) > int(MaxSize) {
		return nil, tooLarge(path)
	}
	return data, nil
}

// Unreadable refuses a file that could not be opened or read.
func Unreadable(path string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return refuse.Errorf("%s: %w; check the path", path, err)
}

func tooLarge(name string) error {
	return refuse.Errorf("%s: the file is larger than the limit of %s; keep data in files of its own", name, MaxSize)
}

// decode gives UTF-8 with "\n" at the end of each line.
func decode(data []byte) (string, *problem) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", &problem{1, "the file is not readable as text; save it as UTF-8"}
	}
	text := strings.ReplaceAll(strings.ReplaceAll(string(data), "\r\n", "\n"), "\r", "\n")
	line := 1
	for at, r := range text {
		switch {
		case r == '\n':
			line++
		case r == 0, r == utf8.RuneError && !strings.HasPrefix(text[at:], string(utf8.RuneError)):
			return "", &problem{line, "this is not UTF-8 text; save the file as UTF-8"}
		case r < ' ' && r != '\t':
			return "", &problem{line, "there is a control character here; remove it, or write it as an escape inside double quotes"}
		}
	}
	return text, nil
}
