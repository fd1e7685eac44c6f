package rent

import (
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
)

// Worker is a rented machine, as the backend that runs work on it sees it.
type Worker struct {
	// Name is its order's.
	Name, Fleet string
	// Login is user@host:port, and is empty until the provider gives one.
	Login string
	// Spare is tried if Login does not let croft in, and is trusted with the first host key that it shows.
	Spare string
	// Container says that it is one, of Image if a job named that.
	Container bool
	Image     string
	// Deadline is when it ends, whether or not the server is there. Its tasks must be stopped and saved before.
	Deadline time.Time
	// Idle is how long it is kept with nothing to do.
	Idle time.Duration
	// Tenant is the one owner whose tasks it runs, once it has been kept for any.
	Tenant *ledger.Owner
	// Gone is set once its end is confirmed.
	Gone *Gone
}

// Gone is why a machine ended.
type Gone struct {
	// Cause is that of the tasks which it still had.
	Cause job.Cause `json:"cause"`
	Why   string    `json:"why"`
}
