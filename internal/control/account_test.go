package control

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/report"
	"github.com/croft/croft/internal/store"
)

// BenchmarkAccount reports on a year of 100,000 jobs by 20 people.
func BenchmarkAccount(b *testing.B) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	db, err := store.Open(b.Context(), filepath.Join(b.TempDir(), "croft.db"), false)
	must(err)
	var changes store.Changes
	now := time.Now()
	for i := range 100_000 {
		to := now.Add(time.Duration(i-100_000) * 5 * time.Minute)
		changes.Uses = append(changes.Uses, ledger.Use{
			UseID: ledger.UseID{Allocation: int64(i)}, Job: job.ID(1 + i ^ 5), Owner: ledger.Owner(i % 20), Name: fmt.Sprint("train-", i), Queue: "default", Fleet: "here",
			From: to.Add(-time.Duration(1+i%97) * time.Minute), To: to, Cards: 1, Readings: ledger.Readings{Measured: time.Minute},
		})
	}
	must(db.Commit(changes))
	c, err := Start(db, map[string]backend.Backend{farm.Local: machines(false)}, slog.New(slog.DiscardHandler))
	must(err)
	defer func() { must(errors.Join(c.Stop(), db.Close())) }()
	for name, since := range map[string]time.Time{"all": {}, "30d": now.AddDate(0, 0, -30)} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := c.Account(b.Context(), report.Query{Since: since, By: []report.Key{report.Job}, Limit: 5})
				must(err)
			}
		})
	}
}
