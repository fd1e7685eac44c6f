package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/provider/providertest"
)

func TestARentedMachineServesOneOwner(t *testing.T) {
	vendor, l := providertest.Start(t, farm.Vast), bareLab(t)
	alice, bob := l.alice, l.bob
	alice.enterProject()
	bob.enterProject()
	l.serve(vendor.Environ...) // the key is the server's alone
	l.root.write("farm.yaml", fmt.Sprintf(`
fleets:
  vast: {backend: vast, endpoint: %q, max_workers: 1, idle: 10m}
  keyed: {backend: runpod, endpoint: %[1]q, key_on_machine: true}
queues:
  default: {fleets: [vast], budget: {usd: 50, per: total}}
  keyed: {fleets: [keyed], budget: {usd: 50, per: total}}
  unbudgeted: {fleets: [vast]}`, vendor.Endpoint))
	l.root.ok("farm", "apply")
	rent := []string{"--gpu", "1", "--time", "10m", "--yes"}
	alice.exits(2, "a task could read the provider's key", "submit", "--queue", "keyed", "--gpu", "1", "--yes", "--", "true")
	alice.exits(2, "only under an administrator's budget", "submit", "--queue", "unbudgeted", "--budget", "5", "--gpu", "1", "--yes", "--", "true")

	alice.ok(append(append([]string{"run", "--output", "result"}, rent...), "--", "sh", "-c", "cp input result; touch ~/left-behind")...)
	equal(alice, "her output and its owner", alice.sh("cat result; stat -c ' %U' result").out, alice.as.Name+" "+alice.as.Name+"\n")
	alice.keepsASecret(rent...)
	equal(alice, "machines for her two jobs", vendor.Made(), 1)
	alice.nowhereIn(vendor.Key, alice.own())
	alice.nowhereIn("PRIVATE KEY", alice.own())
	keys, _ := filepath.Glob(filepath.Join(l.root.home, "rented", "*", "client"))
	equal(alice, "machines' keys", len(keys), 1)
	alice.has(alice.sh("cat "+keys[0]).err, "Permission denied")

	// Her machine is idle, and is replaced for him. His task then outlives a server.
	id := bob.submit("ls -a ~; touch ~/began; until [ -e ~/open ]; do sleep 0.05; done; echo ended", rent...)
	machine := renter{user: bob, at: map[string]*providertest.StandIn{farm.Vast: vendor}}.machineWith(farm.Vast, "began")
	equal(bob, "machines", vendor.Made(), 2)
	l.root.ok("shutdown")
	<-l.stopped
	l.serve(vendor.Environ...)
	l.root.write(filepath.Join(machine.Home, "open"), "")
	bob.reaches(id, job.Succeeded)
	if out := bob.ok("logs", id); strings.Contains(out, "left-behind") || !strings.HasSuffix(out, "ended\n") {
		t.Errorf("his task printed %q", out)
	}

	id = bob.submit("echo begun; touch ~/again; sleep 600", rent...)
	bob.eventually("it prints", func() bool { return bob.ok("logs", id) == "begun\n" })
	vendor.Interrupt(machine.Name)
	bob.eventually("it leaves the machine that has gone", func() bool { return vendor.Made() == 3 || bob.show(id).State.Final() })
	bob.has(bob.ok("logs", id), "begun")
}
