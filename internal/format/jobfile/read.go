package jobfile

import (
	"errors"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/format/yamldoc"
)

// Read reads a job file, and reports all of its errors at once. Those that
// flags could still mend, such as having nothing to run, are left to Compile.
func Read(name string, data []byte) (*Draft, error) {
	d, doc, err := read(name, data)
	if err != nil {
		return nil, err
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	return d, nil
}

// Check judges a job file alone, with no flags, environment or farm.
func Check(name string, data []byte) (warnings []string, err error) {
	d, doc, err := read(name, data)
	if err != nil {
		return nil, err
	}
	j, faults := d.build(job.Context{Dir: "/", Inherited: []job.Text{"HOME=/"}})
	_, hasRun := d.lines[runKey]
	for _, fault := range faults {
		// A run that could not be read has been reported already.
		if fault.option != runKey || !hasRun {
			doc.Errorf(d.line(fault), "%v", fault.err)
		}
	}
	if err := doc.Err(); err != nil {
		return nil, err
	}
	if err := d.validate(&j.Spec); err != nil {
		return nil, err
	}
	return d.warnings(&j.Spec), nil
}

// read fails only for a file that is no job file at all. Other errors are recorded in the document.
func read(name string, data []byte) (*Draft, *yamldoc.Doc, error) {
	doc, err := yamldoc.Parse(name, data)
	if err != nil {
		return nil, nil, err
	}
	if doc.Root.Kind != yamldoc.Map {
		return nil, nil, refuse.Errorf("%s:%d: a job file is a map of keys, and this is %s; write lines such as \"run: python train.py\"",
			name, doc.Root.Line, doc.Root.Kind)
	}
	if pair, ok := doc.Root.Find("specificationVersion"); ok {
		return nil, nil, refuse.Errorf("%s:%d: this is an OpenJD template, not a job file", name, pair.Line)
	}
	if pair, ok := doc.Root.Find("fleets"); ok && pair.Value.Kind == yamldoc.Map {
		return nil, nil, refuse.Errorf("%s:%d: this is a farm file, not a job file; use it with croft farm apply", name, pair.Line)
	}
	d := &Draft{file: name}
	for _, pair := range doc.Fields(doc.Root, "a job file", keys()) {
		d.readKey(doc, pair)
	}
	return d, doc, nil
}

func keys() yamldoc.Keys {
	known := []string{runKey}
	for _, o := range table {
		known = append(known, o.key())
	}
	return yamldoc.Keys{Known: known, Instead: map[string]string{
		"command": runKey, "commands": runKey, "cmd": runKey, "script": runKey,
		"cpu": "cpus", "cores": "cpus", "mem": "memory", "ram": "memory", "vram": "gpu_mem", "accelerators": "gpu",
		"timeout": "time", "timelimit": "time", "walltime": "time",
		"environment": "env", "matrix": "each", "sweep": "each", "dependson": "after",
		"container": "image", "channels": "conda_channels", "packages": "conda", "repetitions": "repeat",
		"deadline": "by", "usespot": "spot", "maxcost": "budget", "webhook": "notify",
	}}
}

func (d *Draft) readKey(doc *yamldoc.Doc, pair yamldoc.Pair) {
	report := func(line int, err error) {
		if errors.Is(err, errCrowded) {
			line = pair.Line // the same for every further parameter, and so said once
		}
		if err != nil {
			doc.Errorf(line, "%s: %v", pair.Key, err)
		}
	}
	if pair.Key == runKey {
		d.mark(runKey, pair.Line)
		report(pair.Line, d.readRun(doc, pair))
		return
	}
	o, _ := lookUp(pair.Key)
	d.mark(o.Name, pair.Line)
	switch {
	case pair.Value.Kind == yamldoc.Map && slices.Contains([]string{"each", "env", "secret", "param"}, o.Name):
		for _, entry := range pair.Value.Pairs {
			report(entry.Line, d.readEntry(doc, o.Name, entry))
		}
	case strings.HasPrefix(o.Name, "conda") && pair.Value.Kind == yamldoc.List:
		if items, ok := doc.Texts(pair); ok {
			report(pair.Line, o.set(d, condaWords(items)))
		}
	case o.Repeats:
		items, _ := doc.Items(pair)
		for _, item := range items {
			report(item.Line, o.set(d, item.Text))
		}
	default:
		if value, ok := doc.Text(pair); ok {
			report(pair.Line, o.set(d, value))
		}
	}
}

// readEntry reads one entry of an option that is given as a map.
func (d *Draft) readEntry(doc *yamldoc.Doc, option string, entry yamldoc.Pair) error {
	switch bare := entry.Value.Kind == yamldoc.Null; {
	case option == "each":
		return d.readAxis(doc, entry)
	case option == "env" && bare:
		return d.addVariable(job.Variable{Name: entry.Key, Masked: true})
	case option == "secret" && bare:
		return d.addSecret(entry.Key)
	}
	switch value, ok := doc.Text(entry); {
	case !ok:
		return nil // the document has the error
	case option == "env":
		return d.addVariable(job.Variable{Name: entry.Key, Value: job.Text(value)})
	case option == "secret":
		return d.addSecret(entry.Key + "=" + value)
	default:
		return d.addParam(entry.Key + "=" + value)
	}
}

// condaWords writes a list as the flag takes it, with an item such as "python >=3.10" kept whole.
func condaWords(items []string) string {
	for i, item := range items {
		if strings.Contains(item, " ") {
			items[i] = `"` + item + `"`
		}
	}
	return strings.Join(items, " ")
}

func (d *Draft) readRun(doc *yamldoc.Doc, pair yamldoc.Pair) error {
	words, ok := doc.Texts(pair)
	switch {
	case !ok:
		return nil
	case pair.Value.Kind == yamldoc.List && len(words) > 0:
		d.command = words
		return nil
	}
	d.script = strings.Join(words, "")
	return job.CheckScript(job.Text(d.script))
}

func (d *Draft) readAxis(doc *yamldoc.Doc, entry yamldoc.Pair) error {
	if entry.Value.Kind == yamldoc.Scalar {
		return d.addAxisText(entry.Key, entry.Value.Text)
	}
	items, ok := doc.Texts(entry)
	if !ok {
		return nil
	}
	return d.addAxisList(entry.Key, items)
}
