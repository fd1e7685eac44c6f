package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/refuse"
)

// app is what the commands share.
type app struct {
	out *bufio.Writer
	// screen describes standard output, and notices standard error.
	screen, notices screen
	client          *api.Client
	whereabouts     func() (whereabouts, error)
	asJSON          bool
	// begun is set once a command's arguments have been accepted.
	begun bool
}

func newApp() *app {
	a := &app{
		out: bufio.NewWriterSize(os.Stdout, 32<<10), screen: screenOf(os.Stdout), notices: screenOf(os.Stderr),
		whereabouts: sync.OnceValues(locate),
	}
	a.client = api.NewClientOf(func() (api.Endpoint, error) {
		w, err := a.whereabouts()
		return w.Endpoint, err
	})
	// Not notef, since another goroutine may be writing results.
	a.client.Waiting = func(reason string) { fmt.Fprintf(os.Stderr, "croft: %s; still trying\n", reason) }
	return a
}

// reports gives a command the --json flag.
func (a *app) reports(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.asJSON, "json", false, "print the result as JSON")
	return cmd
}

func printJSON[T any](a *app, value T) error {
	encoder := json.NewEncoder(a.out)
	encoder.SetEscapeHTML(false)
	if a.screen.terminal {
		encoder.SetIndent("", "  ")
	}
	return encoder.Encode(value)
}

// printEach prints the results for a list of jobs: an object if one was named, and otherwise an array.
func printEach[T any](a *app, names []string, results []T) error {
	switch {
	case !a.asJSON:
		return nil
	case len(names) > 1:
		return printJSON(a, append([]T{}, results...))
	case len(results) == 1:
		return printJSON(a, results[0])
	}
	return nil
}

func (a *app) printf(format string, args ...any) { fmt.Fprintf(a.out, format, args...) }

// notef says something that is not a result.
func (a *app) notef(format string, args ...any) {
	_ = a.out.Flush() // Main reports a failure
	fmt.Fprintln(os.Stderr, a.notices.paint(dim, "croft: ")+printable(fmt.Sprintf(format, args...)))
}

func (a *app) warn(warnings []string) {
	for _, warning := range warnings {
		a.notef("warning: %s", warning)
	}
}

func (a *app) complain(err error) {
	_ = a.out.Flush() // the error at hand matters more
	lines := strings.Split(err.Error(), "\n")
	for i := range lines {
		lines[i] = printable(lines[i])
	}
	fmt.Fprintln(os.Stderr, a.notices.paint(red, "croft: ")+strings.Join(lines, "\n"))
}

// resolveAll finds every named job before any is changed, so that a slip in one name changes nothing.
func (a *app) resolveAll(ctx context.Context, names []string) ([]api.Job, error) {
	var jobs []api.Job
	var errs []error
	seen := map[string]bool{}
	for _, name := range names {
		j, err := a.client.Job(ctx, name)
		switch {
		case refuse.Is(err):
			errs = append(errs, err)
		case err != nil:
			return nil, err
		case !seen[j.ID]:
			jobs, seen[j.ID] = append(jobs, j), true
		}
	}
	return jobs, errors.Join(errs...)
}
