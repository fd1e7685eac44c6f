package e2e

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
)

func TestGuessesAreTakenOrExplained(t *testing.T) {
	u := newUser(t, "")
	u.exits(2, "--listen is empty", "serve", "--listen", "")
	u.exits(2, "--user for whose", "token", "create", "alice")
	u.ok("token", "rm", strings.TrimSpace(u.ok("token", "new")))
	u.exits(0, "ends with a space", "secret", "add", "A", "value ")
	u.exits(2, "standard output", "backup", "-")
	u.ok("backup", "copy.tar")
	u.exits(2, "tar -xf copy.tar", "restore", "copy.tar")
	u.exits(2, "no such file", "restore", "copy")
	u.ok("backup", "copy")
	u.ok("shutdown")
	restored := decode[struct{ Path string }](u, "restore", "copy", "--yes")
	u.at(restored.Path).ok("run", "--", "true")
}

func TestCtrlCEndsARunWhoseServerIsDown(t *testing.T) {
	u := newUser(t, "")
	run := u.withEnv("CROFT_SERVER=unix://"+filepath.Join(u.home, "croft.sock")).start("run", "--", "sh", "-c", gate("held"))
	u.process("held")
	u.killServer()
	ended := make(chan result, 1)
	go func() { ended <- run.finish() }()
	u.eventually("it has ended", func() bool {
		_ = run.Process.Signal(syscall.SIGINT) // it may just have ended
		return len(ended) > 0
	})
	u.open("held")
}

// The last release's agent would run a shell with no terminal, and keep a secret unsealed.
func TestAStaleBuildForAnotherSystemIsRefused(t *testing.T) {
	u, _ := sshUser(t)
	u.ok("shutdown")
	stale := filepath.Join(u.home, "runners", "croft-"+runtime.GOOS+"-"+runtime.GOARCH)
	u.must(os.MkdirAll(filepath.Dir(stale), 0o700))
	u.write(stale, "#!/bin/sh\necho croft-ready 2 /tmp\n")
	u.has(u.croft("doctor").out, "another version of croft")
}
