package control

import (
	"encoding/json"
	"os"

	"github.com/croft/croft/internal/account"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Unfinished jobs are kept in memory, so each account but the server's own may have only so many, and so large together.
const (
	mostUnfinished = 100_000
	mostBacklog    = 256 * unit.MiB
)

var ownAccount = ledger.Owner(os.Geteuid())

// backlog is an account's unfinished jobs.
type backlog struct {
	sizes map[job.ID]unit.Bytes
	total unit.Bytes
}

// backlogs leave out the server's own account.
type backlogs map[ledger.Owner]backlog

// sizeOf is what a job counts for in its owner's backlog. Its Context stays on disk.
func sizeOf(owner ledger.Owner, spec job.Spec) unit.Bytes {
	if owner == ownAccount {
		return 0
	}
	spec.Context = job.Context{}
	text, _ := json.Marshal(spec) // if this fails, so does its commit
	return unit.Bytes(len(text))
}

// check refuses a job, new or retried, for which its owner has no room. One that grows no larger always has.
func (all backlogs) check(j *ledger.Job, size unit.Bytes) error {
	b := all[j.Owner]
	switch before, counted := b.sizes[j.ID]; {
	case !counted && len(b.sizes) >= mostUnfinished:
		return refuse.Errorf("%s has %s unfinished jobs, which is the most for one account; wait for some to end or cancel some, and submit many runs as one job with --each",
			account.Name(j.Owner), unit.Thousands(len(b.sizes)))
	case size > before && b.total-before+size > mostBacklog:
		return refuse.Errorf("this job's definition is %s and those of %s's unfinished jobs are %s, and one account may have %s; wait for some to end or cancel some, and keep large data in files",
			size, account.Name(j.Owner), b.total-before, mostBacklog)
	}
	return nil
}

func (all backlogs) put(j *ledger.Job, size unit.Bytes) {
	if j.Owner == ownAccount {
		return
	}
	b := all[j.Owner]
	if b.sizes == nil {
		b.sizes = map[job.ID]unit.Bytes{}
	}
	b.total += size - b.sizes[j.ID]
	b.sizes[j.ID], all[j.Owner] = size, b
}

func (all backlogs) remove(j *ledger.Job) {
	b := all[j.Owner]
	b.total -= b.sizes[j.ID]
	if delete(b.sizes, j.ID); len(b.sizes) == 0 {
		delete(all, j.Owner)
	} else {
		all[j.Owner] = b
	}
}
