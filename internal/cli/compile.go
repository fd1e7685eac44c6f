package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/openjd"
	"github.com/croft/croft/internal/format/project"
	"github.com/croft/croft/internal/format/yamldoc"
)

// description is a job as the command line gives it.
type description struct {
	*jobFlags
	draft *jobfile.Draft
	// file is the job file, and template the OpenJD template or bundle. At most one is set.
	file, template string
}

// compile makes a job of the flags and of the arguments: a file or bundle, a command after --, or both.
func (a *app) compile(cmd *cobra.Command, flags *jobFlags, args []string) (jobfile.Job, error) {
	d, err := describeJob(cmd, flags, args)
	if err != nil {
		return jobfile.Job{}, err
	}
	submitter, err := submitterContext()
	if err != nil {
		return jobfile.Job{}, err
	}
	settings, err := d.underlay(submitter)
	if err != nil {
		return jobfile.Job{}, err
	}
	var j jobfile.Job
	if d.template != "" {
		j, err = a.compileTemplate(cmd.Context(), d, submitter)
	} else {
		j, err = compileDraft(d, submitter)
	}
	if a.warn(j.Warnings); err != nil {
		return j, err
	}
	j.Spec.Context.Inherited = slices.DeleteFunc(j.Spec.Context.Inherited, isAccountKey)
	if slices.ContainsFunc(j.Spec.Context.Variables, func(v job.Variable) bool { return v.Name == tokenVariable && v.Value != "" }) {
		return j, refuse.Errorf("%s is never stored with a job; if its tasks need a token, keep one with `croft secret set %[1]s` and pass --secret %[1]s", tokenVariable)
	}
	if flags.adjust != nil {
		flags.adjust(&j.Spec, d.draft)
	}
	if err := a.size(cmd.Context(), &j.Spec, d.draft); err != nil || settings == nil {
		return j, err
	}
	if err := a.finishJob(&j.Spec, settings); err != nil {
		return j, err
	}
	return j, a.checkRoute(cmd.Context(), &j.Spec, settings)
}

// isAccountKey reports whether a variable holds a key to an account, which no job inherits.
func isAccountKey(entry job.Text) bool {
	name, _, _ := strings.Cut(string(entry), "=")
	return slices.Contains([]string{"RUNPOD_API_KEY", "LAMBDA_API_KEY", "VAST_API_KEY", tokenVariable}, name)
}

// checkRoute names the line that chose a queue or a fleet which the farm lacks, as the server could not.
func (a *app) checkRoute(ctx context.Context, spec *job.Spec, settings *project.Settings) error {
	for _, choice := range []struct{ name, value, fleet string }{{"queue", spec.Queue, ""}, {"fleet", spec.Fleet, spec.Fleet}} {
		at := slices.IndexFunc(settings.Options, func(o project.Option) bool { return o.Name == choice.name && o.Value == choice.value })
		if at < 0 {
			continue
		}
		f, err := a.client.Farm(ctx)
		if err != nil {
			return err
		}
		if _, err := f.Route(spec.Queue, choice.fleet); err != nil {
			return refuse.Errorf("%s: %w", settings.Options[at].Origin, err)
		}
	}
	return nil
}

func describeJob(cmd *cobra.Command, flags *jobFlags, args []string) (description, error) {
	draft, err := flags.draft()
	if err != nil {
		return description{}, err
	}
	d, files := description{jobFlags: flags, draft: draft}, args
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		files = args[:dash]
		draft.SetCommand(args[dash:])
	}
	switch {
	case len(args) == 0 && flags.optional:
		draft.SetCommand([]string{"true"})
		return d, nil
	case len(args) == 0:
		return d, refuse.Errorf("there is nothing to run; give a job file, or a command as in `%s -- python train.py`", cmd.CommandPath())
	case len(files) > 1:
		return d, refuse.Errorf("a command goes after --, as in `%s -- %s`", cmd.CommandPath(), job.Quote(files))
	case len(files) == 0:
		return d, nil
	}
	err = d.read(files[0])
	if _, notProgram := exec.LookPath(files[0]); err != nil && notProgram == nil {
		err = refuse.Errorf("%s is not a job file; to run it, write `%s -- %s`", files[0], cmd.CommandPath(), job.Quote(files))
	}
	return d, err
}

// read notes a bundle or a template, or lays the flags over a job file.
func (d *description) read(path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		d.template = path
		return nil
	}
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return refuse.Wrap(err)
	}
	if openjd.Is(data) {
		d.template = path
		return nil
	}
	fromFile, err := jobfile.Read(path, data)
	if err == nil {
		fromFile.Override(d.draft)
		d.file, d.draft = path, fromFile
	}
	return err
}

func (a *app) compileTemplate(ctx context.Context, d description, submitter job.Context) (jobfile.Job, error) {
	f, err := a.client.Farm(ctx)
	if err != nil {
		return jobfile.Job{}, err
	}
	queue, err := f.Route(d.draft.Queue(), "")
	if err != nil {
		return jobfile.Job{}, err
	}
	compiled, err := openjd.Compile(openjd.Submission{
		Path: d.template, Dir: string(submitter.Dir), Params: d.draft.Choice().Params,
		Environments: d.environments, PathRules: d.pathRules, Queue: queue.Environments,
	})
	if err != nil {
		return jobfile.Job{Warnings: compiled.Warnings}, err
	}
	return d.draft.Adapt(jobfile.Job(compiled), submitter)
}

func compileDraft(d description, submitter job.Context) (jobfile.Job, error) {
	if d.pathRules != "" {
		return jobfile.Job{}, refuse.Errorf("--path-mapping-rules apply to an OpenJD template's PATH parameters, and this job is no template; remove the flag")
	}
	j, err := d.draft.Compile(submitter)
	if err != nil {
		return j, err
	}
	for _, param := range d.draft.Choice().Params {
		name, value, ok := strings.Cut(param, "=")
		if !ok {
			return j, refuse.Errorf("-p %.64q has no \"=\"; write NAME=VALUE, since only an OpenJD template takes a file of parameters", param)
		}
		j.Spec.Params = append(j.Spec.Params, job.Argument{Name: name, Value: job.Text(value)})
	}
	if len(d.environments) == 0 {
		return j, nil
	}
	var templates []farm.Template
	for _, path := range d.environments {
		data, err := yamldoc.ReadFile(path)
		if err != nil {
			return j, refuse.Wrap(err)
		}
		templates = append(templates, farm.Template{File: path, Text: string(data)})
	}
	return j, openjd.WithEnvironments(&j.Spec, templates)
}

func submitterContext() (job.Context, error) {
	dir, err := os.Getwd()
	if errors.Is(err, fs.ErrNotExist) {
		return job.Context{}, refuse.Errorf("the current folder has been removed, so no task could run in it")
	} else if err != nil {
		return job.Context{}, fmt.Errorf("finding the current folder: %w", err)
	}
	ctx := job.Context{Dir: job.Text(dir), Umask: syscall.Umask(0o077)}
	syscall.Umask(ctx.Umask)
	for _, entry := range os.Environ() {
		ctx.Inherited = append(ctx.Inherited, job.Text(entry))
	}
	return ctx, nil
}
