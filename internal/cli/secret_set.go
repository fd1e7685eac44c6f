package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

// secretSource is where `secret set` is told to find the value. No error of its repeats an argument, which may be that value.
type secretSource struct {
	file, variable string
	stated         *string
}

func (a *app) secretSet() *cobra.Command {
	var from secretSource
	cmd := a.reports(&cobra.Command{
		Use:     "set NAME",
		Aliases: []string{"add", "create"},
		Short:   "Store a secret, or replace its value",
		Long: "Store a secret, or replace its value. The value is read from standard input, or asked for on a terminal.\n" +
			"A value of one line loses its line end. NAME VALUE and NAME=VALUE work too, but `ps` and your shell's history show them.",
		Example: "  croft secret set HF_TOKEN\n  croft secret set DEPLOY_KEY --from-file id_ed25519\n  croft secret set --from-env WANDB_API_KEY",
		RunE: func(cmd *cobra.Command, args []string) error {
			name, err := from.parse(args)
			if err != nil {
				return err
			}
			value, err := from.read(cmd.Context(), name)
			if err != nil {
				return err
			}
			if err := job.CheckSecretValue(job.Text(value)); err != nil {
				return fmt.Errorf("%s was not set: %w", name, err)
			}
			if from.stated != nil {
				a.notef("warning: `ps` and your shell's history show a value that is an argument; leave it out to be asked for it")
			}
			if value != strings.Trim(value, " \t") {
				a.notef("warning: the value starts or ends with a space, which is kept")
			}
			stored, err := a.client.SetSecret(cmd.Context(), name, job.Text(value))
			if err != nil {
				return err
			}
			if a.asJSON {
				return printJSON(a, stored)
			}
			a.notef("stored %s; a job gets it with --secret %[1]s", name)
			return nil
		},
	})
	cmd.Flags().StringVar(&from.file, "from-file", "", "read the value from this `FILE`")
	cmd.Flags().StringVar(&from.variable, "from-env", "", "take the value of this `VARIABLE`, and its name unless another is given")
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		unknown, ok := errors.AsType[*pflag.NotExistError](err)
		_, malformed := errors.AsType[*pflag.InvalidSyntaxError](err)
		if malformed || ok && unknown.GetSpecifiedShortnames() != "" {
			return refuse.Errorf("an argument starts with - and is no flag; give such a value on standard input")
		}
		return explainFlag(cmd, err)
	})
	return cmd
}

// parse returns the secret's name.
func (s *secretSource) parse(args []string) (string, error) {
	if len(args) == 0 && s.variable != "" {
		args = []string{s.variable}
	}
	if len(args) == 0 {
		return "", refuse.Errorf("the name is missing; the usage is `croft secret set NAME`")
	}
	name, value, joined := strings.Cut(args[0], "=")
	switch {
	case len(args) > 2 || len(args) == 2 && joined:
		return "", refuse.Errorf("there are too many arguments; set one secret at a time, and give its value on standard input")
	case joined:
		s.stated = &value
	case len(args) == 2 && args[1] != "-":
		s.stated = &args[1]
	}
	if s.file != "" && s.variable != "" || s.stated != nil && s.file+s.variable != "" {
		return "", refuse.Errorf("the value is given in two ways; keep one")
	}
	return name, job.CheckSecretName(name)
}

func (s *secretSource) read(ctx context.Context, name string) (string, error) {
	switch {
	case s.stated != nil:
		return *s.stated, nil
	case s.variable != "":
		if value, ok := os.LookupEnv(s.variable); ok {
			return value, nil
		}
		return "", refuse.Errorf("the variable of --from-env is not set; export it, and give its name without a $")
	case s.file != "" && s.file != "-":
		file, err := os.Open(s.file)
		if err != nil {
			return "", refuse.Errorf("--from-file: %w", err)
		}
		defer file.Close() //nolint:errcheck // only read
		return readSecret(file)
	case term.IsTerminal(int(os.Stdin.Fd())):
		return askSecret(ctx, name)
	}
	return readSecret(os.Stdin)
}

// readSecret drops what echo and editors add around a token's line. A key of several lines needs its line end.
func readSecret(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, job.MaxString+1))
	if err != nil {
		return "", refuse.Errorf("reading the value: %w", err)
	}
	if len(data) > job.MaxString {
		return "", refuse.Errorf("the value is longer than the 128 KiB that a variable can hold")
	}
	text := strings.TrimPrefix(string(data), "\ufeff")
	if end := strings.IndexAny(text, "\r\n"); end >= 0 && strings.TrimSpace(text[end:]) == "" {
		return text[:end], nil
	}
	return text, nil
}

// askSecret reads a line without echo, and gives the terminal its echo back if it is interrupted.
func askSecret(ctx context.Context, name string) (string, error) {
	fd := int(os.Stdin.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Fprintf(os.Stderr, "Value of %s (hidden): ", name)
	defer fmt.Fprintln(os.Stderr)
	type answer struct {
		line []byte
		err  error
	}
	answered := make(chan answer, 1)
	go func() {
		line, err := term.ReadPassword(fd)
		answered <- answer{line, err}
	}()
	select {
	case got := <-answered:
		return string(got.line), got.err
	case <-ctx.Done():
		return "", errors.Join(errors.New("interrupted, so nothing was set"), term.Restore(fd, before))
	}
}
