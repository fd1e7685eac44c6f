package cli

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/workspace"
)

// namesShown is how many files a message names.
const namesShown = 10

// attached is what travels with a job.
type attached struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// First is filled in only by a dry run.
	First   []job.Text `json:"first_files"`
	Outputs []job.Text `json:"outputs"`
	// Fetch has the addresses of the inputs that workers fetch.
	Fetch      []string   `json:"fetch"`
	FetchBytes unit.Bytes `json:"fetch_bytes"`

	stored *job.Attachments
}

// attach freezes a job's files and sets spec.Attachments, or for a dry run only finds them, and sets that only if fleets must judge it.
func (a *app) attach(ctx context.Context, spec *job.Spec, t job.Transfer, dryRun bool) (attached, error) {
	s, err := a.submission(ctx, spec, t)
	if err != nil {
		return attached{}, err
	}
	plan, err := workspace.Survey(ctx, s)
	if err != nil {
		return attached{}, err
	}
	a.warn(plan.Warnings)
	at := attached{First: []job.Text{}, Outputs: []job.Text{}}
	at.Files, at.Bytes = plan.Size()
	at.Fetch, at.FetchBytes = append([]string{}, t.Remote...), plan.Fetched()
	if dryRun || t.Travels { // a job may be frozen once before it is known to travel
		spec.Rent.Fetch += at.FetchBytes
	}
	for _, output := range plan.Outputs {
		at.Outputs = append(at.Outputs, job.Text(output))
	}
	if dryRun {
		for _, file := range plan.Files()[:min(at.Files, namesShown)] {
			at.First = append(at.First, job.Text(file))
		}
		if len(t.Remote) > 0 { // not every fleet can fetch
			spec.Attachments, _ = plan.Outline()
			spec.Attachments.Store, spec.Attachments.Key = s.Store, "0"
		}
		return at, nil
	}
	at.stored, err = a.freeze(ctx, plan, spec.Remote)
	spec.Attachments = at.stored
	return at, err
}

// undo frees what was stored for a job that was then refused. A server keeps what was sent for a day, so that it need not be sent again.
func (at attached) undo(ctx context.Context) {
	if at.stored != nil && !at.stored.Abroad() {
		_, _ = workspace.Release(ctx, []*job.Attachments{at.stored}, os.Environ()) // the server finishes it
	}
}

func (a *app) printAttached(at attached) {
	if at.Files > 0 {
		a.printf("\n%s to freeze, %s:\n", unit.Count(at.Files, "file"), unit.Bytes(at.Bytes))
	}
	for _, file := range at.First {
		a.printf("  %s\n", printable(nearby(file)))
	}
	if more := at.Files - len(at.First); more > 0 {
		a.printf("  … and %s more\n", unit.Thousands(more))
	}
	if len(at.Fetch) > 0 {
		a.printf("\nto fetch, %s:\n", at.FetchBytes)
	}
	for _, address := range at.Fetch {
		a.printf("  %s\n", printable(address))
	}
	if len(at.Outputs) > 0 {
		a.printf("\nto bring back:\n")
	}
	for _, output := range at.Outputs {
		a.printf("  %s\n", printable(nearby(output)))
	}
}

// nearby shortens a path that is in the current folder.
func nearby[T ~string](path T) string {
	if dir, err := os.Getwd(); err == nil && job.Within(dir, string(path)) {
		return workspace.Relative(dir, string(path))
	}
	return string(path)
}

// someOf names the first few of some paths.
func someOf(paths []string) string {
	const few = 3
	names := make([]string, min(few, len(paths)))
	for i := range names {
		names[i] = nearby(paths[i])
	}
	if len(paths) > few {
		names = append(names, "…")
	}
	return strings.Join(names, ", ")
}

// transferLine shows a transfer's progress on a terminal, once it has taken long enough to need that. done erases it.
func (a *app) transferLine(doing string) (progress func(attach.Progress), done func()) {
	if !a.notices.terminal {
		return nil, func() {}
	}
	w := a.newWatcher(nil)
	return func(p attach.Progress) {
		if time.Since(w.began) > patience/2 {
			w.draw(fmt.Sprintf("%s %s %s", doing, bar(workspace.Fraction(p), barWidth), workspace.Describe(p)))
		}
	}, w.erase
}
