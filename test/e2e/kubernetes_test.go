package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/test/engines"
)

// tenant is a user whose farm is a namespace of a cluster, reached over a line.
type tenant struct {
	*user
	namespace engines.Namespace
	line      *line
}

// newTenant takes further settings for the fleet. Only `farm apply` is told of the kubeconfig.
func newTenant(t *testing.T, cluster *engines.Cluster, settings string) tenant {
	t.Helper()
	u := tenant{bareUser(t), cluster.Namespace(t), newLine(t, cluster.Address)}
	cluster.Equip(t, u.home)
	// The node has few CPUs for the tests to share.
	const small = "pod_template: {containers: [{resources: {requests: {cpu: 10m}}}]}"
	u.write("farm.yaml", fmt.Sprintf("fleets: {cluster: {backend: kubernetes, image: %q, %s, %s}}", cluster.Image, small, settings))
	u.ok("status")
	usual := u.env
	u.env = append([]string{"KUBECONFIG=" + u.namespace.Kubeconfig(u.line.address)}, usual...)
	u.ok("farm", "apply")
	u.env = usual
	return u
}

func (u tenant) leavesNothing() {
	u.Helper()
	u.eventually("nothing is left in the namespace", func() bool { return u.namespace.Left() == "" })
}

func TestKubernetes(t *testing.T) {
	cluster := engines.UpCluster(t)
	t.Run("two accounts", func(t *testing.T) { twoAccountsInACluster(t, cluster) })
	for name, test := range map[string]func(tenant){
		"a bundle survives trouble":     func(u tenant) { u.survivesTrouble(u.line, u.namespace.Left) },
		"a job runs with its project":   runsInAPod,
		"a plain build runs in busybox": runsWithoutAStaticBuild,
		"a pending pod says why":        waitsForANode,
		"a mended farm frees a job":     followsAMendedFarm,
		"a bad image fails":             failsOnABadImage,
		"a running job is cancelled":    isCancelledInAPod,
		"running out of memory is seen": runsOutOfMemoryInAPod,
		"a dry run prints the manifest": printsAManifest,
	} {
		t.Run(name, func(t *testing.T) { test(newTenant(t, cluster, "max_workers: 2")) })
	}
}

func runsInAPod(u tenant) {
	u.write("input", "here\n")
	u.env = append(u.env, "PRIVATE=kept")
	r := u.exits(3, "", "run", "--gpu", "A100:80GB", "--env", "NAMED=sent", "--output", "result", "--",
		"sh", "-c", `echo $(cat input) $NAMED $PRIVATE ${CUDA_VISIBLE_DEVICES-unset}; hostname >result; exit 3`)
	equal(u.user, "the output", r.out, "here sent unset\n")
	u.ok("outputs", "1")
	u.has(u.read("result"), "croft-")
	u.leavesNothing()
}

// runsWithoutAStaticBuild sends the program under test, which has a C library wherever there is a C compiler.
func runsWithoutAStaticBuild(u tenant) {
	u.must(os.Remove(filepath.Join(u.home, "runners")))
	equal(u.user, "the output", u.ok("run", "--setup", "export MADE=here", "--", "sh", "-c", "echo $MADE $LD_LIBRARY_PATH"), "here\n")
	u.leavesNothing()
}

func waitsForANode(u tenant) {
	id := u.submit("true", "--gpu", "8")
	u.waitsFor(id, "Insufficient nvidia.com/gpu")
	u.ok("cancel", id)
	u.reaches(id, job.Cancelled)
	u.leavesNothing()
}

func followsAMendedFarm(u tenant) {
	u.env = append(u.env, "KUBECONFIG="+u.namespace.Kubeconfig(u.line.address))
	u.write("wrong.yaml", strings.Replace(u.read("farm.yaml"), "max_workers", "context: typo, max_workers", 1))
	u.ok("farm", "apply", "wrong.yaml")
	id := u.submit("echo ran")
	u.waitsFor(id, `no context "typo"`)
	u.ok("farm", "apply")
	u.reaches(id, job.Succeeded)
	equal(u.user, "the log", u.ok("logs", id), "ran\n")
	u.leavesNothing()
}

func failsOnABadImage(u tenant) {
	id := u.submit("true", "--image", "localhost/absent:1", "--each", "i=1..5")
	u.has(u.failsWith(id, job.Setup).Message, "localhost/absent:1")
	u.leavesNothing()
}

func isCancelledInAPod(u tenant) {
	id := u.submit(`trap 'echo stopping; exit' TERM; echo begun; sleep 600 & wait`)
	u.eventually("the log is live", func() bool { return strings.Contains(u.croft("logs", id).out, "begun") })
	u.ok("cancel", id)
	u.reaches(id, job.Cancelled)
	u.leavesNothing()
	u.has(u.ok("logs", id), "stopping")
}

func runsOutOfMemoryInAPod(u tenant) {
	u.failsWith(u.submit("dd if=/dev/zero of=/dev/null bs=1G count=1", "--memory", "64MB"), job.OutOfMemory)
	u.leavesNothing()
}

func printsAManifest(u tenant) {
	u.has(u.ok("doctor"), "pods/exec")
	u.line.cut()
	out := u.ok("run", "--dry-run", "--gpu", "2", "--env", "TOKEN=hidden", "--", "true")
	u.has(out, "kind: Job", "namespace: "+u.namespace.Name, `nvidia.com/gpu: "2"`, "activeDeadlineSeconds")
	equal(u.user, "a variable is in the manifest", strings.Contains(out, "hidden"), false)
	equal(u.user, "what a dry run left", u.namespace.Left(), "")
	if r := u.croft("doctor"); r.status == 0 || !strings.Contains(r.out, "does not answer") {
		u.Errorf("with the line cut, doctor exits %d and says:\n%s", r.status, r.out)
	}
}
