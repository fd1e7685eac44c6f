package container

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/runner/proctree"
)

const (
	// helperCommand is runner.Command, which cannot be imported from here.
	helperCommand = "runner"
	// HelperFlag follows it to make croft call Serve.
	HelperFlag = "--inside"

	// victimScore makes the kernel prefer an action to the helper when memory runs out.
	victimScore = "500"
)

// server is the helper's state.
type server struct {
	group   *proctree.Group
	current *proctree.Process
	stops   chan os.Signal
}

// Serve is the container's one command. It does as the runner asks until that
// hangs up, and then kills all that it started. Call it inside proctree.Run.
func Serve() error {
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: inside + "/" + socketFile})
	if err != nil {
		return fmt.Errorf("the container cannot reach its runner, as happens when the engine is on another machine: %w", err)
	}
	s := &server{stops: make(chan os.Signal, 1)}
	signal.Notify(s.stops, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	for err == nil {
		err = s.serveOne(conn)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if s.group != nil {
		err = errors.Join(err, s.group.Close())
	}
	return err
}

func (s *server) serveOne(conn *net.UnixConn) error {
	req, files, err := receive[request](conn)
	if err != nil {
		return err
	}
	defer closeFiles(files)
	var rep reply
	var pass []int
	switch req.Op {
	case opOpen:
		syscall.Umask(req.Umask)
		s.group, err = proctree.Open(req.Config)
		rep.Texts = convert[job.Text](os.Environ())
	case opLookPath:
		var path string
		path, err = proctree.LookPath(string(req.Args[0]), convert[string](req.Env), string(req.Dir))
		rep.Texts = []job.Text{job.Text(path)}
	case opStart:
		if err = s.start(req, files); err == nil {
			pass = []int{s.current.ExitFD()}
		}
	case opEnvironmentsAlive:
		rep.Yes = s.group.EnvironmentsAlive()
	case opSignalEnvironments:
		s.group.SignalEnvironments(req.Signal)
	default:
		rep = act(s.current, req)
	}
	rep.Errno, rep.Stopping = errnoOf(err), len(s.stops) > 0
	return send(conn, rep, pass...)
}

func (s *server) start(req request, files []int) (err error) {
	if len(files) != mostFiles {
		return syscall.EMFILE // the kernel drops what there is no room for
	}
	// The action inherits the score, so that not even its first child can miss it.
	const scoreFile = "/proc/self/oom_score_adj"
	if was, err := os.ReadFile(scoreFile); err == nil {
		_ = os.WriteFile(scoreFile, []byte(victimScore), 0)
		defer os.WriteFile(scoreFile, was, 0) //nolint:errcheck // it would only be no safer than the action
	}
	s.current, err = s.group.Exec(proctree.Command{
		Args: convert[string](req.Args), Env: convert[string](req.Env), Dir: string(req.Dir), Role: req.Role,
		Stdin: uintptr(files[0]), Stdout: uintptr(files[1]), Stderr: uintptr(files[2]), Terminal: req.Terminal,
	})
	return err
}

func act(p *proctree.Process, req request) (rep reply) {
	switch req.Op {
	case opExited:
		rep.Yes = p.Exited()
	case opSample:
		rep.Number, rep.Yes = p.Sample()
	case opCPU:
		rep.Number = int64(p.CPU())
	case opSignal:
		p.Signal(req.Signal)
	case opAlive:
		rep.Yes = p.Alive()
	default:
		rep.Result = p.Finish()
	}
	return rep
}
