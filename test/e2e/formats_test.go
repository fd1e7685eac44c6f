package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/croft/croft/internal/core/job"
)

// Each folder in testdata is a home as one format wrote it, and is never edited. It has a sweep
// with a failed task, a job whose end is only in its journal, and a job that waits for that one.
func TestHomesOfEveryFormatOpenWhole(t *testing.T) {
	homes, _ := filepath.Glob("testdata/format*")
	if len(homes) == 0 {
		t.Fatal("there are no homes to open")
	}
	for _, home := range homes {
		t.Run(filepath.Base(home), func(t *testing.T) {
			u := bareUser(t)
			u.must(os.CopyFS(u.home, os.DirFS(home)))
			u.changeDatabase(u.read(filepath.Join(u.home, "croft.sql")))
			// From the fifth format on, the sweep's value is a secret of root's, under a key that was made for this test.
			hasTeam := os.Chmod(filepath.Join(u.home, "secret.key"), 0o600) == nil
			if !hasTeam { // it may have been written under any user id
				u.changeDatabase(`UPDATE jobs SET owner = 4242, summary = json_set(summary, '$.owner', 4242);
					UPDATE allocations SET owner = 4242, record = json_set(record, '$.owner', 4242)`)
			} else if os.Geteuid() != 0 {
				u.ok("secret", "set", "TOKEN", "another-value")
			}

			equal(u, "logs", u.ok("logs", "sweep"), "1e-4 1 ********\n1e-4 2 ********\n3e-4 1 ********\n3e-4 2 ********\n")
			equal(u, "counts", u.failsWith("sweep", job.Exit).Tasks, job.Counts{Total: 4, Succeeded: 3, Failed: 1})
			equal(u, "slice", u.sliceOf("sweep"), "1g.5gb")
			u.ok("wait", "unread", "waiting")
			equal(u, "later logs", u.ok("logs", "unread")+u.ok("logs", "waiting"), "ended unwatched\nran later\n")
			u.ok("retry", "sweep")
			u.ok("wait", "sweep")
			equal(u, "retried", u.ok("logs", "sweep", "--attempt", "2"), "3e-4 1 ********\n")
			equal(u, "next id", u.submit("true"), "4")
			u.has(u.ok("report", "--since", "2000-01-01", "--by", "job", "--csv"), "sweep", "unread")
			if hasTeam && os.Geteuid() == 0 {
				u.has(u.ok("token", "ls"), "laptop")
			}
			if queues := u.status().Queues; len(queues) > 1 { // from the fourth format on, it has rented a machine
				equal(u, "spent", queues[1].Spending.Spent, 1697)
			}
		})
	}
}
