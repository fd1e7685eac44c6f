package container

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

const (
	// An engine that is making a container gets giveUpTime to finish, since a
	// daemon goes on without its client. One that takes longer is fetching the image.
	giveUpTime = 2 * time.Second
	// exitTime is how long an engine may take to remove a container whose helper has left.
	exitTime = 15 * time.Second
)

// Start starts an allocation's container. It takes as long as the image takes
// to fetch, or until ctx ends. The errors are for users.
func Start(ctx context.Context, a Allocation) (_ *Container, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("containers need a Linux worker")
	}
	found, err := find(ctx, candidates(a.Spec.Step.Container, a.Origin), a.environ(), a.Origin)
	if err != nil {
		return nil, err
	}
	plan, err := a.plan(found.engine, found.traits)
	if err != nil {
		return nil, err
	}
	plan.Cards = cardsOf(a.Spec.Set, a.Spec.Placement.Cards, os.DirFS("/sys"))
	c := &Container{spool: a.Spool, plan: plan, record: record{client: found.client}, Set: plan.Cards.variables(plan.Engine, a.Spec.Set)}
	if !daemonless(plan.Engine) {
		c.record.Name = plan.Name
	}
	defer func() {
		if err != nil {
			_ = c.Close() // the first failure is the one to tell of
		}
	}()
	if err := c.makeFolders(ctx, a); err != nil {
		return nil, err
	}
	err = c.launch(ctx, a.Origin)
	if cards := a.Spec.Placement.Cards; err != nil && ctx.Err() == nil && len(cards) > 0 && cards[0].Pretend {
		c.plan.Cards, c.Cardless = Cards{}, true
		_ = c.stop() // if the name is still taken, the next try says so
		err = c.launch(ctx, a.Origin)
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Container) makeFolders(ctx context.Context, a Allocation) error {
	if image := c.plan.Image; filepath.IsAbs(image) {
		if _, err := os.Stat(image); err != nil {
			return fmt.Errorf("image %s cannot be had: %w", image, errors.Unwrap(err))
		}
	}
	own, err := a.ownFolders()
	if err != nil {
		return err
	}
	for _, dir := range own {
		mode := os.FileMode(0o777)
		switch dir {
		case a.Spec.Scratch, a.Spec.Cache:
			mode = 0o700
		case a.Spec.Checkpoints:
			// The job's other runners remove this folder when they find it empty.
			dir = filepath.Join(dir, "."+c.plan.Name)
			c.record.Keeper = job.Text(dir)
		}
		if err := spool.MakeFolder(dir, mode); err != nil {
			return fmt.Errorf("making a folder for the container: %w", err)
		}
	}
	// Docker would make a missing one, as root.
	for _, dir := range c.plan.Folders {
		if _, err := os.Stat(dir); err != nil {
			return fmt.Errorf("folder %s cannot be mounted in the container: %w", dir, errors.Unwrap(err))
		}
	}
	if err := furnish(ctx, c.plan.Shared); err != nil {
		return fmt.Errorf("making croft's folder for the container: %w", err)
	}
	return nil
}

// launch runs the engine's command, and waits for the helper to call.
func (c *Container) launch(ctx context.Context, dir string) error {
	listener, err := listen(c.plan.Shared)
	if err != nil {
		return fmt.Errorf("making a socket for the container: %w", err)
	}
	defer listener.Close() //nolint:errcheck // nothing is written to it
	if err := c.runEngine(dir); err != nil {
		return fmt.Errorf("starting %s: %w", c.plan.Engine, err)
	}
	waiting, stopWaiting := context.WithCancel(ctx)
	defer stopWaiting()
	go func(exited <-chan struct{}) {
		select {
		case <-exited:
		case <-waiting.Done():
		}
		_ = listener.SetDeadline(time.Now()) // fails once it is closed
	}(c.exited)
	conn, err := listener.AcceptUnix()
	switch {
	case err == nil:
		c.conn = conn
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return fmt.Errorf("%s could not start a container from image %s: %s", c.plan.Engine, c.plan.Image, cmp.Or(c.said(), err.Error()))
}

// listen names the socket through a descriptor, since its path may be longer than a socket's can be.
func listen(shared string) (*net.UnixListener, error) {
	dir, err := os.Open(shared)
	if err != nil {
		return nil, err
	}
	defer dir.Close()                                //nolint:errcheck // only read
	_ = os.Remove(filepath.Join(shared, socketFile)) // an earlier try's
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketFile)})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	return listener, nil
}

// runEngine leaves the command to outlive a killed runner, so that it can still remove the container.
func (c *Container) runEngine(dir string) error {
	log, err := os.OpenFile(LogPath(c.spool), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer log.Close() //nolint:errcheck // the command has its own copy
	if err := c.record.write(c.spool); err != nil {
		return err
	}
	cmd := c.record.command(context.Background(), c.plan.Command()[1:]...)
	// Only options can have relative paths, and Podman leaves a file where it ran if memory runs out.
	cmd.Dir = folder(c.spool)
	if _, err := os.Stat(dir + "/."); err == nil && len(c.plan.Options) > 0 {
		cmd.Dir = dir
	}
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.record.Process, _ = proctree.Identify(cmd.Process.Pid) // it has not been waited for
	c.engine, c.exited = cmd, make(chan struct{})
	go func(cmd *exec.Cmd, exited chan<- struct{}) {
		_ = cmd.Wait() // its ProcessState says how it ended
		close(exited)
	}(cmd, c.exited)
	return c.record.write(c.spool)
}

// LogPath is the file that has what the engine prints while it starts a spool's container.
func LogPath(dir spool.Dir) string { return filepath.Join(folder(dir), logFile) }

// said is the last that the engine printed.
func (c *Container) said() string {
	text, _ := os.ReadFile(LogPath(c.spool))
	return lastWords(string(text))
}

// stop hangs up on the helper, which is all that it usually takes, and sees that the container is gone.
func (c *Container) stop() error {
	if c.engine == nil {
		return nil
	}
	patience := giveUpTime
	if c.conn != nil {
		patience = exitTime
		_ = c.conn.Close() // nothing is waiting to be sent
	}
	defer func() { c.engine = nil }()
	if c.awaitEngine(patience) && c.engine.ProcessState.Success() {
		return nil
	}
	err := c.record.remove(context.Background())
	c.awaitEngine(giveUpTime)
	return err
}

func (c *Container) awaitEngine(patience time.Duration) (exited bool) {
	select {
	case <-c.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// Close kills all that is in the container, and removes it and its files.
func (c *Container) Close() error {
	err := c.stop()
	c.enclosure.Close()
	return errors.Join(err, c.record.removeFiles(c.spool))
}

// imageEnviron is the helper's environment without what the engine copied from
// the submitter's, and with the user's name and home.
func imageEnviron(helper, submitter []string) []string {
	name := userName()
	own := []string{"HOME=" + inside + "/" + homeFolder, "USER=" + name, "LOGNAME=" + name}
	return append(own, slices.DeleteFunc(helper, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		copied := name == "TERM" || strings.HasSuffix(strings.ToLower(name), "_proxy")
		return copied && slices.Contains(submitter, entry) || name == "HOME" || name == "USER" || name == "LOGNAME"
	})...)
}
