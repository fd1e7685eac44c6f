package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/croft/croft/internal/api"
	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/openjd"
	"github.com/croft/croft/internal/workspace"
)

// exported is the result of an export.
type exported struct {
	Bundle string `json:"bundle"`
	// Verbatim says that the template is the job's own, unchanged.
	Verbatim bool     `json:"verbatim"`
	Inputs   int      `json:"inputs"`
	Outputs  []string `json:"outputs"`
	// Notes name what the bundle does not say.
	Notes []string `json:"notes"`
}

// portable is a job and its files, wherever they were found.
type portable struct {
	spec job.Spec
	tree attach.Tree
	// frozen has the files, if they are no longer as the job had them.
	frozen attach.Reader
}

func (a *app) export() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export [flags] (JOB | FILE | BUNDLE) DIR",
		Short: "Write a job as an OpenJD bundle, for Deadline Cloud and its tools",
		Long: `Write a job as a job bundle: an OpenJD template, its parameters' values and the list of its files.

The bundle names the files where they are. A job whose frozen files have changed
since gets a copy of them in DIR/files. Forwarded variables' values are not written.
The flags are those of submit, and apply to a FILE or a BUNDLE.`,
		Example: `  croft export train bundle/
  croft export job.yaml bundle/ && deadline bundle submit bundle/`,
		Args: needs(2, 2),
	}
	flags := addJobFlags(cmd, false)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dir, err := filepath.Abs(args[1])
		if err != nil {
			return err
		}
		if entries, err := os.ReadDir(dir); len(entries) > 0 || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return refuse.Errorf("%s exists, and is not an empty folder; name a new one for the bundle", args[1])
		}
		p, err := a.portable(cmd, flags, args[0])
		if err != nil {
			return err
		}
		result, err := p.write(cmd.Context(), dir)
		if err != nil {
			return err
		}
		if a.warn(result.Notes); a.asJSON {
			return printJSON(a, result)
		}
		a.printf("%s\n", printable(args[1]))
		a.notef("wrote %s as a bundle of %s, with %s", p.spec.Name, unit.Count(p.spec.Tasks(), "task"), unit.Count(result.Inputs, "input file"))
		return nil
	}
	return a.reports(cmd)
}

// portable reads a file or a bundle if there is one of that name, and otherwise a job.
func (a *app) portable(cmd *cobra.Command, flags *jobFlags, name string) (p portable, err error) {
	ctx := cmd.Context()
	if cmd.ArgsLenAtDash() >= 0 {
		return p, refuse.Errorf("export takes no command; put it in a job file, or submit it and export that job")
	}
	if describesJob(name) {
		compiled, err := a.compile(cmd, flags, []string{name})
		if err != nil {
			return p, err
		}
		return a.surveyed(ctx, compiled.Spec, compiled.Transfer)
	}
	j, err := a.client.Job(ctx, name)
	if refuse.Is(err) {
		return p, refuse.Errorf("%s is no job file or bundle, and %w", name, err)
	} else if err != nil {
		return p, err
	}
	if p.spec, err = a.client.Spec(ctx, j.ID); err != nil {
		return p, err
	}
	if len(flags.given)+len(flags.environments) > 0 || flags.pathRules != "" {
		return p, refuse.Errorf("a job is exported as it was submitted; leave out the flags, or export its file")
	}
	files, here := p.spec.Attachments, a.submittedHere(j)
	switch {
	case files == nil && !here && !p.spec.Steps[0].Session:
		return p, elsewhere(j)
	case files == nil && !here:
		p.spec.Attachments = &job.Attachments{Root: "/"}
		return p, nil
	case files == nil:
		return a.surveyed(ctx, p.spec, job.Transfer{Bundle: p.spec.Steps[0].Session})
	case len(files.Sources) > 0:
		return p, openjd.Unfetchable(files.Sources[0].Address)
	}
	whole := files.Bundle() || files.Snapshot || files.Project != ""
	if !here && !whole {
		return p, elsewhere(j)
	}
	store, err := a.storeOf(j)
	if err != nil {
		return p, err
	}
	p.tree, err = workspace.StartingTree(ctx, store, files, nil)
	if !here && slices.ContainsFunc(p.tree.Files, func(file attach.Entry) bool { return file.Hash.IsZero() }) { // it would be read from this machine
		return p, fmt.Errorf("the list of files of %s: %w", title(j), attach.ErrDamaged)
	}
	if !here || slices.ContainsFunc(p.tree.Files, func(file attach.Entry) bool {
		hash, err := attach.SumFile(ctx, filepath.Join(string(files.Root), file.Path))
		return err != nil || hash != file.Hash
	}) {
		p.frozen = store
	}
	if err != nil || whole {
		return p, err
	}
	return a.withProject(ctx, p)
}

func elsewhere(j api.Job) error {
	return refuse.Errorf("%s did not freeze its project, so only its owner can export it, where it was submitted", title(j))
}

// withProject adds the project, as it is now, to a job that had it in reach and froze only its inputs.
func (a *app) withProject(ctx context.Context, p portable) (portable, error) {
	files, t := p.spec.Attachments, job.Transfer{}
	for _, input := range files.Inputs {
		t.References = append(t.References, string(input))
	}
	for _, output := range files.Outputs {
		t.Outputs = append(t.Outputs, string(output))
	}
	whole, err := a.surveyed(ctx, p.spec, t)
	if err == nil {
		// Its outputs are as it found them, without the folders that it has made since.
		held := slices.Concat(t.References, slices.DeleteFunc(t.Outputs, func(output string) bool { return job.Within(output, string(files.Dir)) }))
		whole.spec.Attachments.Inputs, whole.frozen, whole.tree = files.Inputs, p.frozen, workspace.Merge(whole.tree, p.tree, held)
	}
	return whole, err
}

// describesJob reports whether a name is that of a file or a bundle. A job is often named like a program or a folder beside it.
func describesJob(name string) bool {
	info, err := os.Stat(name)
	if err != nil || !info.IsDir() {
		return err == nil && (info.Mode()&0o111 == 0 || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)))
	}
	return slices.ContainsFunc([]string{"template.yaml", "template.json"}, func(file string) bool {
		_, err := os.Lstat(filepath.Join(name, file))
		return err == nil
	})
}

// surveyed finds the files that a job would take to another machine.
func (a *app) surveyed(ctx context.Context, spec job.Spec, t job.Transfer) (portable, error) {
	h, err := ownWorkspace()
	if err != nil {
		return portable{}, err
	}
	if t.Travels = !t.Bundle; len(t.Remote) > 0 {
		return portable{}, openjd.Unfetchable(t.Remote[0])
	}
	s := workspace.Submission{Transfer: t, Dir: string(spec.Context.Dir), Home: h, Environ: os.Environ()}
	s.Store = s.Home.DefaultStore()
	plan, err := workspace.Survey(ctx, s)
	if err != nil {
		return portable{}, err
	}
	a.warn(plan.Warnings)
	p := portable{spec: spec}
	p.spec.Attachments, p.tree = plan.Outline()
	return p, nil
}

func (p *portable) write(ctx context.Context, dir string) (exported, error) {
	files, notes := workspace.TemplateFiles(&p.spec, p.tree), unsaid(&p.spec)
	if p.frozen != nil {
		files.Copy = filepath.Join(dir, "files")
		notes = append(notes, "its files have changed since it was submitted, or are not here, so the bundle has those that were frozen, and its outputs, in "+files.Copy)
	}
	nameChannels(&p.spec)
	written, err := openjd.Write(openjd.Commission{Spec: &p.spec, Files: files})
	if err != nil {
		return exported{}, err
	}
	references := p.references(files)
	members, err := written.Bundle(references)
	if err != nil {
		return exported{}, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return exported{}, err
	}
	if p.frozen != nil {
		if err := workspace.CopyOut(ctx, p.frozen, p.tree, files.Copy); err != nil {
			return exported{}, err
		}
	}
	for name, data := range members {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o666))
	}
	return exported{dir, written.Verbatim, len(references.Inputs), append([]string{}, references.Outputs...), append(notes, written.Notes...)}, err
}

// nameChannels has a job that is no template say where croft would look for its packages, as another queue may not.
func nameChannels(spec *job.Spec) {
	for _, step := range spec.Steps {
		for _, e := range step.Environments {
			if e.Conda != nil && !step.Session && len(e.Conda.Channels)+len(e.Conda.QueueChannels) == 0 {
				_, e.Conda.QueueChannels, _ = e.Conda.Resolve()
			}
		}
	}
}

func (p *portable) references(files openjd.Files) (r openjd.References) {
	a := p.spec.Attachments
	for _, file := range p.tree.Files {
		r.Inputs = append(r.Inputs, files.Current(filepath.Join(files.Root, file.Path)))
	}
	var folders []string
	if !a.Bundle() && !a.Snapshot { // all that it writes comes back
		folders = append(folders, files.Dir)
	}
	for _, output := range a.Outputs {
		// A bundle's outputs are folders. Of another job's that does not exist yet, that is not known.
		if info, err := os.Stat(string(output)); !a.Bundle() && (err != nil || !info.IsDir()) && output != a.Root {
			output = job.Text(filepath.Dir(string(output)))
		}
		folders = append(folders, string(output))
	}
	slices.Sort(folders)
	for i, folder := range folders {
		if !slices.ContainsFunc(folders[:i], func(outer string) bool { return job.Within(outer, folder) }) {
			r.Outputs = append(r.Outputs, files.Current(folder))
		}
	}
	return r
}

// unsaid names what only croft's own queue can do with a job.
func unsaid(spec *job.Spec) []string {
	notes := []string{}
	add := func(has bool, what string) {
		if has {
			notes = append(notes, "a bundle has no place for "+what)
		}
	}
	rent := spec.Rent
	add(len(spec.After) > 0, "--after; submit it once those jobs have ended")
	add(spec.MaxWait > 0, "--max-wait")
	add(spec.Notify != "", "--notify")
	add(spec.Queue+spec.Fleet != "" || spec.Cluster != job.Cluster{}, "its queue, fleet or cluster; choose where it runs as you submit it")
	add(rent.Budget != nil || rent.MaxPrice != nil, "--budget and --max-price, so nothing in it limits what is spent")
	add(rent.Spot || len(rent.Regions) > 0 || rent.CUDA != 0 || !rent.By.IsZero(), "--spot, --region, --cuda and --by")
	add(spec.Repeat.Times > 0, "the statistics of --repeat; each run is a task")
	add(slices.ContainsFunc(spec.Steps, func(step job.Step) bool {
		r := step.Request.GPU
		return len(r.Models) > 0 || r.Vendor != "" || r.Units > 0
	}), "a card's model, vendor or units, only for their number and memory; submit it to a queue with the right cards")
	return notes
}
