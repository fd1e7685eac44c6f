package server

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/croft/croft/internal/control"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/deputy"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/store"
	"github.com/croft/croft/internal/workspace"
)

// Stored files are looked over at a quarter of the retention, within these bounds.
const (
	mostOften  = time.Second
	leastOften = time.Hour
)

// freeTime is how long one owner may keep the others' files from being freed.
const freeTime = 5 * time.Minute

// keepFreeing deletes the stored files that no job needs, until ctx ends: soon
// after the start, whenever a farm is applied, and at intervals.
func keepFreeing(ctx context.Context, h home.Home, deputies *deputy.Pool, db *store.Store, controller *control.Controller, log *slog.Logger) {
	freer := freer{home: h, deputies: deputies, log: log, last: map[ledger.Owner]pass{}}
	for pause := mostOften; ; {
		select {
		case <-ctx.Done():
			return
		case <-controller.Applied():
		case <-time.After(pause):
		}
		f, err := controller.Farm(ctx)
		if err != nil {
			return // the server is stopping
		}
		if pause = leastOften; f.Retention > 0 {
			pause = min(leastOften, max(mostOften, f.Retention.Std()/4))
		}
		if err := freer.free(ctx, db, f.Retention); err != nil && ctx.Err() == nil {
			log.Warn("could not free stored files; the next pass will try again", "error", err)
		}
	}
}

type freeRequest struct {
	Jobs      []workspace.Held
	Retention unit.Duration
	Now       time.Time
}

var freeFiles = deputy.Call[freeRequest, workspace.Freed]{Name: "free", Always: true, Do: freeAt}

func freeAt(ctx context.Context, desk *deputy.Desk, in freeRequest) (workspace.Freed, error) {
	return workspace.Free(ctx, workspace.Owner{Home: desk.Home.Dir, Environ: os.Environ()}, in.Jobs, in.Retention, in.Now)
}

// freer frees each owner's files as that owner.
type freer struct {
	home     home.Home
	deputies *deputy.Pool
	log      *slog.Logger
	last     map[ledger.Owner]pass
}

// pass is what an owner's files were last freed for. Until that changes, their deputy is not woken.
type pass struct {
	jobs, expired int
	day           time.Time
}

func (in freeRequest) pass() pass {
	p := pass{jobs: len(in.Jobs), day: in.Now.Truncate(24 * time.Hour)}
	for _, j := range in.Jobs {
		if in.Retention > 0 && !j.Ended.IsZero() && in.Now.Sub(j.Ended) >= in.Retention.Std() {
			p.expired++
		}
	}
	return p
}

func (f *freer) free(ctx context.Context, db *store.Store, retention unit.Duration) error {
	var owners []ledger.Owner
	if !workspace.Home(f.home.Dir).Empty() {
		owners = append(owners, ledger.Owner(os.Geteuid()))
	}
	for _, uid := range f.home.Accounts() {
		owners = append(owners, ledger.Owner(uid))
	}
	if len(owners) == 0 {
		return nil
	}
	now := time.Now()
	jobs, err := db.Attached()
	if err != nil {
		return err
	}
	held := map[ledger.Owner][]workspace.Held{}
	for _, j := range jobs {
		held[j.Owner] = append(held[j.Owner], workspace.Held{Attachments: &job.Attachments{Key: j.Attached}, Ended: j.Ended})
	}
	for _, owner := range owners {
		if in := (freeRequest{held[owner], retention, now}); f.deputies.IsOwn(owner) || f.last[owner] != in.pass() {
			f.freeFor(ctx, owner, in)
		}
	}
	return nil
}

func (f *freer) freeFor(ctx context.Context, owner ledger.Owner, in freeRequest) {
	bounded := ctx
	if !f.deputies.IsOwn(owner) {
		var cancel context.CancelFunc
		bounded, cancel = context.WithTimeout(ctx, freeTime)
		defer cancel()
	}
	freed, err := freeFiles.Ask(bounded, f.deputies, owner, in)
	if err == nil {
		f.last[owner] = in.pass()
	}
	switch {
	case err != nil && ctx.Err() == nil:
		f.log.Warn("could not free all stored files; the next pass will try again", "user", int(owner), "error", err)
	case freed.Files > 0:
		f.log.Info("freed stored files", "user", int(owner), "files", freed.Files, "size", freed.Bytes)
	}
}
