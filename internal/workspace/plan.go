package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
)

// Submission is what is to travel with one job.
type Submission struct {
	job.Transfer
	// Dir is the working folder.
	Dir  string
	Home Home
	// Store is the address of the store, and Environ the submitter's variables.
	Store   string
	Environ []string
	// Variables are those that the job names, as NAME=value.
	Variables []string
	// TokenStored says that the job's token for the Hub is a secret, which cannot be tried from here.
	TokenStored bool
}

// Plan is what a submission would freeze. Making one stores nothing.
type Plan struct {
	Submission
	Warnings []string

	project, root string
	// missing has a bundle's inputs that do not exist. They are mapped like the others.
	missing []string
	// began is a time before any file was looked at.
	began time.Time
	haul
	seen []fingerprint
	// abroad is the plan with the project in it, for a job that travels with no snapshot.
	abroad *Plan
	// limit, unless it is zero, is the most bytes that may be frozen besides the inputs.
	limit int64
	// sources are the inputs that workers fetch, and fetched is their size.
	sources []job.Source
	fetched unit.Bytes
}

// Survey finds the files of a submission.
func Survey(ctx context.Context, s Submission) (*Plan, error) {
	p := &Plan{Submission: s, began: time.Now()}
	err := p.find(ctx)
	if err == nil {
		err = p.findSources(ctx)
	}
	if err == nil && p.Snapshot {
		p.Warnings = append(p.Warnings, editableInstalls(p.project, p.Environ)...)
	} else if err == nil && p.Travels && !p.Bundle {
		p.abroad, err = p.surveyProject(ctx)
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Plan) find(ctx context.Context) error {
	if err := p.resolve(); err != nil {
		return err
	}
	if err := p.survey(ctx); err != nil {
		return err
	}
	p.settleLinks()
	return p.surveyOutputs(ctx)
}

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// resolve checks the named paths, and finds the project and the root.
func (p *Plan) resolve() error {
	typed := filepath.Clean(p.Dir)
	var err error
	if p.Dir = typed; !p.Bundle {
		// As for git and for the task, ".." is the parent of the real folder.
		if p.Dir, err = filepath.EvalSymlinks(typed); err != nil {
			return yamldoc.Unreadable(typed, err)
		}
	}
	tidy := func(paths []string) []string {
		tidied := make([]string, len(paths))
		for i, path := range paths {
			tidied[i] = rebase(filepath.Clean(path), typed, p.Dir)
		}
		slices.Sort(tidied)
		return slices.Compact(tidied)
	}
	inputs := tidy(p.Inputs)
	p.Inputs, p.Outputs, p.References = nil, tidy(p.Outputs), tidy(p.References)
	for _, path := range inputs {
		if err := p.addInput(path); err != nil {
			return err
		}
	}
	for _, path := range p.Outputs {
		if s, err := stat(path); err == nil && !s.isFolder() && (p.Bundle || !s.isFile()) {
			return refuse.Errorf("the output %s is not a folder; move it away, or name another", path)
		}
	}
	held := slices.Concat(p.Inputs, p.Outputs, p.References, p.missing)
	if p.Snapshot || p.Travels && !p.Bundle {
		p.project = projectOf(p.Dir)
		held = append(held, p.project)
	}
	if !p.Bundle || len(held) == 0 {
		held = append(held, p.Dir)
	}
	p.root = commonAncestor(held)
	if s, err := stat(p.root); err == nil && !s.isFolder() {
		p.root = filepath.Dir(p.root)
	}
	return nil
}

func (p *Plan) addInput(path string) error {
	switch s, err := stat(path); {
	case absent(err) && p.Bundle:
		p.warnf("the input %s does not exist, so the job goes without it", path)
		p.missing = append(p.missing, path)
	case absent(err):
		hint := "; check the path"
		if near := refuse.Nearest(filepath.Base(path), namesIn(filepath.Dir(path))); near != "" && near != filepath.Base(path) {
			hint = fmt.Sprintf("; did you mean %q?", near)
		}
		return refuse.Errorf("the input %s does not exist%s", path, hint)
	case err != nil:
		return yamldoc.Unreadable(path, err)
	case !s.isFile() && !s.isFolder():
		return refuse.Errorf("the input %s is neither a file nor a folder, so it cannot be frozen; save it to a file first", path)
	default:
		p.Inputs = append(p.Inputs, path)
	}
	return nil
}

func namesIn(dir string) []string {
	entries, _ := os.ReadDir(dir) // what cannot be listed has no names
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names
}

// frozen lists the project and the inputs.
func (p *Plan) frozen() []string {
	if p.Snapshot {
		return append([]string{p.project}, p.Inputs...)
	}
	return p.Inputs
}

// shielded gives the outputs in which nothing is linked in place, so that no task writes straight over
// the user's files there. An output that holds the working folder is not one: it would leave nothing in reach.
func shielded[T ~string](outputs []T, dir T) []T {
	return slices.DeleteFunc(slices.Clone(outputs), func(output T) bool { return dir != "" && job.Within(string(output), string(dir)) })
}

// workingFolder is "" for a bundle, whose tasks run in a scratch folder.
func (p *Plan) workingFolder() string {
	if p.Bundle {
		return ""
	}
	return p.Dir
}

// surveyOutputs notes what the outputs hold now, and gives the workspace their folders.
func (p *Plan) surveyOutputs(ctx context.Context) error {
	unlinked := func(dir string, _ []item) bool {
		return !slices.Contains(p.References, dir) || !slices.Contains(p.reach.Links, placeLink{Path: job.Text(dir)})
	}
	for _, output := range shielded(p.Outputs, p.workingFolder()) {
		top, err := lstat(output)
		if err != nil {
			continue
		}
		items := []item{{output, top}}
		if s, err := stat(output); err == nil && s.isFolder() {
			// The output may be as wide as /tmp. A file that is not seen here is never replaced.
			if items, err = walk(ctx, output, readPermitted, unlinked); err != nil {
				return err
			}
			p.folders = append(p.folders, output)
		}
		unseen := 0
		for _, it := range items {
			if it.isFolder() {
				p.folders = append(p.folders, it.path)
				continue
			}
			if p.seen = append(p.seen, it.fingerprint(it.path)); it.isFile() {
				unseen++
			}
		}
		if p.Bundle || unseen == 0 {
			continue
		}
		for i := range p.files {
			if job.Within(output, p.files[i].path) {
				unseen--
			}
		}
		if unseen > 0 {
			name := Relative(p.Dir, output)
			p.warnf("tasks start without what %s holds now; if they read it or add to it, pass --input %s too", name, job.Quote([]string{name}))
		}
	}
	return nil
}

// settleLinks keeps the links that lead to something which travels. The others hold only on this machine.
func (p *Plan) settleLinks() {
	travels := slices.Concat(p.frozen(), p.Outputs)
	inPlace := func(path, target string) {
		if !filepath.IsAbs(target) {
			target = ""
		}
		p.reach.Links = append(p.reach.Links, placeLink{job.Text(path), job.Text(target)})
	}
	found := p.links
	p.links = nil
	for _, link := range found {
		to := absolute(filepath.Dir(link.Path), link.Target)
		if !withinAny(travels, to) {
			inPlace(link.Path, link.Target)
			continue
		}
		if filepath.IsAbs(link.Target) {
			link.Target = Relative(filepath.Dir(link.Path), to)
		}
		p.links = append(p.links, attach.Link{Path: below(p.root, link.Path), Target: link.Target})
	}
	var escaping []attach.Link
	p.links, escaping = splitLinks(p.links)
	for _, link := range escaping {
		inPlace(child(p.root, link.Path), "")
	}
}

// splitLinks parts a tree's links into those that stay inside it and those that do not.
func splitLinks(links []attach.Link) (inside, escaping []attach.Link) {
	for {
		found := map[attach.Link]bool{}
		for _, link := range (attach.Tree{Links: links}).Escaping() {
			found[link], escaping = true, append(escaping, link)
		}
		if len(found) == 0 {
			return links, escaping
		}
		links = slices.DeleteFunc(links, func(link attach.Link) bool { return found[link] })
	}
}

// Size counts the files to freeze and their bytes.
func (p *Plan) Size() (files int, bytes int64) {
	p = cmp.Or(p.abroad, p)
	for i := range p.files {
		bytes += p.files[i].size
	}
	return len(p.files), bytes
}

// Files lists the files to freeze, in order.
func (p *Plan) Files() []string {
	p = cmp.Or(p.abroad, p)
	paths := make([]string, len(p.files))
	for i := range p.files {
		paths[i] = p.files[i].path
	}
	slices.Sort(paths)
	return paths
}
