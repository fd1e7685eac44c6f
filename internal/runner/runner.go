// Package runner is croft in runner mode. It serves one spool: it enters a
// step's environments, runs the tasks it is lent one after another, and
// journals what happened. It never calls the server, and goes on without it.
package runner

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/runner/container"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
	"github.com/croft/croft/internal/workspace"
)

// Command is the first argument that puts croft in runner mode.
const Command = "runner"

// linger is how long a runner with nothing to do waits for orders.
const linger = 30 * time.Second

// Main runs the arguments that follow Command, and returns the exit status.
func Main(args []string) int {
	var err error
	switch {
	case len(args) == 2 && args[0] == exportFlag:
		err = saveExports(args[1])
	case len(args) > 0 && args[0] == condaFlag:
		err = condaMain(args[1:])
	case len(args) == 1 && args[0] == container.HelperFlag:
		proctree.Run(func() { err = container.Serve() })
	case len(args) == 3 && args[0] == slurmFlag:
		proctree.Run(func() { err = serveSlurm(spool.Dir(args[1]), args[2]) })
	case len(args) == 0:
		proctree.Run(func() { err = serve() })
	default:
		err = errors.New("this command is for croft's own use")
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s croft runner: %v\n", time.Now().Format(time.DateTime), err)
		return 1
	}
	return 0
}

// runner is used by one goroutine, which waits in poll(2) for all that can happen.
type runner struct {
	dir         spool.Dir
	spec        spool.Spec
	orders      *spool.Orders
	journal     *journal
	output      *output
	events      *events
	group       *proctree.Group
	cards       *cardWatch
	ports       ports
	checkpoints checkpoints
	// streams are the standard output and error that all its tasks use in turn.
	streams [2]*stream
	// environ is the tasks' environment, and nil until the environments are entered.
	environ environ
	// entered has the environments that must be left, in the order they were entered.
	entered  []entered
	session  session
	messages messages
	monitor  monitor
	box      enclosed
	condas   condas
	// workspace is nil unless the job has attachments.
	workspace *workspace.Workspace
	// slurm is nil unless the runner is a Slurm job.
	slurm   *slurmJob
	rental  rental
	console console

	seq  int
	lent lease.Grants
	// low is the size of lease at which the server is asked for more.
	low       int
	finishing bool
	current   *attempt
}

func serve() error {
	self, err := proctree.Self()
	if err != nil {
		return err
	}
	r := &runner{}
	if r.dir, err = awaitAssignment(); r.dir == "" {
		return err
	}
	return r.serve(self.String())
}

// serve runs the spool, unless another has claimed it.
func (r *runner) serve(who string) error {
	if won, err := r.dir.Claim(who); !won {
		return err
	}
	if err := r.open(); err != nil {
		return fmt.Errorf("%s: %w", r.dir, err)
	}
	r.work()
	r.leaveEnvironments()
	r.closeWorkspace()
	r.cards.stop()
	// With processes left there is no exit record, and the server hunts them down.
	if err := r.group.Close(); err != nil {
		return err
	}
	r.condas.release()
	r.closeSession()
	r.record(lease.Event{Exit: &lease.Exit{At: time.Now()}})
	r.events.ring()
	r.checkpoints.close()
	return r.journal.close(!r.events.connected())
}

func (r *runner) open() (err error) {
	if r.spec, r.orders, err = r.dir.ReadSpec(); err != nil {
		return err
	}
	bell, pace := BellFD, ownDisk
	if r.slurm != nil {
		r.slurm.settle(r.dir, &r.spec)
		bell, pace = noBell, sharedDisk
	}
	if r.events, err = openEvents(bell); err != nil {
		return err
	}
	if r.output, err = openOutput(r.dir, r.spec.Context, r.hear); err != nil {
		return err
	}
	if r.journal, err = openJournal(r.dir, r.output.log, pace); err != nil {
		return err
	}
	limit := int64(r.spec.Step.Request.MemoryLimit())
	// An engine may leave processes of its own that other containers need.
	contained := r.spec.Step.Container != nil
	if r.group, err = proctree.Open(proctree.Config{Site: r.spec.Site, Mark: r.spec.Mark, MemoryLimit: limit, NoAdoption: contained}); err != nil {
		return err
	}
	if r.cards = watchCards(r.spec, r.events.wake); r.cards != nil || contained {
		r.group.ShareChildren()
	}
	r.ports, r.checkpoints = newPorts(r.spec.PortSeed), newCheckpoints(r.spec)
	syscall.Umask(r.spec.Context.Umask)
	return nil
}

func (r *runner) work() {
	r.readOrders()
	idleUntil := time.Now().Add(linger)
	for {
		switch {
		case len(r.lent) > 0 && !r.slurm.admits(r.spec.Step.Request.Time):
			return
		case len(r.lent) > 0 && r.nearDeadline():
			// Leaving before the machine closes would only have the tasks sent here again.
			if !time.Now().Before(r.spec.Rental.Closing()) {
				return
			}
			r.wait(nil, time.Now().Add(rentalPoll))
		case len(r.lent) > 0:
			next := r.lent[0]
			r.lent.Remove(next.First)
			r.runTask(next.First, next.Attempt)
			idleUntil = time.Now().Add(linger)
		case r.finishing || time.Now().After(idleUntil):
			return
		default:
			r.events.ringIfOwed()
			r.wait(nil, idleUntil)
		}
	}
}

// wait blocks until something happens or the deadline passes, and deals with output, orders and signals.
func (r *runner) wait(p process, deadline time.Time) {
	for _, due := range []time.Time{r.messages.due, r.rental.lookAt, r.console.lookAt} {
		deadline = soonest(deadline, due)
	}
	news := r.events.wait(p, r.output, r.current == nil, deadline)
	r.reportProgress()
	r.tendRental()
	r.tendConsole()
	if news.orders {
		r.readOrders()
	}
	switch {
	case news.terminated:
		r.lent, r.finishing = nil, true
		r.current.stop(r.slurm.whyStopped())
	case r.box.Container != nil && r.box.Stopping():
		r.lent, r.finishing = nil, true
		r.current.stop(containerStopped)
	}
}

func (r *runner) readOrders() {
	// An unreadable inbox is tried again at the next ring or poll.
	orders, _ := r.orders.Next()
	acked, revoked := r.seq, false
	for _, order := range orders {
		if order.Seq != r.seq+1 {
			continue
		}
		r.seq, revoked = order.Seq, revoked || order.Revoke
		r.obey(order)
	}
	if r.seq > acked {
		r.record(lease.Event{Ack: r.seq})
	}
	if revoked {
		r.events.ring()
	}
}

func (r *runner) obey(order lease.Order) {
	if order.Revoke {
		r.lent = nil
	}
	if !r.finishing {
		r.lent = append(r.lent, order.Grants...)
	}
	r.low = r.lent.Len() / 2
	r.finishing = r.finishing || order.Finish
	if a := r.current; a != nil && (order.Kill || !a.leaving) && (order.StopAll || slices.Contains(order.Stop, a.task)) {
		a.stop(cancelled)
		a.killNow = a.killNow || order.Kill
	}
}

// record journals an event, and sees that the server hears of it soon.
func (r *runner) record(event lease.Event) {
	r.journal.append(event, r.output)
	r.events.owe()
}
