package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/attach"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
)

// Request says which of a job's outputs to bring back, and where.
type Request struct {
	Attachments *job.Attachments
	Environ     []string
	// From, if set, is a server that is read in place of the store, and not trusted. Attachments must
	// then be those that Recall gave, or else To must be set.
	From *attach.Remote
	// Job is the job's id, and Sweep is set if it has several tasks. They name the copies that go beside a file.
	Job   string
	Sweep bool
	// Task, if set, leaves out the other tasks.
	Task *int
	// All adds what was written outside the outputs.
	All bool
	// To is an absolute folder to use in place of the submitter's.
	To string
	// List only says what there is.
	List     bool
	Progress func(attach.Progress)
}

// Status is what became of an output.
type Status string

// The statuses.
const (
	// Stored is an output that was only listed.
	Stored    Status = "stored"
	Delivered Status = "delivered"
	// Present is an output that was there already.
	Present Status = "present"
	Failed  Status = "failed"
)

// Reason is why an output is not under its own name.
type Reason string

// The reasons.
const (
	// UserChanged is a path that was changed or made since submission.
	UserChanged Reason = "changed"
	// TasksClash is a path where another task wrote something else.
	TasksClash Reason = "clash"
)

// Output is one task's file, link or empty folder. Tasks that wrote the same have one, which is the first's.
type Output struct {
	// Path is where it belongs, and SavedAs where it is instead.
	Path    job.Text `json:"path"`
	SavedAs job.Text `json:"saved_as,omitempty"`
	Reason  Reason   `json:"reason,omitempty"`
	Kind    Kind     `json:"kind"`
	Size    int64    `json:"size_bytes"`
	Task    int      `json:"task"`
	Status  Status   `json:"status"`
}

// Report is the result of BringBack.
type Report struct {
	Outputs []Output
	// HeldBack are the files that only All brings.
	HeldBack []string
	// Astray are the files that only To brings, since a server may not put them where they belong.
	Astray []string
}

// parcel is a version on its way to path.
type parcel struct {
	version
	Output
}

// delivery is one call of BringBack.
type delivery struct {
	Request
	store   attach.Reader
	parcels []*parcel
	// outdated has what earlier attempts wrote, which an earlier delivery may have left.
	outdated map[string][]content
	astray   []string
	faults   []error
}

// BringBack delivers what each task's last attempt wrote. It replaces only files that are as they were at
// submission, and repeating it makes no further copies. It goes on past what is damaged or refused, and
// then returns an error as well as the report.
func BringBack(ctx context.Context, r Request) (Report, error) {
	l := local(r.Attachments.Local)
	submitted, err := l.submitted()
	if err != nil {
		return Report{}, err
	}
	d := &delivery{Request: r, store: r.From, outdated: map[string][]content{}}
	if r.From == nil {
		if d.store, err = attach.Open(r.Attachments.Store, r.Environ); err != nil {
			return Report{}, err
		}
	} else if _, err := strconv.ParseUint(r.Job, 10, 64); err != nil { // it goes into files' names
		return Report{}, fmt.Errorf("the server calls the job %.40q, which is no id", r.Job)
	}
	var report Report
	if report.HeldBack, err = d.gather(ctx); err != nil {
		return report, err
	}
	if report.Astray = d.astray; !r.List {
		defer l.lock()()
		names := newNamer(ctx, d, l, submitted)
		for _, group := range d.groups() {
			if err := d.deliver(ctx, group, names); err != nil {
				d.faults = append(d.faults, err)
			}
		}
	}
	for _, p := range d.parcels {
		report.Outputs = append(report.Outputs, p.Output)
	}
	return report, errors.Join(d.faults...)
}

// lock makes deliveries of one job take turns, where the file system has locks.
func (l local) lock() (unlock func()) {
	file, err := os.OpenFile(l.file(storeFile), os.O_RDWR, 0)
	if l == "" || err != nil {
		return func() {}
	}
	_ = unix.Flock(int(file.Fd()), unix.LOCK_EX)
	return func() { _ = file.Close() }
}

// gather makes the parcels, in order of path and then of their claim to it, and returns the files held back.
func (d *delivery) gather(ctx context.Context) (heldBack []string, err error) {
	results, err := listResults(ctx, d.store, d.Attachments.Key)
	if err != nil {
		return nil, err
	}
	results = slices.DeleteFunc(results, func(r result) bool { return d.Task != nil && r.Task != *d.Task })
	var layers [][]version
	layers, d.faults = readResults(ctx, d.store, d.Attachments, results)
	var current, outdated []version
	for i, r := range results {
		switch {
		case r.outdated:
			outdated = append(outdated, layers[i]...)
		case !r.rest || d.All:
			current = append(current, layers[i]...)
		default:
			for _, v := range layers[i] {
				if v.kind != Folder {
					heldBack = append(heldBack, v.path)
				}
			}
		}
	}
	if d.From != nil && d.To == "" {
		current, d.astray = confine(d.Attachments, current)
	}
	destination := d.destinations(current)
	for _, v := range outdated {
		d.outdated[destination(v.path)] = append(d.outdated[destination(v.path)], v.content)
	}
	type identity struct {
		path string
		content
	}
	have, status := map[identity]bool{}, Failed
	if d.List {
		status = Stored
	}
	for _, v := range current {
		if v.path = destination(v.path); !have[identity{v.path, v.content}] {
			have[identity{v.path, v.content}] = true
			d.parcels = append(d.parcels, &parcel{v, Output{Path: job.Text(v.path), Kind: v.kind, Size: v.size, Task: v.task, Status: status}})
		}
	}
	slices.SortStableFunc(d.parcels, func(a, b *parcel) int { return strings.Compare(a.path, b.path) })
	slices.Sort(heldBack)
	return slices.Compact(heldBack), nil
}

// destinations returns where each path goes. To stands for the nearest folder that holds the working folder and the outputs.
func (d *delivery) destinations(versions []version) func(string) string {
	if d.To == "" {
		return func(path string) string { return path }
	}
	a := d.Attachments
	var held []string
	if !a.Bundle() {
		held = append(held, string(a.Dir))
	}
	for _, output := range a.Outputs {
		if a.Bundle() || !job.Within(string(output), string(a.Dir)) {
			output = job.Text(filepath.Dir(string(output)))
		}
		held = append(held, string(output))
	}
	for _, v := range versions {
		held = append(held, filepath.Dir(v.path))
	}
	if held == nil {
		held = []string{string(a.Root)}
	}
	base := commonAncestor(held)
	return func(path string) string { return rebase(path, base, d.To) }
}

// group is the parcels of one destination, which no link may lead out of.
type group struct {
	dir     string
	parcels []*parcel
}

func (d *delivery) groups() (groups []*group) {
	byDir, anchors := map[string]*group{}, map[string]string{}
	for _, p := range d.parcels {
		parent := filepath.Dir(p.path)
		if anchors[parent] == "" {
			anchors[parent] = cmp.Or(d.To, d.anchor(parent))
		}
		dir := anchors[parent]
		if byDir[dir] == nil {
			byDir[dir] = &group{dir: dir}
			groups = append(groups, byDir[dir])
		}
		byDir[dir].parcels = append(byDir[dir].parcels, p)
	}
	return groups
}

// anchor gives the destination of what is in a folder: the working folder, or an output or the
// folder that it is in. A link that the user named, as an output or on the way to one, is followed.
func (d *delivery) anchor(folder string) string {
	a := d.Attachments
	for dir := folder; ; dir = filepath.Dir(dir) {
		named := slices.ContainsFunc(a.Outputs, func(output job.Text) bool { return job.Within(dir, string(output)) })
		if dir == string(a.Dir) || job.Within(dir, string(a.Root)) || named && (a.Bundle() || !job.Within(string(a.Dir), dir)) {
			return dir
		}
		if s, err := lstat(dir); named && err == nil && s.isLink() {
			return dir
		}
	}
}

// deliver fetches a group's parcels under hidden names, and only then chooses their real ones,
// so that a file which the user edits during a long transfer is safe too.
func (d *delivery) deliver(ctx context.Context, g *group, names *namer) error {
	if err := os.MkdirAll(g.dir, 0o777); err != nil {
		return refuse.Errorf("%w; choose another folder with `croft outputs %s --to DIR`", err, d.Job)
	}
	root, err := os.OpenRoot(g.dir)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it is only a handle
	var tree attach.Tree
	var fetched []*parcel
	for _, p := range d.admit(g, root, names) {
		switch {
		case p.kind == Folder:
			err = errors.Join(err, makeFolder(root, below(g.dir, p.path), p))
		case !names.find(p):
			p.addTo(&tree, below(g.dir, p.staged()))
			fetched = append(fetched, p)
		}
	}
	getErr := d.store.Get(ctx, g.dir, tree, d.Progress)
	if getErr != nil && ctx.Err() != nil {
		return getErr
	}
	var missing []string
	for _, p := range fetched {
		// What Get did not replace, it found to be right, unless it stopped early.
		if _, statErr := lstat(p.staged()); statErr != nil || getErr != nil && !names.holds(p.staged(), p.content) {
			missing = append(missing, string(p.Path))
		} else {
			err = errors.Join(err, names.place(p))
		}
	}
	return errors.Join(err, undelivered(missing, getErr, d.store.Address()))
}

func makeFolder(root *os.Root, name string, p *parcel) error {
	if s, err := stat(p.path); err == nil && s.isFolder() {
		p.Status = Present
		return nil
	}
	err := root.MkdirAll(name, 0o777)
	if err == nil {
		p.Status = Delivered
	}
	return err
}

// staged is where a parcel waits for its name. It is the same each time, so that a transfer resumes.
func (p *parcel) staged() string {
	name := attach.Sum(slices.Concat(p.hash[:], []byte(p.path+"\x00"+p.target)))
	return child(filepath.Dir(p.path), ".croft-"+name.String()+".part")
}

// admit refuses the parcels that would lead or be written outside their destination, and finds room for the others' folders.
func (d *delivery) admit(g *group, root *os.Root, names *namer) (admitted []*parcel) {
	var links attach.Tree
	for _, p := range g.parcels {
		if p.kind == Link {
			p.addTo(&links, below(g.dir, p.path))
		}
	}
	_, escaping := splitLinks(links.Links)
	refused := map[string]bool{}
	for _, p := range g.parcels {
		if p.kind == Link && slices.Contains(escaping, attach.Link{Path: below(g.dir, p.path), Target: p.target}) {
			d.faults = append(d.faults, refuse.Errorf("the link %q points to %q, outside its destination, so it was not delivered", p.path, p.target))
			continue
		}
		if way := names.findRoom(root, p); way == "" {
			admitted = append(admitted, p)
		} else if !refused[way] {
			refused[way] = true
			d.faults = append(d.faults, refuse.Errorf("%q is a link that leads outside %s, so nothing was written through it; use `croft outputs %s --to DIR`", way, g.dir, d.Job))
		}
	}
	return admitted
}
