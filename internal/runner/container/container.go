package container

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

// Container is a running one. Use it from one goroutine. Once it is lost, its
// methods answer as if all its processes had been killed.
type Container struct {
	// Set has the variables that hand over the cards inside.
	Set []string
	// Cardless says that the engine would not take the cards, which were only declared.
	Cardless bool

	spool  spool.Dir
	plan   Plan
	record record

	engine *exec.Cmd
	exited chan struct{}
	conn   *net.UnixConn

	enclosure *proctree.Enclosure
	stopping  bool
	lost      error
}

// Open readies the container for actions, and returns the variables that they
// start from. The group is the runner's, and limits a container whose engine does not.
func (c *Container) Open(spec *spool.Spec, group *proctree.Group) ([]job.Text, error) {
	helper, limit := peer(c.conn), int64(c.plan.Memory)
	if daemonless(c.plan.Engine) {
		group.Enlist(helper, int64(spec.Placement.CPUs+spec.Placement.LentCPUs))
	}
	if c.enclosure = proctree.Enclosing(helper, limit); c.enclosure.LimitsMemory() {
		limit = 0
	}
	rep, err := c.try(request{Op: opOpen, Config: proctree.Config{Mark: spec.Mark, MemoryLimit: limit}, Umask: spec.Context.Umask})
	return convert[job.Text](imageEnviron(convert[string](rep.Texts), convert[string](c.record.Env))), err
}

// Helper is the command that runs croft inside.
func (c *Container) Helper() []string { return c.plan.Helper }

// Exports is where a script may leave its variables, as it sees the file and as the runner does.
func (c *Container) Exports() (within, without string) {
	return inside + "/" + exportsFile, filepath.Join(c.plan.Shared, exportsFile)
}

// KernelLimitsMemory is as for a proctree.Group.
func (c *Container) KernelLimitsMemory() bool { return c.enclosure.LimitsMemory() }

// Stopping reports whether the engine has asked the container to stop, as it does when it shuts down.
func (c *Container) Stopping() bool { return c.stopping }

// Lost says why the container can no longer be reached, and is nil while it can.
func (c *Container) Lost() error { return c.lost }

// call returns the zero reply if the container is lost.
func (c *Container) call(req request, files ...int) (reply, []int) {
	if c.lost != nil {
		return reply{}, nil
	}
	var rep reply
	var passed []int
	err := cmp.Or(c.conn.SetDeadline(time.Now().Add(answerTime)), send(c.conn, req, files...))
	if err == nil {
		rep, passed, err = receive[reply](c.conn)
	}
	if err != nil {
		c.lost = fmt.Errorf("its %s container was killed or stopped answering", c.plan.Engine)
		return reply{}, nil
	}
	c.stopping = c.stopping || rep.Stopping
	return rep, passed
}

func (c *Container) ask(req request) reply {
	rep, passed := c.call(req)
	closeFiles(passed)
	return rep
}

func (c *Container) try(req request) (reply, error) {
	rep := c.ask(req)
	if rep.Errno != 0 {
		return rep, rep.Errno
	}
	return rep, c.lost
}

// LookPath is proctree.LookPath inside.
func (c *Container) LookPath(name string, env []string, dir string) (string, error) {
	rep, err := c.try(request{Op: opLookPath, Args: []job.Text{job.Text(name)}, Env: convert[job.Text](env), Dir: job.Text(dir)})
	if err != nil || len(rep.Texts) == 0 {
		return "", cmp.Or[error](err, syscall.ENOENT)
	}
	return string(rep.Texts[0]), nil
}

// EnvironmentsAlive is as for a proctree.Group.
func (c *Container) EnvironmentsAlive() bool { return c.ask(request{Op: opEnvironmentsAlive}).Yes }

// SignalEnvironments is as for a proctree.Group.
func (c *Container) SignalEnvironments(sig syscall.Signal) {
	c.ask(request{Op: opSignalEnvironments, Signal: sig})
}

// Exec is as for a proctree.Group. An action must be finished before the next starts.
func (c *Container) Exec(cmd proctree.Command) (*Process, error) {
	p := &Process{container: c, oomBefore: c.enclosure.OOMKills()}
	req := request{Op: opStart, Args: convert[job.Text](cmd.Args), Env: convert[job.Text](cmd.Env), Dir: job.Text(cmd.Dir), Role: cmd.Role, Terminal: cmd.Terminal}
	rep, passed := c.call(req, int(cmd.Stdin), int(cmd.Stdout), int(cmd.Stderr))
	switch {
	case c.lost != nil:
		return nil, c.lost
	case len(passed) != 1:
		closeFiles(passed)
		return nil, cmp.Or(rep.Errno, syscall.EMFILE)
	}
	p.exitFD = passed[0]
	return p, nil
}

// Process is an action in a container. Its methods are those of a proctree.Process.
type Process struct {
	container *Container
	exitFD    int
	oomBefore int64
	oomKilled bool
}

// ExitFD is ready once the main process has exited, as it does with the helper.
func (p *Process) ExitFD() int { return p.exitFD }

// Exited is called for every piece of output, so it troubles the helper only when that has news.
func (p *Process) Exited() bool {
	c := p.container
	if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.exitFD), Events: unix.POLLIN}}, 0); ready <= 0 {
		return c.lost != nil
	}
	p.checkKills() // now, as the count goes with a container that has died
	return c.ask(request{Op: opExited}).Yes || c.lost != nil
}

func (p *Process) checkKills() bool {
	p.oomKilled = p.oomKilled || p.container.enclosure.OOMKills() > p.oomBefore
	return p.oomKilled
}

// Sample returns the memory held now, and whether the action must be ended for it.
func (p *Process) Sample() (bytes int64, over bool) {
	rep := p.container.ask(request{Op: opSample})
	return rep.Number, p.checkKills() || rep.Yes
}

// CPU is the user and system time so far.
func (p *Process) CPU() time.Duration {
	return time.Duration(p.container.ask(request{Op: opCPU}).Number)
}

// Signal signals each of the action's processes.
func (p *Process) Signal(sig syscall.Signal) { p.container.ask(request{Op: opSignal, Signal: sig}) }

// Alive reports whether any of the action's processes is left.
func (p *Process) Alive() bool { return p.container.ask(request{Op: opAlive}).Yes }

// Finish ends the action. Call it once.
func (p *Process) Finish() proctree.Result {
	result := p.container.ask(request{Op: opFinish}).Result
	closeFiles([]int{p.exitFD})
	if p.container.lost != nil {
		result.Signal, result.ExitCode = syscall.SIGKILL, 128+int(syscall.SIGKILL)
	}
	result.OOMKilled = p.checkKills()
	return result
}
