package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/croft/croft/internal/runner/conda/condatest"
	"github.com/croft/croft/test/engines"
)

func TestUnusualAccounts(t *testing.T) {
	l := bareLab(t)
	l.flags = []string{"--listen", "127.0.0.1:0", "--tls-self-signed"}
	l.serve()
	alice, bob := l.alice, l.bob
	l.admin("usermod", "--home", "/nonexistent", "--shell", "/usr/sbin/nologin", alice.as.Name)
	equal(alice, "her task's account", alice.ok("run", "--", "id", "-un"), alice.as.Name+"\n")
	alice.has(alice.sh("cat "+filepath.Join(alice.home, "tls", "cert.pem")).out, "BEGIN CERTIFICATE")
	alice.has(alice.sh("cat "+filepath.Join(alice.home, "tls", "key.pem")).err, "Permission denied")

	l.admin("userdel", "--force", bob.as.Name) // before the server has heard of him
	words := fmt.Sprintf("user id %d has no account", bob.as.Owner)
	bob.exits(2, words, "run", "--", "true")
	bob.exits(2, words, "secret", "set", "KEY", "value")
	bob.has(bob.exits(1, "", "doctor").out, words)
	bob.has(bob.ok("ls", "--all"), alice.as.Name)
}

func TestTheLastOfTheDiskIsKeptForTidyingUp(t *testing.T) {
	l := bareLab(t)
	root, alice := l.root, l.alice
	root.must(os.Mkdir(root.home, 0o700))
	if err := syscall.Mount("tmpfs", root.home, "tmpfs", 0, "mode=700,size=256m"); err != nil {
		engines.Lacks(t, "the right to mount a tmpfs")
	}
	before := root.last
	root.last = func() { before(); root.must(syscall.Unmount(root.home, syscall.MNT_DETACH)) }
	l.serve()
	alice.ok("run", "--name", "old", "--", "true")
	var disk syscall.Statfs_t
	root.must(syscall.Statfs(root.home, &disk))
	alice.does(fmt.Sprintf("fallocate -l %d %s/large", int64(disk.Bavail)*disk.Bsize-8<<20, alice.own()))
	alice.exits(1, "nearly full", "submit", "--", "true")
	alice.exits(1, "nearly full", "secret", "set", "KEY", "value")
	alice.ok("rm", "old")
	root.ok("run", "--", "true")
	alice.does("rm " + alice.own() + "/large")
	alice.ok("run", "--", "true")
}

func TestEachOwnerHasTheirOwnCondaEnvironments(t *testing.T) {
	channel, l := condatest.Channel(t), bareLab(t)
	public := filepath.Join(l.base, "channel")
	l.root.must(os.CopyFS(public, os.DirFS(channel)))
	l.serve()
	l.root.write("farm.yaml", fmt.Sprintf("fleets: {here: {cards: none, cpus: 4}}\nqueues: {default: {fleets: [here], conda_channels: [%q]}}", "file://"+public))
	l.root.ok("farm", "apply")
	l.bob.env = append(l.bob.env, "HOME=/nonexistent")
	for _, u := range []*user{l.alice, l.bob} {
		said := u.ok("run", "--conda", "hello", "--", "sh", "-ec", `hello; stat -Lc %U "$CONDA_PREFIX/bin/hello"`)
		equal(u, "the output", said, "hello 2.0\n"+u.as.Name+"\n")
	}
}

func TestAContainerRunsAsItsOwner(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"docker", "podman", "apptainer"} {
		t.Run(name, func(t *testing.T) {
			engine := startEngine(t, name)
			l := newLab(t, "", engine.env...)
			alice, bob, image := l.alice, l.bob, filepath.Join(engine.dir, "rootfs") // a SIF file would need /dev/fuse
			alice.env = append(alice.env, "APPTAINER_CONFIGDIR="+alice.path("config"), "APPTAINER_CACHEDIR="+alice.path("cache"))
			alice.must(os.Chmod(engine.dir, 0o755))
			if socket := filepath.Join(engine.dir, name+".sock"); engine.hasDaemon() {
				image = engine.image
				alice.must(errors.Join(os.Chown(socket, int(alice.as.Owner), alice.as.GID), os.Chmod(socket, 0o600)))
				bob.exits(1, "permission denied", "run", "--image", image, "--engine", name, "--", "true")
			}
			said := alice.ok("run", "--image", image, "--engine", name, "--", "sh", "-c", `touch made "$CROFT_CHECKPOINT_DIR/made" && id -u`)
			equal(alice, "her task's account", said, fmt.Sprintln(alice.as.Owner))
			equal(alice, "the owner of what it made", alice.sh("stat -c %U made").out, alice.as.Name+"\n")
		})
	}
}

func TestOneAccountCannotHoldEveryConnection(t *testing.T) {
	l := newLab(t, "")
	var held []net.Conn
	for closed := false; !closed; {
		conn, err := l.bob.dial()
		l.bob.must(err)
		if held = append(held, conn); len(held) > 3000 {
			t.Fatal("there is no limit")
		}
		_, _ = io.WriteString(conn, "GET /health HTTP/1.1\r\nHost: croft\r\n\r\n") // the read fails too
		_, err = conn.Read(make([]byte, 1024))
		closed = err != nil
	}
	l.alice.ok("run", "--", "true")
	for _, conn := range held {
		l.bob.must(conn.Close())
	}
	l.bob.eventually("he is let in again", func() bool { return l.bob.croft("ls").status == 0 })
}

func TestOneDamagedFolderDoesNotStopABackup(t *testing.T) {
	l := newLab(t, "")
	l.alice.ok("run", "--", "echo", "hers")
	l.bob.ok("run", "--", "true")
	l.bob.does("ln -s /sys/devices/virtual/net/lo " + l.bob.own()) // it has files that fail to be read
	copied := l.root.at(filepath.Join(l.base, "copy"))
	l.root.exits(1, "the files of "+l.bob.as.Name+" are not all there", "backup", copied.home)
	equal(l.root, "her log", copied.ok("logs", "1"), "hers\n")
	copied.ok("shutdown")
}
