package e2e

import (
	"testing"
)

func TestSharedTasksRunAsTheirOwners(t *testing.T) {
	l := newLab(t, "")
	l.join(l.alice, l.admins)
	const who = "id -u; id -g; id -G"
	for _, u := range []*user{l.alice, l.bob, l.root} {
		equal(u, "the task's identity", u.ok("run", "--", "sh", "-c", who), u.sh(who).out)
	}
}
