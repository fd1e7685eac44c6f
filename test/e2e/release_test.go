package e2e

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

func TestVersionNeedsNoServer(t *testing.T) {
	u := bareUser(t)
	got := decode[struct{ Version, OS, Arch string }](u, "version")
	equal(u, "system", got.OS+"/"+got.Arch, runtime.GOOS+"/"+runtime.GOARCH)
	u.has(u.ok("version"), "croft "+got.Version+" (")
	_, err := os.Stat(u.home)
	equal(u, "no home was made", os.IsNotExist(err), true)
	equal(u, "the server's version", decode[api.Status](u, "status").Server.Version, got.Version)
}

func TestCompletionOffersNamesThatAreSafeToType(t *testing.T) {
	u := newUser(t, "")
	u.hold("busy")
	u.reaches(u.submit("false", "--name", "broken"), job.Failed)
	u.reaches(u.submit("true", "--name", "$(touch pwned)"), job.Succeeded)
	offered := func(words ...string) string {
		var names []string
		for line := range strings.Lines(u.ok(append([]string{"__completeNoDesc"}, words...)...)) {
			if !strings.HasPrefix(line, ":") {
				names = append(names, strings.TrimSpace(line))
			}
		}
		return strings.Join(names, " ")
	}
	equal(u, "logs", offered("logs", ""), "1 2 3 broken busy")
	equal(u, "cancel", offered("cancel", "b"), "busy")
	equal(u, "retry", offered("retry", "b"), "broken")
	equal(u, "--fleet", offered("submit", "--fleet", ""), "here")
	equal(u, "--queue", offered("run", "--queue", "d"), "default")
	u.setSecret("HF_TOKEN", "value")
	equal(u, "--secret", offered("run", "--secret", ""), "HF_TOKEN")
	equal(u, "secret rm", offered("secret", "rm", ""), "HF_TOKEN")
	equal(u, "the script for another shell", u.exits(2, "tcsh", "completion", "tcsh").out, "")
	for _, shell := range []string{"bash", "zsh", "fish"} {
		u.has(u.ok("completion", shell), "__complete")
	}
	u.write("croft.bash", u.ok("completion", "bash"))
	u.must(exec.Command("bash", "-n", filepath.Join(u.dir, "croft.bash")).Run())
}

func TestTheServerTellsSystemdWhenItAnswers(t *testing.T) {
	dir, err := os.MkdirTemp("", "notify") //nolint:usetesting // short enough for a socket
	if err != nil {
		t.Fatal(err)
	}
	socket := filepath.Join(dir, "socket")
	u := bareUser(t, "NOTIFY_SOCKET="+socket)
	defer func() { u.must(os.RemoveAll(dir)) }()
	systemd, err := net.ListenPacket("unixgram", socket)
	u.must(err)
	defer func() { u.must(systemd.Close()) }()
	server := u.start("serve")
	said := make([]byte, 64)
	u.must(systemd.SetDeadline(time.Now().Add(patience)))
	n, _, err := systemd.ReadFrom(said)
	u.must(err)
	equal(u, "what it said", string(said[:n]), "READY=1")
	equal(u, "the server that answers", decode[api.Status](u, "status").Server.PID, server.Process.Pid)
	u.ok("shutdown")
	equal(u, "its status", server.finish().status, 0)
}
