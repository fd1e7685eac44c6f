package conda

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// tool is micromamba, mamba or conda.
type tool struct{ path string }

func (t tool) isMamba() bool { return strings.Contains(filepath.Base(t.path), "mamba") }

// errInterrupted is the end of a tool that had no chance to leave its package cache in order.
var errInterrupted = errors.New("was interrupted")

// tools returns those that env leads to, the quickest first.
func tools(env variables) []tool {
	onPath := func(name string) (paths []string) {
		for _, dir := range filepath.SplitList(env["PATH"]) {
			if filepath.IsAbs(dir) {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		return paths
	}
	var found []tool
	for _, path := range slices.Concat(
		[]string{env["MAMBA_EXE"]}, onPath("micromamba"), onPath("mamba"), []string{env["CONDA_EXE"]}, onPath("conda"),
	) {
		if _, err := exec.LookPath(path); filepath.IsAbs(path) && err == nil {
			found = append(found, tool{path})
		}
	}
	return found
}

// HasTool reports whether a job with these variables has a tool to build with.
func HasTool(environ []string) bool { return len(tools(readVariables(environ))) > 0 }

func findTool(env variables, channels []string) (tool, error) {
	found := tools(env)
	if len(found) == 0 {
		return tool{}, errors.New("there is no micromamba, mamba or conda on the job's PATH, nor at MAMBA_EXE or CONDA_EXE; " +
			"install micromamba, which is one file (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html), and submit again")
	}
	if s3 := slices.IndexFunc(channels, func(c string) bool { return strings.HasPrefix(c, "s3://") }); s3 >= 0 {
		if found = slices.DeleteFunc(found, tool.isMamba); len(found) == 0 {
			return tool{}, fmt.Errorf("the channel %s is on S3, which only conda reads; "+
				"put conda, with boto3, on the job's PATH, or give the channel as an https:// URL or a folder", channels[s3])
		}
	}
	return found[0], nil
}

// create has the tool build the environment in dir.
func (p *preparer) create(ctx context.Context, t tool, dir, packages string) error {
	// Without --copy, files may be hard links into a package cache of the user's, which jobs can write through.
	args := []string{"create", "--yes", "--copy", "--no-pin", "--prefix", dir, "--override-channels"}
	if !t.isMamba() {
		// To mamba, --quiet means hiding errors as well.
		args = append(args, "--quiet", "--no-default-packages")
	}
	for _, channel := range p.Channels {
		args = append(args, "--channel="+channel)
	}
	cmd := exec.CommandContext(ctx, t.path, append(args, p.Packages...)...)
	cmd.Env = append(slices.Clone(p.environ), "CONDA_PKGS_DIRS="+packages,
		"CONDA_ALWAYS_SOFTLINK=false", "MAMBA_ALWAYS_SOFTLINK=false", "CONDA_REGISTER_ENVS=false",
		"CONDA_NUMBER_CHANNEL_NOTICES=0", "CONDA_NOTIFY_OUTDATED_CONDA=false")
	if _, err := os.Stat(readVariables(p.environ)["HOME"]); err != nil { // mamba fails if it cannot list the environment there
		cmd.Env = append(cmd.Env, "HOME="+packages)
	}
	// Its standard output is progress, and advice to activate a folder that is about to move.
	var said bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &said, time.Second
	err := cmd.Run()
	if err != nil {
		fmt.Fprint(p.log, hideCredentials(said.String()))
	}
	name := filepath.Base(t.path)
	switch state := cmd.ProcessState; {
	case state == nil:
		return fmt.Errorf("could not start %s: %w", name, err)
	case ctx.Err() != nil || !state.Exited():
		return fmt.Errorf("%s %w (%s)", name, errInterrupted, state)
	case !state.Success():
		return errors.New(p.explain(name, state.ExitCode(), said.String()))
	}
	if _, err := os.Stat(filepath.Join(dir, "conda-meta")); err != nil {
		return fmt.Errorf("%s reported success, but made no environment; check its configuration for dry_run or download_only", name)
	}
	return nil
}
