// Package depot is what a server does with an owner's stored files for a client that cannot reach them.
// Each errand runs as the owner, and finds a job's store by its key in their home, so no path that a caller sends is opened.
package depot

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/workspace"
)

// The errands. Those that take a string take a job's key.
var (
	Find     = deputy.Call[Whose, Place]{Name: "find files", Do: find}
	Reserve  = deputy.Call[Whose, string]{Name: "reserve files", Do: reserve}
	Settle   = deputy.Call[string, Settled]{Name: "settle job", Do: settle}
	Release  = deputy.Call[string, workspace.Freed]{Name: "release files", Do: release, Always: true}
	Exchange = deputy.Stream[Request]{Name: "exchange files", Open: exchange, Always: true}
)

// Whose is what decides an owner's store.
type Whose struct {
	// Farms is the store that the farm names, if any.
	Farms string
	// Guest is set for any account but the server's own.
	Guest bool
}

// Place is where an owner's files are kept.
type Place struct {
	Home  string `json:"home"`
	Store string `json:"store"`
	Guest bool   `json:"guest"`
}

func homeOf(desk *deputy.Desk) workspace.Home { return workspace.Home(desk.Home.Dir) }

func find(_ context.Context, desk *deputy.Desk, whose Whose) (p Place, err error) {
	p = Place{desk.Home.Dir, cmp.Or(whose.Farms, homeOf(desk).DefaultStore()), whose.Guest}
	if whose.Guest {
		p.Store, err = homeOf(desk).GuestStore(whose.Farms)
	}
	return p, err
}

func reserve(ctx context.Context, desk *deputy.Desk, whose Whose) (string, error) {
	p, err := find(ctx, desk, whose)
	if err != nil {
		return "", err
	}
	return homeOf(desk).Reserve(p.Store)
}

// Settled is what a remote job has in place of what its submitter's machine would give.
type Settled struct {
	Environ []job.Text
	// Dir is for a job with no files, and Store for one with some.
	Dir   job.Text
	Store string
}

func settle(_ context.Context, desk *deputy.Desk, key string) (s Settled, err error) {
	for _, entry := range os.Environ() {
		if !isServers(entry) {
			s.Environ = append(s.Environ, job.Text(entry))
		}
	}
	s.Dir = job.Text(desk.Home.Dir)
	if dir, err := os.UserHomeDir(); err == nil && isFolder(dir) {
		s.Dir = job.Text(dir)
	}
	if key == "" {
		return s, nil
	}
	if s.Store, err = homeOf(desk).StoreOf(key); errors.Is(err, workspace.ErrExpired) {
		err = refuse.Errorf("you have sent no files under the key %.80q, or they have been freed; submit the job again", key)
	}
	return s, err
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// isServers reports whether a variable is a key of the server's, or tells of how it was started.
func isServers(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasSuffix(name, "_API_KEY") || strings.HasSuffix(name, "_TOKEN") && !strings.HasPrefix(name, "AWS_") ||
		slices.ContainsFunc([]string{"CROFT_TOKEN", "CROFT_SERVER", "CROFT_SECRET", "SSH_", "LISTEN_", "CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET", "JOURNAL_STREAM"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func release(ctx context.Context, desk *deputy.Desk, key string) (workspace.Freed, error) {
	freed, err := homeOf(desk).Release(ctx, key, os.Environ())
	if errors.Is(err, attach.ErrBusy) { // the next pass will do it
		err = nil
	}
	return freed, err
}
