package deputy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"
)

// leaveTime is how long a deputy has to exit once its line is closed.
const leaveTime = 2 * time.Second

// ping shows that a deputy has not been stopped.
var ping = Call[struct{}, struct{}]{Name: "ping", Do: func(context.Context, *Desk, struct{}) (struct{}, error) { return struct{}{}, nil }}

// process is one running deputy.
type process struct {
	login login
	line  *net.UnixConn
	room  *semaphore.Weighted
	// life ends when the deputy is dismissed or dies, and gone is closed once it has been reaped or given up on.
	life    context.Context
	dismiss context.CancelFunc
	gone    chan struct{}
	// errands counts those under way, and rested is when one last ended, in Unix nanoseconds.
	errands, rested atomic.Int64
}

// start starts a deputy in a session of its own, with none of the server's descriptors.
func (p *Pool) start(ctx context.Context, l login) (*process, error) {
	setup, err := p.setupFor(l)
	if err != nil {
		return nil, err
	}
	line, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	credential := &syscall.Credential{Uid: uint32(l.Owner), Gid: uint32(l.GID)}
	for _, gid := range l.groups {
		credential.Groups = append(credential.Groups, uint32(gid))
	}
	cmd := exec.Command(setup.Program, Command)
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", l.environ(), []*os.File{theirs}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: credential}
	err = startApart(cmd)
	if _ = theirs.Close(); err != nil { // the deputy has its own copy
		return nil, errors.Join(fmt.Errorf("starting the deputy of %s: %w", l.Name, err), line.Close())
	}
	// It starts nothing until it is set up, and its pid stays its own until it is reaped.
	if err := p.Site.Delegate(int(l.Owner), l.GID, cmd.Process.Pid); err != nil {
		p.Log.Warn("an account's tasks go without some cgroups", "account", l.Name, "error", err)
	}
	d := &process{login: l, line: line, room: semaphore.NewWeighted(largestReply), gone: make(chan struct{})}
	d.life, d.dismiss = context.WithCancel(p.life)
	d.rested.Store(time.Now().UnixNano())
	p.running.Go(func() { d.outlive(cmd) })
	if err := d.setUp(ctx, setup, p.Patience); err != nil {
		d.dismiss()
		return nil, err
	}
	return d, nil
}

func (d *process) setUp(ctx context.Context, setup Setup, patience time.Duration) error {
	conn := &Conn{UnixConn: d.line, whose: d.login.Name, room: d.room}
	_ = d.line.SetDeadline(time.Now().Add(patience)) // sockets support it
	defer d.line.SetDeadline(time.Time{})            //nolint:errcheck // as above
	defer context.AfterFunc(ctx, d.dismiss)()
	if err := send(conn, setup); err != nil {
		return conn.broken(ctx, err)
	}
	if _, err := next[struct{}](ctx, conn); err != nil {
		return fmt.Errorf("starting the deputy of %s: %w", d.login.Name, err)
	}
	return nil
}

// outlive reaps the deputy, and sees to its end once it is dismissed.
func (d *process) outlive(cmd *exec.Cmd) {
	defer close(d.gone)
	reaped := make(chan struct{})
	go func() {
		_ = cmd.Wait() // its errands say that it has ended
		d.dismiss()
		close(reaped)
	}()
	<-d.life.Done()
	_ = d.line.Close() // nothing is buffered
	// One that is frozen, or stuck on a file server, outlasts even a kill.
	for range 2 {
		select {
		case <-reaped:
			return
		case <-time.After(leaveTime):
			_ = cmd.Process.Kill() // it may have just gone
		}
	}
}

// dial hands the deputy a new connection. done is called once when that is closed.
func (d *process) dial(ctx context.Context, done func()) (*Conn, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		done()
		return nil, err
	}
	stop := context.AfterFunc(d.life, func() { _ = ours.Close() })
	conn := &Conn{UnixConn: ours, whose: d.login.Name, room: d.room, release: sync.OnceFunc(func() { stop(); done() })}
	sent := make(chan error, 1)
	go func() { // the line of a deputy that has stopped fills up, and stays so until it is dismissed
		_, _, err := d.line.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil)
		sent <- errors.Join(err, theirs.Close())
	}()
	select {
	case err = <-sent:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close() // err says more
		return nil, conn.broken(ctx, err)
	}
	return conn, nil
}

func (d *process) answers(patience time.Duration) bool {
	ctx, cancel := context.WithTimeout(d.life, patience)
	defer cancel()
	conn, err := d.dial(ctx, func() {})
	if err != nil {
		return false
	}
	defer conn.Close() //nolint:errcheck // the reply says how it went
	_, err = exchange[struct{}](ctx, conn, ping.Name, struct{}{})
	return err == nil
}
