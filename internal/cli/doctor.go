package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/team"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/home"
	"github.com/croft/croft/internal/server"
)

type health string

const (
	healthy health = "ok"
	warning health = "warning"
	broken  health = "failed"
)

// finding is the result of one of doctor's checks.
type finding struct {
	Check   string `json:"check"`
	Status  health `json:"status"`
	Message string `json:"message"`
}

func (a *app) doctor() *cobra.Command {
	return a.reports(&cobra.Command{
		Use:   "doctor",
		Short: "Check that croft can work here, and say how to mend what cannot",
		Long:  "Check the state folder, the server, the database and each fleet. The exit status is 1 if any check fails; warnings leave it 0.",
		Args:  needs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			findings := a.examine(cmd.Context())
			if a.asJSON {
				if err := printJSON(a, findings); err != nil {
					return err
				}
			} else {
				t := &table{wrap: true}
				for _, f := range findings {
					t.add(cell{string(f.Status), map[health]colour{healthy: green, warning: yellow, broken: red}[f.Status]}, text(f.Check), text(f.Message))
				}
				a.printTable(t)
			}
			if slices.ContainsFunc(findings, func(f finding) bool { return f.Status == broken }) {
				return exitStatus(exitFailure)
			}
			return nil
		},
	})
}

func (a *app) examine(ctx context.Context) []finding {
	w, err := a.whereabouts()
	if err != nil && os.Getenv(serverVariable) != "" {
		return []finding{{"server", broken, err.Error()}}
	} else if err != nil {
		return []finding{{"home", broken, err.Error()}}
	}
	var findings []finding
	if w.home != nil {
		findings = append(findings, examineHome(*w.home))
	}
	status, err := a.client.Status(ctx, true)
	if err != nil {
		return append(findings, finding{"server", broken, err.Error()})
	}
	findings = append(findings, examineServer(w, status.Server))
	me := api.Identity{Caller: team.Caller{Role: team.Admin}}
	if w.home == nil {
		if me, err = a.client.Whoami(ctx); err != nil {
			return append(findings, finding{"you", broken, err.Error()})
		}
		you := finding{"you", healthy, fmt.Sprintf("%s, with the role %s", me.Name, me.Role)}
		if me.Barred != "" {
			you = finding{"you", broken, me.Barred}
		}
		findings = append(findings, you)
	}
	if status.StoreError != "" {
		findings = append(findings, finding{"database", broken, status.StoreError + "; shut down, and restore it from a backup"})
	} else if me.Role == team.Admin { // for others it is not checked
		findings = append(findings, finding{"database", healthy, home.Home{Dir: status.Server.Home}.Database() + " is sound"})
	}
	for _, fleet := range status.Fleets {
		findings = append(findings, examineFleet(fleet)...)
	}
	for _, text := range status.Warnings {
		findings = append(findings, finding{"farm", warning, text})
	}
	return findings
}

func examineServer(w whereabouts, s api.Server) finding {
	f := finding{"server", healthy, fmt.Sprintf("pid %d, version %s, running since %s", s.PID, s.Version, clock(s.StartedAt))}
	if w.home == nil {
		f.Message = w.Name + ", " + f.Message
	}
	switch {
	case w.home != nil && s.Build != server.Build():
		f.Status, f.Message = warning, f.Message+"; it is another build than this command, and `croft shutdown` replaces it without stopping tasks"
	case w.home == nil && s.Version != server.Version():
		f.Status, f.Message = warning, f.Message+"; this command is version "+server.Version()+", and the older of the two refuses what it does not know"
	}
	return f
}

func examineHome(h home.Home) finding {
	const little, hardlyAny = unit.GiB, unit.MiB
	var fs unix.Statfs_t
	if err := unix.Statfs(h.Dir, &fs); err != nil {
		return finding{"home", broken, fmt.Sprintf("%s: %v", h.Dir, err)}
	}
	free := unit.Bytes(fs.Bavail) * unit.Bytes(fs.Bsize)
	f := finding{"home", healthy, fmt.Sprintf("%s has %s free", h.Dir, free)}
	if h.Network {
		f.Message += ", on a network file system, so one host at a time can use it"
	}
	if free < little {
		f.Status, f.Message = warning, f.Message+"; logs and checkpoints go there, and `croft rm` frees those of old jobs"
	}
	if free < hardlyAny {
		f.Status = broken
	}
	return f
}

func examineFleet(fleet api.Fleet) []finding {
	var findings []finding
	for _, f := range fleet.Findings {
		found := finding{"fleet " + fleet.Name, healthy, f.Message}
		if f.Subject != "" && !strings.HasPrefix(f.Message, f.Subject) {
			found.Message = f.Subject + ": " + f.Message
		}
		if f.Fault {
			found.Status = broken
		}
		findings = append(findings, found)
	}
	for _, w := range fleet.Workers {
		if w.Unreachable != "" {
			if !slices.ContainsFunc(fleet.Findings, func(f backend.Finding) bool { return f.Fault && f.Subject == w.Name }) {
				findings = append(findings, finding{"fleet " + fleet.Name, broken, w.Unreachable})
			}
			continue
		}
		var models []string
		for _, card := range w.GPUs {
			if !slices.Contains(models, card.Model) {
				models = append(models, card.Model)
			}
		}
		summary := fmt.Sprintf("%s has %s, %s of memory and %s", w.Name, w.CPUs.Phrase(), w.Memory, unit.Count(len(w.GPUs), "GPU"))
		if fleet.Pretend {
			models = append(models, "pretend")
		}
		if len(models) > 0 {
			summary += " (" + strings.Join(models, ", ") + ")"
		}
		findings = append(findings, finding{"fleet " + fleet.Name, healthy, summary}, finding{"processes", healthy, w.Isolation})
	}
	return findings
}
