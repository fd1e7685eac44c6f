package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/jobfile"
)

const (
	shellTime = unit.Duration(time.Hour)
	// farewellTime bounds the cancel that a shell's client sends as it leaves.
	farewellTime = 5 * time.Second
)

// notForShells are the options of a job that may run more than once, or with nobody there.
var notForShells = []string{"retries", "retry-on", "max-parallel", "each", "checkpoint", "spot", "by", "repeat", "warmup", "confidence", "fit", "like"}

func (a *app) shell() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shell [flags] [-- COMMAND...]",
		Short: "Borrow a card, and open a terminal on it",
		Long: `Borrow a card, and open a terminal on it.

It runs your shell, or COMMAND, and exits with its status. The card goes back
when that exits, when its time is up, or when this terminal closes.`,
		Example: `  croft shell --gpu 1 --time 45m
  croft shell --gpu-mem 9GB --conda "python=3.12 pytorch" -- python
  echo 'echo $CUDA_VISIBLE_DEVICES' | croft shell --gpu 1`,
	}
	flags := addShellFlags(cmd)
	reconnect := cmd.Flags().String("reconnect", "30s", "end the shell once it has been cut off for this `DURATION`")
	var c consent
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "answer yes to the questions that come before renting")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return refuse.Errorf("a command goes after --, as in `croft shell -- %s`", job.Quote(args))
		}
		settings := job.Terminal{PTY: term.IsTerminal(int(os.Stdin.Fd())), AnyShell: len(args) == 0}
		var err error
		if settings.Reconnect, err = unit.ParseDuration(*reconnect); err != nil {
			return refuse.Errorf("--reconnect: %w", err)
		}
		flags.adjust = func(spec *job.Spec, draft *jobfile.Draft) { makeShell(spec, draft, settings) }
		compiled, err := a.compile(cmd, flags, args)
		if err != nil {
			return err
		}
		if err := compiled.Spec.Validate(); err != nil {
			return err
		}
		return a.borrow(cmd.Context(), &compiled, c)
	}
	return cmd
}

func addShellFlags(cmd *cobra.Command) *jobFlags {
	// An interactive shell ignores TERM.
	flags := &jobFlags{optional: true, given: [][2]string{{"name", "shell"}, {"signal", "HUP"}, {"grace", "5s"}}}
	usages := map[string]string{
		"name":   "name of the job (default shell)",
		"time":   "time limit, as in 45m (default 1h)",
		"signal": "signal that asks it to stop (default HUP)",
		"grace":  "time from that signal to the kill (default 5s)",
	}
	cmd.Flags().SortFlags = false
	for _, option := range jobfile.Options() {
		if slices.Contains(notForShells, option.Name) {
			continue
		}
		if flag := cmd.Flags().VarPF(jobFlag{option, flags}, option.Name, option.Short, cmp.Or(usages[option.Name], option.Usage)); option.Arg == "" {
			flag.NoOptDefVal = "true"
		}
	}
	return flags
}

// makeShell gives a job its terminal, and drops those of a project's defaults that suit only other jobs.
func makeShell(spec *job.Spec, draft *jobfile.Draft, settings job.Terminal) {
	spec.Retry, spec.Repeat, spec.Checkpoint, spec.Rent.Spot = job.Retry{}, job.Repeat{}, nil, false
	step := &spec.Steps[0]
	if step.Terminal, step.Space = &settings, (job.Space{}); !draft.Given("time") {
		step.Request.Time = cmp.Or(step.Request.Time, shellTime)
	}
	if settings.AnyShell {
		step.Action.Command = []job.Format{job.Literal(cmp.Or(os.Getenv("SHELL"), "bash"))}
	}
	// Other machines and containers get only the variables that are named.
	for _, name := range []string{"TERM", "COLORTERM"} {
		named := slices.ContainsFunc(spec.Context.Variables, func(v job.Variable) bool { return v.Name == name })
		if value := os.Getenv(name); value != "" && settings.PTY && !named {
			spec.Context.Variables = append(spec.Context.Variables, job.Variable{Name: name, Value: job.Text(value)})
		}
	}
}

// borrow submits a shell, and attends it to its end.
func (a *app) borrow(ctx context.Context, compiled *jobfile.Job, c consent) error {
	signals := make(chan os.Signal, 2)
	j, err := a.send(ctx, compiled, c, func() (undo func()) {
		signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a broken pipe is to be an error
		return func() { signal.Stop(signals) }
	})
	if err != nil {
		return err
	}
	s := newSeat(a, j, *compiled.Spec.Steps[0].Terminal)
	if j, err = s.occupy(ctx, signals); err != nil {
		return err
	}
	signal.Stop(signals)
	undelivered := a.bringBack(ctx, j)
	a.concludeShell(j, s.settings.PTY)
	if undelivered != nil {
		a.complain(undelivered)
		return cmp.Or(statusOf(j), error(exitStatus(exitFailure)))
	}
	return statusOf(j)
}

// occupy returns the job once it is over, with the user's terminal as it was. A signal cancels
// the job, and a second one or a hang-up does not wait. Any failure cancels it too.
func (s *seat) occupy(ctx context.Context, signals <-chan os.Signal) (api.Job, error) {
	type ending struct {
		job api.Job
		err error
	}
	ended := make(chan ending, 1)
	attending, stop := context.WithCancel(ctx)
	defer stop()
	defer s.window.restore()
	go func() { // it may be stuck writing, and is then left to end with the process
		j, err := s.attend(attending)
		ended <- ending{j, err}
	}()
	cancel := func(kill bool) error {
		brief, cancel := context.WithTimeout(ctx, farewellTime)
		defer cancel()
		_, err := s.client.Cancel(brief, s.job.ID, api.Cancel{Kill: kill})
		return err
	}
	for impatient := false; ; impatient = true {
		select {
		case end := <-ended:
			if s.window.restore(); end.err != nil && !errors.Is(end.err, errCutOff) {
				_ = cancel(false) // or else it ends for want of a client
			}
			return end.job, end.err
		case sig := <-signals:
			if err := cancel(impatient); err != nil {
				return s.job, fmt.Errorf("could not cancel %s, which ends once it has had no terminal for %s: %w", title(s.job), s.settings.Reconnect, err)
			}
			if impatient || sig == syscall.SIGHUP {
				return s.job, exitStatus(exitFailure)
			}
		}
	}
}

// concludeShell says why a shell ended. Like run, it is silent about a script that simply exited.
func (a *app) concludeShell(j api.Job, interactive bool) {
	took := ""
	if j.StartedAt != nil {
		took = " after " + span(*j.StartedAt, j.EndedAt)
	}
	switch {
	case j.State == job.Cancelled:
		a.notef("%s was cancelled%s", title(j), took)
	case j.Cause != nil && *j.Cause != job.Exit:
		a.notef("%s ended%s: %s", title(j), took, causeText(j.Outcome))
	case interactive:
		a.notef("%s ended%s", title(j), took)
	}
}

// heldText says what an attempt holds, and where.
func heldText(at api.Attempt) string {
	var cards []string
	for _, card := range at.GPUs {
		name := fmt.Sprintf("GPU %d (%s)", card.Index, card.Model)
		if card.Slice != nil {
			name = "slice " + card.Slice.Profile + " of " + name
		} else if card.Share > 0 {
			name = card.Share.String() + " of " + name
		}
		cards = append(cards, name)
	}
	return cmp.Or(strings.Join(cards, ", "), at.CPUs.Phrase()+" and no GPU") + " on " + cmp.Or(at.Worker, at.Fleet)
}
