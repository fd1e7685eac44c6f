package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/dataset"
	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/trainer"
	"github.com/croft/croft/internal/hub"
	"github.com/croft/croft/internal/workspace"
)

// departure is a job as it would leave for a rented machine, and what stands against that.
type departure struct {
	jobfile.Job
	// faults would surely waste the money, and doubts may. notes say what was added to the job.
	faults, doubts, notes []string

	dir string
	// words are those of its commands and scripts, and files those that travel, in order.
	words, files []string
	// model is the trainer's, if it is to come from the Hub.
	model string
	// fetched is the size of its remote inputs.
	fetched unit.Bytes
}

// depart finds what would travel with a job. It stores nothing.
func (a *app) depart(ctx context.Context, compiled jobfile.Job) (*departure, error) {
	if err := a.leave(&compiled); err != nil {
		return nil, err
	}
	d := &departure{Job: compiled, dir: string(compiled.Spec.Context.Dir), words: wordsOf(&compiled.Spec)}
	if resolved, err := filepath.EvalSymlinks(d.dir); err == nil {
		d.dir = resolved
	}
	makePortable(&d.Job)
	d.addTraining()
	s, err := a.submission(ctx, &d.Spec, d.Transfer)
	if err != nil {
		return nil, err
	}
	survey, err := workspace.Survey(ctx, s)
	if err != nil {
		return nil, err
	}
	_, size := survey.Size()
	d.files, d.fetched, d.Spec.Rent.Upload = survey.Files(), survey.Fetched(), unit.Bytes(size)
	return d, nil
}

// priced is the job with all the sizes that its price depends on.
func (d *departure) priced() job.Spec {
	spec := d.Spec
	spec.Rent.Fetch += d.fetched
	return spec
}

// check looks for what would waste a rental.
func (d *departure) check(ctx context.Context) {
	if !d.Transfer.Bundle {
		d.checkPython()
		d.checkFiles()
		d.checkModel(ctx)
	}
	if len(d.Transfer.Outputs) == 0 {
		d.doubts = append(d.doubts, "it names no --output, so whatever it writes outside its project is lost with the machine")
	}
}

// wordsOf splits what a job's first tasks run roughly as a shell would.
func wordsOf(spec *job.Spec) (words []string) {
	for _, step := range spec.Steps {
		texts := append((&job.Scope{Params: step.Space.At(0)}).Args(step.Action.Command), string(step.Action.Script))
		for _, e := range step.Environments {
			texts = append(texts, string(e.Script))
		}
		for _, text := range texts {
			words = append(words, strings.FieldsFunc(text, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`"'=;&|()<,`, r) })...)
		}
	}
	return words
}

func (d *departure) path(name string) string {
	if filepath.IsAbs(name) {
		return filepath.Clean(name)
	}
	return filepath.Join(d.dir, name)
}

// travels reports whether a file is frozen, or something in a folder.
func (d *departure) travels(path string) bool {
	if _, found := slices.BinarySearch(d.files, path); found {
		return true
	}
	at, _ := slices.BinarySearch(d.files, strings.TrimSuffix(path, "/")+"/")
	return at < len(d.files) && job.Within(path, d.files[at])
}

// training finds the trainer's config: that of --fit, or one that the command names.
func (d *departure) training() (path string, config trainer.Config, found bool) {
	for _, word := range slices.Concat([]string{string(d.Spec.Basis.Config)}, d.words) {
		if extension := filepath.Ext(word); word == "" || word != string(d.Spec.Basis.Config) && extension != ".yaml" && extension != ".yml" {
			continue
		}
		if info, err := os.Stat(word); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if config, _ := trainer.ReadFile(word); config.Trainer != "" { // a run that cannot be estimated has files too
			return word, config, true
		}
	}
	return "", config, false
}

// addTraining has the files that a trainer's config names travel, and its output come back.
func (d *departure) addTraining() {
	path, config, found := d.training()
	if !found || d.Transfer.Bundle {
		return
	}
	d.Transfer.Inputs = append(slices.Clone(d.Transfer.Inputs), filepath.Join(string(d.Spec.Context.Dir), relativeTo(d.dir, path)))
	for _, source := range config.Sources {
		if source.Unreadable == "" && !d.addNamed(path, config, source.Path) && !strings.Contains(source.Path, "://") && (!hub.IsName(source.Path) || dataset.IsDataFile(source.Path)) {
			d.doubts = append(d.doubts, fmt.Sprintf("%s trains on %s, which is not here to send", path, source.Path))
		}
	}
	if model := cmp.Or(config.ModelDir, config.Model); !d.addNamed(path, config, model) && hub.IsName(model) {
		d.model = model
	}
	output := filepath.Join(string(d.Spec.Context.Dir), config.Output)
	switch named := slices.ContainsFunc(d.Transfer.Outputs, func(o string) bool { return job.Within(o, output) || job.Within(output, o) }); {
	case config.Output == "" || named:
	case filepath.IsAbs(config.Output):
		d.doubts = append(d.doubts, fmt.Sprintf("%s writes to %s, from where nothing comes back; make that path relative", path, config.Output))
	default:
		d.Transfer.Outputs = append(slices.Clone(d.Transfer.Outputs), output)
		d.notes = append(d.notes, fmt.Sprintf("%s, where %s writes, is an output of the job", config.Output, path))
	}
}

func relativeTo(dir, path string) string {
	if relative, err := filepath.Rel(dir, path); err == nil && filepath.IsAbs(path) {
		return relative
	}
	return path
}

// addNamed makes inputs of the files that a name in a config stands for, and reports whether there are any.
func (d *departure) addNamed(path string, config trainer.Config, name string) bool {
	located := config.Locate(name)
	files, _ := filepath.Glob(located) // a bad pattern may still be a file's name
	if _, err := os.Stat(located); err == nil {
		files = []string{located}
	}
	if len(files) > 0 && (filepath.IsAbs(name) || strings.HasPrefix(name, "~")) {
		d.doubts = append(d.doubts, fmt.Sprintf("%s names %s, which is a path of this computer; make it relative, and it travels", path, name))
		return true
	}
	for _, file := range files {
		d.Transfer.Inputs = append(d.Transfer.Inputs, filepath.Join(string(d.Spec.Context.Dir), relativeTo(d.dir, file)))
	}
	return len(files) > 0
}

// checkFiles doubts a job whose command names files of the user's that stay behind.
func (d *departure) checkFiles() {
	var left []string
	userHome, _ := os.UserHomeDir() // then only the working folder is the user's
	for _, word := range d.words {
		path := d.path(word)
		mine := job.Within(d.dir, path) || !filepath.IsAbs(word) || len(userHome) > 1 && job.Within(userHome, path)
		written := slices.ContainsFunc(d.Transfer.Outputs, func(o string) bool { return job.Within(o, path) })
		if !mine || written || job.Within(path, d.dir) || d.travels(path) || environmentOf(path) != "" || slices.Contains(left, path) {
			continue
		}
		if entries, err := os.ReadDir(path); len(entries) > 0 || err != nil && exists(path) {
			left = append(left, path)
		}
	}
	if len(left) > 0 {
		d.doubts = append(d.doubts, fmt.Sprintf("it names %s, which would stay behind; --input sends a file or folder", someOf(left)))
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// checkModel asks the Hub for the model with the token that the job would have there.
func (d *departure) checkModel(ctx context.Context) {
	if d.model == "" || d.Spec.Context.FromSecret("HF_TOKEN") {
		return
	}
	token := ""
	for _, v := range d.Spec.Context.Variables {
		if v.Name == "HF_TOKEN" {
			token = string(v.Value)
		}
	}
	mine := hub.New(os.Getenv)
	_, err := mine.WithToken(token).Config(ctx, d.model)
	switch {
	case err == nil:
	case errors.Is(err, hub.ErrMissing):
		d.doubts = append(d.doubts, fmt.Sprintf("the model %s is neither a folder here nor on the Hub", d.model))
	case !errors.Is(err, hub.ErrDenied):
		d.notes = append(d.notes, fmt.Sprintf("warning: access to the model %s was not checked, since %v", d.model, err))
	case token != "":
		d.faults = append(d.faults, fmt.Sprintf("the job's HF_TOKEN has no access to the model %s; check the name, and accept the model's terms on the Hub", d.model))
	default:
		advice := "check the name, or accept its terms on the Hub, export HF_TOKEN and add --env HF_TOKEN"
		if _, err := mine.Config(ctx, d.model); err == nil {
			advice = "yours has access, so export it as HF_TOKEN and add --env HF_TOKEN"
		}
		d.faults = append(d.faults, fmt.Sprintf("the Hub gives the model %s only for a token, and the job has none; %s", d.model, advice))
	}
}
