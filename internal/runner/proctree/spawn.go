package proctree

import "syscall"

func forkExec(cmd Command, sys *syscall.SysProcAttr) (int, error) {
	files := append([]uintptr{cmd.Stdin, cmd.Stdout, cmd.Stderr}, cmd.Extra...)
	return syscall.ForkExec(cmd.Path, cmd.Args, &syscall.ProcAttr{Dir: cmd.Dir, Env: cmd.Env, Files: files, Sys: sys})
}

// forkWatched stands in for a pidfd with a pipe, which a goroutine closes as
// it ends with the process.
func forkWatched(cmd Command, sys *syscall.SysProcAttr) (pid, exitFD int, err error) {
	var pipe [2]int
	syscall.ForkLock.RLock()
	if err = syscall.Pipe(pipe[:]); err == nil {
		syscall.CloseOnExec(pipe[0])
		syscall.CloseOnExec(pipe[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return 0, noFD, err
	}
	r, w := pipe[0], pipe[1]
	child, err := forkExec(cmd, sys)
	if err != nil {
		closeFD(&r)
		closeFD(&w)
		return 0, noFD, err
	}
	go func() {
		awaitExit(child)
		closeFD(&w)
	}()
	return child, r, nil
}
