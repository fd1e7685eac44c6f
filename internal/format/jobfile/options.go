package jobfile

import (
	"errors"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
)

// Option is something said about a job, as a flag or as a key of a job file.
type Option struct {
	// Name is the flag's spelling, without the dashes in front.
	Name string
	// Short is its spelling in one letter, if it has one.
	Short string
	// Arg stands for the value in help, as in "SIZE". A flag with none is a switch.
	Arg   string
	Usage string
	// Repeats is set when each use adds to the last. Otherwise the last wins.
	Repeats bool
	// Retry is set when `croft retry` takes the option too.
	Retry bool
}

type option struct {
	Option
	set func(d *Draft, value string) error
}

// key is the option's spelling in a job file.
func (o Option) key() string { return strings.ReplaceAll(o.Name, "-", "_") }

var table = []option{
	{Option{Name: "name", Arg: "NAME", Usage: "name of the job (default: from the file or the command)"}, (*Draft).setName},
	changeable("queue", "QUEUE", "queue to wait in", parseWord,
		func(c *job.Change) **string { return &c.Queue }),
	changeable("fleet", "FLEET", "run only on this fleet", parseWord,
		func(c *job.Change) **string { return &c.Fleet }),
	changeable("priority", "N", "higher starts sooner; may be negative (default 0)", parseInt,
		func(c *job.Change) **int { return &c.Priority }),
	changeable("retries", "N", "further attempts for each task that fails", parseInt,
		func(c *job.Change) **int { return &c.Retries }),
	{Option{Name: "retry-on", Arg: "CAUSES", Usage: "retry only these causes, as in lost,timeout (default: all)", Repeats: true}, (*Draft).addCauses},
	{Option{Name: "after", Arg: "JOB", Usage: "start once this job has succeeded", Repeats: true}, (*Draft).addAfter},
	single("notify", "URL", "POST to this webhook when the job ends, or a budget stops it", job.ParseWebhook,
		func(d *Draft) **job.Webhook { return &d.notify }),
	changeable("max-parallel", "N", "most tasks to run at once", parseInt,
		func(c *job.Change) **int { return &c.MaxParallel }),
	changeable("max-wait", "DURATION", "fail rather than wait longer than this for a start", parseWait,
		func(c *job.Change) **unit.Duration { return &c.MaxWait }),
	changeable("gpu", "SPEC", "whole cards or a share of one, as in 2, H100:8, 24GB.. or 0.5", gpu.ParseSpec,
		func(c *job.Change) **gpu.Spec { return &c.GPU }),
	changeable("gpu-mem", "SIZE", "only this much of one card, as in 9GB", nonzero(unit.ParseBytes, "for no GPU, set gpu to 0"),
		func(c *job.Change) **unit.Bytes { return &c.GPUMemory }),
	changeable("gpu-units", "N", "at least this many SMs or compute units", parseInt,
		func(c *job.Change) **int { return &c.GPUUnits }),
	changeable("cpus", "N", "CPUs for each task, as in 4 or 0.5", nonzero(unit.ParseCPUs, "ask for a fraction, such as 0.1"),
		func(c *job.Change) **unit.CPUs { return &c.CPUs }),
	changeable("memory", "SIZE", "host memory for each task, as in 16GB", unit.ParseBytes,
		func(c *job.Change) **unit.Bytes { return &c.Memory }),
	changeable("disk", "SIZE", "disk space for each task", unit.ParseBytes,
		func(c *job.Change) **unit.Bytes { return &c.Disk }),
	changeable("time", "DURATION", "time limit for each task, as in 90m or 01:30:00", unit.ParseDuration,
		func(c *job.Change) **unit.Duration { return &c.Time }),
	{Option{Name: "signal", Arg: "SIGNAL", Usage: "signal that asks a task to stop (default TERM)"}, (*Draft).setSignal},
	{Option{Name: "grace", Arg: "DURATION", Usage: "time from that signal to the kill (default 30s)"}, (*Draft).setGrace},
	{Option{Name: "env", Arg: "NAME[=VALUE]", Usage: "set a variable; NAME alone forwards yours, masked in logs", Repeats: true}, (*Draft).addEnv},
	{Option{Name: "secret", Arg: "[VARIABLE=]NAME", Usage: "set a variable to one of your stored secrets; see croft secret", Repeats: true}, (*Draft).addSecret},
	{Option{Name: "each", Arg: "NAME=VALUES", Usage: "a task for each value, as in lr=1e-4,3e-4 or seed=1..100; several multiply", Repeats: true}, (*Draft).addEach},
	{Option{Name: "checkpoint", Arg: "PATH", Usage: "folder for $CROFT_CHECKPOINT_DIR (default: one that croft keeps for each task)"}, (*Draft).setCheckpoint},
	{Option{Name: "setup", Arg: "SCRIPT", Usage: "shell script to run once an allocation; what it exports reaches the tasks"}, (*Draft).setSetup},
	single("conda", "PACKAGES", "conda packages to run with, as in \"python=3.12 numpy\"", parsePackages,
		func(d *Draft) **string { return &d.conda }),
	single("conda-channels", "CHANNELS", "channels for them (default: the queue's, or conda-forge)", parseChannels,
		func(d *Draft) **string { return &d.channels }),
	single("image", "IMAGE", "run in a container of this image", parseWord,
		func(d *Draft) **string { return &d.image }),
	single("engine", "ENGINE", "docker, podman, apptainer or singularity (default: the first that works)", parseEngine,
		func(d *Draft) **job.Engine { return &d.engine }),
	single("snapshot", "", "freeze the project now, so that later edits do not reach the job", parseSwitch,
		func(d *Draft) **bool { return &d.snapshot }),
	several("input", "PATH", "freeze this file or folder too, or fetch s3://… or hf://… into the working folder", func(d *Draft) *[]string { return &d.inputs }),
	several("output", "PATH", "bring this file or folder back", func(d *Draft) *[]string { return &d.outputs }),
	single("fit", "CONFIG", "take the request and the time from an estimate of this trainer's config", parseWord,
		func(d *Draft) **string { return &d.fit }),
	single("like", "JOB", "take them from what an earlier job used", parseWord,
		func(d *Draft) **string { return &d.like }),
	changeable("budget", "USD", "most to spend on rented machines for the whole job; 0 rents none", unit.ParseUSD,
		func(c *job.Change) **unit.USD { return &c.Budget }),
	single("by", "TIME", "take the cheapest way that ends by then, as in 08:00 or 6h", parseByNow,
		func(d *Draft) **time.Time { return &d.rent.by }),
	single("max-price", "USD", "most to pay for an hour of a whole rented machine", unit.ParseUSD,
		func(d *Draft) **unit.USD { return &d.rent.maxPrice }),
	single("spot", "", "allow rented machines that may be interrupted", parseSwitch,
		func(d *Draft) **bool { return &d.rent.spot }),
	{Option{Name: "region", Arg: "REGIONS", Usage: "rent only in these, or in ones that start so, as in us-east or eu", Repeats: true}, words(func(d *Draft) *[]string { return &d.rent.regions })},
	single("cuda", "VERSION", "rent only machines whose driver runs this CUDA, as in 12.8..", gpu.ParseCUDA,
		func(d *Draft) **gpu.CUDA { return &d.rent.cuda }),
	single("repeat", "N", "run each task this many times, and give means with intervals", parseCount(1),
		func(d *Draft) **int { return &d.repeat }),
	single("warmup", "N", "runs before those, which are not counted", parseCount(0),
		func(d *Draft) **int { return &d.warmup }),
	single("confidence", "LEVEL", "confidence of the intervals (default 0.95)", job.ParseConfidence,
		func(d *Draft) **float64 { return &d.confidence }),
	single("config", "FILE", "croft.yaml or nextflow.config to use (default: the project's croft.yaml)", parseWord,
		func(d *Draft) **string { return &d.config }),
	{Option{Name: "profile", Arg: "NAMES", Usage: "profiles of that file, weakest first", Repeats: true}, words(func(d *Draft) *[]string { return &d.profiles })},
	{Option{Name: "label", Arg: "NAMES", Usage: "labels of that file", Repeats: true}, words(func(d *Draft) *[]string { return &d.labels })},
	{Option{Name: "param", Short: "p", Arg: "NAME=VALUE", Usage: "a template's parameter or a project's param; file://FILE gives several", Repeats: true}, (*Draft).addParam},
}

// Options lists the options that are flags, in the order that help should give them.
func Options() []Option {
	options := make([]Option, len(table))
	for i, o := range table {
		options[i] = o.Option
	}
	return options
}

func lookUp(name string) (option, bool) {
	name = yamldoc.Fold(name)
	for _, o := range table {
		if yamldoc.Fold(o.Name) == name {
			return o, true
		}
	}
	return option{}, false
}

// changeable makes an option that sets one field of a job.Change, and so suits a retry.
func changeable[T any](name, arg, usage string, parse func(string) (T, error), field func(*job.Change) **T) option {
	return option{Option{Name: name, Arg: arg, Usage: usage, Retry: true}, func(d *Draft, text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		var alone job.Change
		*field(&alone) = &value
		if err := alone.Validate(); err != nil {
			return err
		}
		*field(&d.change) = &value
		return nil
	}}
}

// single makes an option whose last value counts.
func single[T any](name, arg, usage string, parse func(string) (T, error), field func(*Draft) **T) option {
	return option{Option{Name: name, Arg: arg, Usage: usage}, func(d *Draft, text string) error {
		value, err := parse(text)
		if err == nil {
			*field(d) = &value
		}
		return err
	}}
}

// several makes an option that gives one path each time it is used.
func several(name, arg, usage string, field func(*Draft) *[]string) option {
	return option{Option{Name: name, Arg: arg, Usage: usage, Repeats: true}, func(d *Draft, path string) error {
		if path == "" || strings.Contains(path, "\x00") {
			return errors.New("the path is empty or has a NUL byte; name a file or folder")
		}
		*field(d) = append(*field(d), path)
		return nil
	}}
}

// words reads names joined by commas.
func words(field func(*Draft) *[]string) func(*Draft, string) error {
	return func(d *Draft, text string) error {
		for word := range strings.SplitSeq(text, ",") {
			if word = strings.TrimSpace(word); word == "" {
				return errors.New("a name is empty; join names with commas, as in gpu,docker")
			}
			*field(d) = append(*field(d), word)
		}
		return nil
	}
}

// parseWait keeps 0, which means "now or not at all", from being stored as no limit.
func parseWait(text string) (unit.Duration, error) {
	wait, err := unit.ParseDuration(text)
	return max(wait, unit.Duration(time.Millisecond)), err
}
