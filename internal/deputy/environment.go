package deputy

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/format/yamldoc"
)

// environmentFile, in an account's home folder, has the variables that lead its deputy to its credentials and tools.
const environmentFile = ".config/croft/environment"

// TakeEnvironment sets the variables in the account's file. It is for a deputy, before that makes its backends.
// Its error says which lines were passed over.
func TakeEnvironment() error {
	// The machine's own role is not the account's, unless it says so.
	if err := os.Setenv("AWS_EC2_METADATA_DISABLED", "true"); err != nil {
		return err
	}
	path := filepath.Join(os.Getenv("HOME"), environmentFile)
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil && !info.Mode().IsRegular() { // opening a pipe would block
		return fmt.Errorf("%s is not a plain file", path)
	}
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return err
	}
	return setAll(path, string(data), os.Getenv, os.Setenv)
}

// setAll reads lines of NAME=value. As in a shell, $NAME and a first ~ are filled in, but not within single quotes.
func setAll(path, text string, getenv func(string) string, setenv func(name, value string) error) error {
	var errs []error
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff"), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, value, ok := strings.Cut(strings.TrimPrefix(line, "export "), "=")
		quoted := func(quote byte) bool { return len(value) >= 2 && value[0] == quote && value[len(value)-1] == quote }
		switch {
		case quoted('\''):
			value = value[1 : len(value)-1]
		case quoted('"'):
			value = os.Expand(value[1:len(value)-1], getenv)
		case strings.HasPrefix(value, "~/"):
			value = getenv("HOME") + os.Expand(value[1:], getenv)
		default:
			value = os.Expand(value, getenv)
		}
		// A line may hold a key, so none is repeated.
		if !ok || !job.Identifier(name) || len(value) >= job.MaxString || setenv(name, value) != nil {
			errs = append(errs, fmt.Errorf("%s:%d: this is not NAME=value, and is passed over", path, i+1))
		}
	}
	return errors.Join(errs...)
}
