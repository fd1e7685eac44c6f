package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
)

// uvScript rebuilds and enters the environment of the project in a folder.
const uvScript = `if ! command -v uv >/dev/null; then
	croft_uv=$(mktemp -d)
	python3 -m pip install --quiet --disable-pip-version-check --target "$croft_uv" uv ||
		{ echo "this machine has no uv, and pip could not install it; use an --image that has uv" >&2; exit 1; }
	export PATH="$croft_uv/bin:$PATH"
fi
croft_project=$(cd -- %s && pwd)
export UV_PROJECT_ENVIRONMENT="$croft_project/.venv"
uv sync --frozen --project "$croft_project"
export VIRTUAL_ENV="$UV_PROJECT_ENVIRONMENT" PATH="$UV_PROJECT_ENVIRONMENT/bin:$PATH"`

// environmentOf returns the virtualenv or conda environment that a path is, or whose bin it is in, or "".
func environmentOf(path string) string {
	for _, dir := range []string{path, filepath.Dir(filepath.Dir(path))} {
		if exists(filepath.Join(dir, "pyvenv.cfg")) || exists(filepath.Join(dir, "conda-meta")) {
			return dir
		}
	}
	return ""
}

// checkPython has a project with a uv.lock rebuilt abroad, and faults a job that needs an environment of this computer.
func (d *departure) checkPython() {
	var software, setup bool
	for _, step := range d.Spec.Steps {
		software = software || step.Container != nil
		for _, e := range step.Environments {
			software, setup = software || e.Conda != nil, setup || e.Script != ""
		}
	}
	rebuilt := ""
	if project := d.uvProject(); project != "" && !software {
		rebuilt = filepath.Join(project, ".venv")
		uv := job.Environment{Name: "uv", Abroad: true, Script: job.Text(fmt.Sprintf(uvScript, job.Quote([]string{relativeTo(d.dir, project)})))}
		d.Spec.Steps = slices.Clone(d.Spec.Steps)
		for i := range d.Spec.Steps {
			d.Spec.Steps[i].Environments = slices.Concat([]job.Environment{uv}, d.Spec.Steps[i].Environments)
		}
		d.notes = append(d.notes, "on another machine its environment is rebuilt from uv.lock")
	}
	// A script that makes a virtualenv makes it there too.
	makes := slices.Contains(d.words, "virtualenv") || slices.Contains(d.words, "uv") || strings.Contains(strings.Join(d.words, " "), "-m venv")
	for _, word := range d.words {
		environment := ""
		if byPath := strings.Contains(word, "/"); byPath && (!makes || filepath.IsAbs(word) && !job.Within(d.dir, word)) {
			environment = environmentOf(d.path(word))
		} else if !byPath && !software && !setup && rebuilt == "" {
			environment = activeEnvironment(word)
		}
		if environment != "" && environment != rebuilt {
			d.faults = append(d.faults, fmt.Sprintf("%s comes from %s, an environment that works only on this computer; "+
				"say what the job needs with a uv.lock, --conda, --image or --setup", word, nearby(environment)))
			return
		}
	}
	if !software && !setup && rebuilt == "" {
		d.checkProgram()
	}
}

// checkProgram remarks on a command that a bare machine is unlikely to have. Only the machine can tell for sure.
func (d *departure) checkProgram() {
	step := d.Spec.Steps[0]
	if len(step.Action.Command) == 0 || len(step.Environments) > 0 || len(d.words) == 0 {
		return
	}
	name := d.words[0]
	if strings.Contains(name, "/") || slices.Contains([]string{"python", "python3", "torchrun", "nvidia-smi"}, name) {
		return
	}
	if path, err := exec.LookPath(name); err != nil || !slices.Contains([]string{"/bin", "/usr/bin", "/sbin", "/usr/sbin"}, filepath.Dir(path)) {
		d.notes = append(d.notes, fmt.Sprintf("warning: nothing installs %s on a rented machine; unless its image has it, add --setup, --conda or --image", name))
	}
}

// activeEnvironment returns the environment in which the PATH finds a Python program, or "".
func activeEnvironment(word string) string {
	program, err := exec.LookPath(word)
	if err != nil {
		return ""
	}
	environment := environmentOf(program)
	if environment == "" || strings.HasPrefix(word, "python") || exists(filepath.Join(environment, "pyvenv.cfg")) {
		return environment
	}
	// A conda environment also has tools that every machine has, such as clear and xz.
	start := make([]byte, 256)
	if file, err := os.Open(program); err == nil {
		_, _ = file.Read(start) // what cannot be read is no script
		_ = file.Close()
	}
	if line, _, _ := strings.Cut(string(start), "\n"); strings.HasPrefix(line, "#!") && strings.Contains(line, "python") {
		return environment
	}
	return ""
}

// uvProject is the nearest folder, from the working folder up, whose uv.lock travels.
func (d *departure) uvProject() string {
	for dir := d.dir; dir != "/"; dir = filepath.Dir(dir) {
		if d.travels(filepath.Join(dir, "uv.lock")) && d.travels(filepath.Join(dir, "pyproject.toml")) {
			return dir
		}
	}
	return ""
}
