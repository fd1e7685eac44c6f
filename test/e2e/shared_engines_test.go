package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/croft/croft/internal/attach/attachtest"
	"github.com/croft/croft/internal/backend/deadline/deadlinetest"
	"github.com/croft/croft/test/engines"
)

const environmentFile = ".config/croft/environment"

// twoAccounts has each submit to Slurm as themselves: from the server's machine, and through a login node.
func (c slurmCluster) twoAccounts(t *testing.T) {
	l := bareLab(t)
	l.root.must(errors.Join(os.Chmod(c.Dir, 0o711), os.Chmod(filepath.Join(c.Dir, "slurm.conf"), 0o644)))
	l.alice.give(environmentFile, "SLURM_CONF="+c.Get("SLURM_CONF"))
	h := l.startHost("TEST_SSH_SETENV=SLURM_CONF=" + c.Get("SLURM_CONF"))
	h.letIn(l.bob, nil)
	l.serve("HOME=" + l.root.dir)
	l.root.write("farm.yaml", fmt.Sprintf("fleets: {near: {backend: slurm, workdir: ~/spools}, far: {backend: slurm, host: %q, workdir: %s}}", h.address, h.workdir))
	l.root.ok("farm", "apply")

	l.alice.exits(2, "croft farm login", "submit", "--fleet", "far", "--", "true")
	l.alice.has(l.alice.ok("submit", "--fleet", "near", "--dry-run", "--", "true"), "--output="+l.alice.as.Home+"/spools/")
	l.alice.runsAsItself("--fleet", "near")
	l.bob.runsAsItself("--fleet", "far")
	l.bob.keepsASecret("--fleet", "far")
	l.bob.nowhereIn(secretMark, h.workdir)
}

// twoAccountsInACluster has a farm that was applied with a kubeconfig which only root may use.
func twoAccountsInACluster(t *testing.T, cluster *engines.Cluster) {
	l := bareLab(t)
	roots, hers := cluster.Namespace(t), cluster.Namespace(t)
	l.serve()
	l.root.env = append(l.root.env, "KUBECONFIG="+roots.Kubeconfig(cluster.Address))
	const small = "pod_template: {containers: [{resources: {requests: {cpu: 10m}}}]}"
	l.root.write("farm.yaml", fmt.Sprintf("fleets: {cluster: {backend: kubernetes, image: %q, %s}}", cluster.Image, small))
	l.root.ok("farm", "apply")

	l.bob.enterProject()
	l.bob.exits(2, "you need a kubeconfig of your own", "submit", "--", "true")

	alice, authority := l.alice, filepath.Join(cluster.Dir, "pki", "tls.crt")
	inline := "certificate-authority-data: " + base64.StdEncoding.EncodeToString([]byte(l.root.read(authority)))
	alice.give(".kube/config", strings.Replace(l.root.read(hers.Kubeconfig(cluster.Address)), "certificate-authority: "+authority, inline, 1))
	alice.enterProject()
	alice.has(alice.ok("submit", "--dry-run", "--", "true"), "namespace: "+hers.Name)
	runner := filepath.Join("runners", "croft-linux-"+runtime.GOARCH)
	cluster.Equip(t, l.root.dir)
	alice.give(filepath.Join(alice.own(), runner), l.root.read(runner))
	alice.keepsASecret()
	alice.eventually("nothing is left in her namespace", func() bool { return hers.Left() == "" })
	alice.has(hers.Kubectl("get", "events", "-o", "name"), "croft-")
	equal(alice, "events in root's namespace", roots.Kubectl("get", "events", "-o", "name"), "")
}

// twoAccountsOnDeadline has a server with credentials, which serve nobody else.
func twoAccountsOnDeadline(t *testing.T, minio *attachtest.MinIO) {
	aws, l := deadlinetest.Start(t, minio), bareLab(t)
	l.serve(deadlinetest.Environ()...)
	l.root.env = append(l.root.env, deadlinetest.Environ()...)
	l.root.write("farm.yaml", fmt.Sprintf("fleets: {aws: {%s}}", aws.Fleet()))
	l.root.ok("farm", "apply")

	l.bob.enterProject()
	l.bob.exits(2, "credentials", "submit", "--yes", "--", "true")
	l.alice.give(environmentFile, strings.Join(deadlinetest.Environ(), "\n"))
	l.alice.enterProject()
	l.alice.ok("run", "--yes", "--output", "result", "--", "cp", "input", "result")
	equal(l.alice, "her output", l.alice.read("result"), l.alice.as.Name)
	l.alice.setSecret("KEY", pemSecret)
	l.alice.exits(2, "--secret KEY cannot be used on Deadline Cloud", "submit", "--secret", "KEY", "--", "true")
}
