package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/format/jobfile"
	"github.com/croft/croft/internal/format/yamldoc"
)

// sections are the keys of a croft.yaml, which a profile may have too.
var sections = []string{"defaults", "labels", "limits", "params", "pool"}

// layer is the top of a croft.yaml, or one of its profiles.
type layer struct {
	name                           string
	line                           int
	defaults, limits, params, pool []Option
	labels                         []label
}

type label struct {
	name    string
	line    int
	options []Option
}

// yamlFile is a croft.yaml that has been read and checked.
type yamlFile struct {
	name     string
	doc      *yamldoc.Doc
	top      layer
	profiles []layer
}

func hasProjectKeys(name string, data []byte) bool {
	doc, err := yamldoc.Parse(name, data)
	if err != nil {
		return false
	}
	has := func(key string) bool {
		_, ok := doc.Root.Find(key)
		return ok
	}
	return slices.ContainsFunc([]string{"defaults", "labels", "profiles", "limits"}, has) &&
		!slices.ContainsFunc([]string{"run", "fleets", "specificationVersion"}, has)
}

func parseYAML(name string, data []byte) (*yamlFile, error) {
	doc, err := yamldoc.Parse(name, data)
	if err != nil {
		return nil, err
	}
	f := &yamlFile{name: name, doc: doc}
	keys := yamldoc.Keys{Known: slices.Concat(sections, []string{"profiles"}), Instead: map[string]string{"process": "defaults", "resourcelimits": "limits"}}
	for _, o := range jobfile.Options() {
		keys.Instead[yamldoc.Fold(o.Name)] = "defaults"
	}
	keys.Instead["label"], keys.Instead["profile"], keys.Instead["param"] = "labels", "profiles", "params"
	for _, pair := range doc.Fields(doc.Root, "a project file", keys) {
		if pair.Key != "profiles" {
			f.readSection(&f.top, pair, "")
			continue
		}
		for _, entry := range doc.Entries(pair.Value, "profiles") {
			f.profiles = append(f.profiles, f.readProfile(entry))
		}
	}
	return f, doc.Err()
}

// readProfile takes a job's keys directly in the profile as its defaults.
func (f *yamlFile) readProfile(entry yamldoc.Pair) layer {
	l := layer{name: entry.Key, line: entry.Line}
	keys := jobKeys()
	keys.Known = append(keys.Known, sections...)
	for _, pair := range f.doc.Fields(entry.Value, fmt.Sprintf("profile %.64q", entry.Key), keys) {
		if within := "profile " + entry.Key; slices.Contains(sections, pair.Key) {
			f.readSection(&l, pair, within)
		} else {
			l.defaults = append(l.defaults, f.readOption(pair, within)...)
		}
	}
	return l
}

func (f *yamlFile) readSection(l *layer, pair yamldoc.Pair, within string) {
	switch pair.Key {
	case "defaults":
		l.defaults = append(l.defaults, f.readOptions(pair, within)...)
	case "labels":
		for _, entry := range f.doc.Entries(pair.Value, "labels") {
			where := strings.TrimPrefix(within+", label "+entry.Key, ", ")
			l.labels = append(l.labels, label{entry.Key, entry.Line, f.readOptions(entry, where)})
		}
	case "limits":
		l.limits = f.readAmounts(pair, within, "cpus", "memory", "disk", "time")
	case "pool":
		if pair.Value.Kind == yamldoc.Scalar {
			pair.Value = &yamldoc.Node{Kind: yamldoc.Map, Pairs: []yamldoc.Pair{{Key: "cpus", Line: pair.Line, Value: pair.Value}}}
		}
		l.pool = f.readAmounts(pair, within, "cpus", "memory")
	case "params":
		l.params = f.readParams(pair, "", within)
	}
}

// readParams names a nested param with dots and joins a list with commas, as for a Nextflow config.
func (f *yamlFile) readParams(section yamldoc.Pair, prefix, within string) (params []Option) {
	for _, entry := range f.doc.Entries(section.Value, "params") {
		o := Option{Name: prefix + entry.Key, Origin: Origin{f.name, entry.Line, within}}
		switch entry.Value.Kind {
		case yamldoc.Null:
			continue
		case yamldoc.Map:
			params = append(params, f.readParams(entry, o.Name+".", within)...)
			continue
		case yamldoc.List:
			items, _ := f.doc.Texts(entry)
			o.Value = strings.Join(items, ",")
		default:
			o.Value, _ = f.doc.Text(entry)
		}
		params = append(params, o)
	}
	return params
}

func (f *yamlFile) readAmounts(section yamldoc.Pair, within string, names ...string) (options []Option) {
	keys := yamldoc.Keys{Known: names, Instead: map[string]string{"maxcpus": "cpus", "maxmemory": "memory", "mem": "memory", "maxtime": "time"}}
	for _, pair := range f.doc.Fields(section.Value, section.Key, keys) {
		value, ok := f.doc.Text(pair)
		if !ok {
			continue
		}
		a, _ := amountNamed(pair.Key)
		if _, err := a.parse(value); err != nil {
			f.doc.Errorf(pair.Line, "%s: %v", pair.Key, err)
		}
		options = append(options, Option{Name: pair.Key, Value: value, Origin: Origin{f.name, pair.Line, within}})
	}
	return options
}

// choosers are the flags that choose from a project's file, and so cannot be in it.
var choosers = []string{"config", "profile", "label", "param"}

func jobKeys() yamldoc.Keys {
	keys := yamldoc.Keys{Instead: map[string]string{
		"cpu": "cpus", "cores": "cpus", "mem": "memory", "ram": "memory", "vram": "gpu_mem", "accelerator": "gpu", "container": "image",
		"timeout": "time", "walltime": "time", "executor": "fleet", "backend": "fleet", "maxretries": "retries",
	}}
	for _, o := range jobfile.Options() {
		if !slices.Contains(choosers, o.Name) {
			keys.Known = append(keys.Known, strings.ReplaceAll(o.Name, "-", "_"))
		}
	}
	return keys
}

func (f *yamlFile) readOptions(section yamldoc.Pair, within string) (options []Option) {
	for _, pair := range f.doc.Fields(section.Value, fmt.Sprintf("%.64q", section.Key), jobKeys()) {
		options = append(options, f.readOption(pair, within)...)
	}
	return options
}

// readOption turns a key into the flags that say the same, and checks them as flags are checked.
func (f *yamlFile) readOption(pair yamldoc.Pair, within string) (options []Option) {
	name := strings.ReplaceAll(pair.Key, "_", "-")
	var draft jobfile.Draft
	add := func(line int, value string) {
		if err := draft.Set(name, value); err != nil {
			f.doc.Errorf(line, "%s%s", pair.Key, strings.TrimPrefix(err.Error(), "--"+name))
		}
		options = append(options, Option{Name: name, Value: value, Origin: Origin{f.name, line, within}})
	}
	switch {
	case mergesByName(name) && pair.Value.Kind == yamldoc.Map:
		for _, entry := range pair.Value.Pairs {
			if value, ok := f.entryText(name, entry); ok {
				add(entry.Line, value)
			}
		}
	case name == "conda" && pair.Value.Kind == yamldoc.List:
		if packages, ok := f.doc.Texts(pair); ok {
			add(pair.Line, strings.Join(packages, " "))
		}
	case repeats(name):
		items, _ := f.doc.Items(pair)
		for _, item := range items {
			add(item.Line, item.Text)
		}
	default:
		if value, ok := f.doc.Text(pair); ok {
			add(pair.Line, value)
		}
	}
	return options
}

// entryText writes an entry of env or each as its flag's value.
func (f *yamlFile) entryText(name string, entry yamldoc.Pair) (string, bool) {
	switch {
	case entry.Value.Kind == yamldoc.Null:
		return entry.Key, true
	case name == "each" && entry.Value.Kind == yamldoc.List:
		values, ok := f.doc.Texts(entry)
		if slices.ContainsFunc(values, func(v string) bool { return strings.Contains(v, ",") }) {
			f.doc.Errorf(entry.Line, "each: a value of %.64q has a comma in it; give such values in a job file", entry.Key)
		}
		return entry.Key + "=" + strings.Join(values, ","), ok
	}
	value, ok := f.doc.Text(entry)
	return entry.Key + "=" + value, ok
}

func mergesByName(option string) bool {
	return option == "env" || option == "secret" || option == "each"
}

func repeats(option string) bool {
	return slices.ContainsFunc(jobfile.Options(), func(o jobfile.Option) bool { return o.Name == option && o.Repeats })
}
