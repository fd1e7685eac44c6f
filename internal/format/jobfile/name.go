package jobfile

import (
	"path"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
)

// defaultName always gives a valid name: the file's without its extension, or else one from what is run.
func defaultName(file string, command []string, script string) string {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	if piped := file == "" || file == "-" || path.Dir(file) == "/dev" || path.Base(path.Dir(file)) == "fd"; piped {
		if len(command) == 0 {
			command = strings.Fields(script)
		}
		name = commandName(command)
	}
	runes := []rune(strings.TrimSpace(strings.Map(func(r rune) rune {
		if job.Control(r) {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(name, "_"))))
	// A name that starts with a dash would be read as a flag wherever it is typed.
	name = strings.TrimSpace(strings.TrimLeft(string(runes[:min(len(runes), job.MaxName-len("job-"))]), "-"))
	if job.CheckName(name) != nil {
		return strings.TrimSuffix("job-"+name, "-")
	}
	return name
}

// commandName looks past interpreters and launchers, which would give every job the same name.
func commandName(args []string) string {
	if len(args) == 0 {
		return ""
	}
	launchers := []string{
		"python", "pypy", "ipython", "bash", "sh", "zsh", "node", "ruby", "perl", "julia", "Rscript",
		"torchrun", "accelerate", "deepspeed", "mpirun", "mpiexec", "uv", "poetry", "pixi", "conda", "micromamba",
		"env", "nice", "time", "timeout",
	}
	scripts := []string{".py", ".sh", ".bash", ".js", ".rb", ".pl", ".jl", ".R", ".r"}
	program := path.Base(args[0])
	if !slices.Contains(launchers, strings.TrimRight(program, "0123456789.")) {
		return program
	}
	for i, arg := range args[1:] {
		switch previous := args[i]; {
		case strings.HasPrefix(previous, "-") && !strings.HasPrefix(previous, "--") && strings.HasSuffix(previous, "c"):
			return program
		case previous == "-m" && !strings.HasPrefix(arg, "torch.distributed"):
			return arg
		case slices.Contains(scripts, path.Ext(arg)) && !strings.HasPrefix(arg, "-") && !strings.ContainsAny(path.Base(arg), " ="):
			return path.Base(arg)
		}
	}
	return program
}
