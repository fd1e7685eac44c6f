package main

import (
	"time"

	"github.com/croft/croft/bench/internal/history"
)

const storedJobs = 100_000

func (b *bench) scale() {
	b.fail(history.Fill(b.home("history"), storedJobs))
	empty, queued, past := b.farm("empty"), b.farm("queued"), b.farm("history")
	defer empty.close()
	defer queued.close()
	defer past.close()
	queued.run("submit", "--gpu", "1", "--each", million, "--", "/bin/true")

	// Listings go first, while the empty farm has one job to list.
	singles := b.rounds * singlesPerRound
	for _, m := range []struct {
		name  string
		times []time.Duration
	}{
		{"ls", medians(singles, empty.ls, queued.ls, past.ls)},
		{"ls --json", medians(singles, empty.lsJSON, queued.lsJSON, past.lsJSON)},
		{"2,000 × /bin/true", medians(b.rounds, empty.batch, queued.batch, past.batch)},
		{"one trivial run", medians(singles, empty.one, queued.one, past.one)},
	} {
		b.ratio(m.name+", 1,000,000 tasks queued", m.times[1], "none", m.times[0], 1.5)
		b.ratio(m.name+", 100,000 jobs stored", m.times[2], "none", m.times[0], 1.5)
	}
	submits := medians(singles,
		func() { empty.run("submit", "--gpu", "1", "--each", million, "--", "/bin/true") },
		func() { empty.run("submit", "--gpu", "1", "--", "/bin/true") })
	b.ratio("submitting 1,000,000 tasks", submits[0], "one task", submits[1], 2)
}
