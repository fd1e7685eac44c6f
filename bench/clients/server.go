package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/croft/croft/bench/internal/timing"
	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
)

const (
	startTime = 30 * time.Second
	// stallTime is how long the queue may go without ending a job before the rest count as lost.
	stallTime = 30 * time.Second
)

// server is a croft that listens on loopback.
type server struct {
	dir, croft, url string
	process         *exec.Cmd
}

// startServer leaves the rate limit at its default if rate is empty.
func startServer(rate string) (s *server, err error) {
	s = &server{}
	if s.dir, err = os.MkdirTemp("", "croft-bench"); err != nil {
		return nil, err
	}
	if err := s.start(rate); err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *server) start(rate string) (err error) {
	if s.croft, err = timing.Build(s.dir); err != nil {
		return err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	address := free.Addr().String()
	if err := free.Close(); err != nil {
		return err
	}
	s.url, s.process = "http://"+address, s.command("serve", "--listen", address)
	if rate != "" {
		s.process.Args = append(s.process.Args, "--rate-limit", rate)
	}
	if err := s.process.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(startTime); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", address); err == nil {
			return conn.Close()
		} else if time.Now().After(deadline) {
			return fmt.Errorf("the server did not start: %w", err)
		}
	}
}

func (s *server) stop() (err error) {
	if s.process != nil && s.process.Process != nil {
		err = errors.Join(s.process.Process.Signal(os.Interrupt), s.process.Wait())
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *server) command(args ...string) *exec.Cmd {
	cmd := exec.Command(s.croft, args...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "CROFT_HOME=" + filepath.Join(s.dir, "home"), "AWS_EC2_METADATA_DISABLED=true"}
	cmd.Stderr = os.Stderr
	return cmd
}

func (s *server) token(name string) (string, error) {
	cmd := s.command("token", "create", "--role", "user", "--name", name)
	cmd.Stderr = nil
	out, err := cmd.Output()
	return strings.TrimSpace(string(out)), err
}

// submission is a job that adds its name to a file, which shows how often it really ran.
func (s *server) submission(name string) api.Submit {
	step := job.Step{Name: "main", Action: job.Action{Script: job.Text("echo " + name + " >>ran")}, Stop: job.Stop{Signal: "TERM"}}
	context := job.Context{Dir: job.Text(s.dir), Umask: 0o077, Inherited: []job.Text{job.Text("PATH=" + os.Getenv("PATH"))}}
	return api.Submit{Token: name, Spec: job.Spec{Name: name, Steps: []job.Step{step}, Context: context}}
}

// audit waits for the queue to empty, and counts the accepted jobs that did not both run and succeed, and those that ran twice.
func (s *server) audit(accepted []string) (lost, repeated int, err error) {
	if err := s.drain(); err != nil {
		return 0, 0, err
	}
	jobs, err := ask[[]api.Job](s, "ls", "--all", "--state", "succeeded")
	if err != nil {
		return 0, 0, err
	}
	ran, err := os.ReadFile(filepath.Join(s.dir, "ran"))
	if err != nil {
		return 0, 0, err
	}
	runs, succeeded := map[string]int{}, map[string]bool{}
	for name := range strings.FieldsSeq(string(ran)) {
		runs[name]++
	}
	for _, j := range jobs {
		succeeded[j.Name] = true
	}
	for _, name := range accepted {
		if runs[name] == 0 || !succeeded[name] {
			lost++
		}
		if runs[name] > 1 {
			repeated++
		}
	}
	return lost, repeated, nil
}

func (s *server) drain() error {
	for left, moved := -1, time.Now(); left != 0 && time.Since(moved) < stallTime; time.Sleep(time.Second) {
		status, err := ask[api.Status](s, "status")
		if err != nil {
			return err
		}
		if now := status.Queues[0].QueuedJobs + status.Queues[0].RunningJobs; now != left {
			left, moved = now, time.Now()
		}
	}
	return nil
}

func ask[T any](s *server, args ...string) (reply T, err error) {
	out, err := s.command(append(args, "--json")...).Output()
	if err != nil {
		return reply, err
	}
	err = json.Unmarshal(out, &reply)
	return reply, err
}
