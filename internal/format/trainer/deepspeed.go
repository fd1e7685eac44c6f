package trainer

import (
	"path/filepath"
	"strings"

	"github.com/croft/croft/internal/core/estimate"
	"github.com/croft/croft/internal/format/yamldoc"
)

// open reads a file that the config names, with a reader of its own so that errors carry its name.
func (r *reader) open(path string) (section, error) {
	path = r.Locate(path)
	data, err := yamldoc.ReadFile(path)
	if err != nil {
		return section{}, err
	}
	doc, err := yamldoc.Parse(path, data)
	if err != nil {
		return section{}, err
	}
	return section{&reader{doc: doc, path: path}, doc.Root, ""}, nil
}

// deepSpeed reads the settings, in place or in their file. Without the file, its name is the best evidence.
func (r *reader) deepSpeed(root section) {
	if root.isMap("deepspeed") {
		r.zero(root.in("deepspeed"))
		return
	}
	path := root.text("deepspeed")
	if path == "" {
		return
	}
	file, err := r.open(path)
	if err == nil {
		r.zero(file)
		if err = file.r.doc.Err(); err == nil {
			return
		}
	}
	name := strings.ToLower(filepath.Base(path))
	r.Plan.Sharding = estimate.Zero2
	for _, stage := range []estimate.Sharding{estimate.Zero1, estimate.Zero3} {
		if strings.Contains(name, string(stage)) || strings.Contains(name, strings.Replace(string(stage), "zero", "z", 1)) {
			r.Plan.Sharding = stage
		}
	}
	assumed := string(r.Plan.Sharding)
	if strings.Contains(name, "offload") {
		r.Plan.Offload.Optimizer, r.Plan.Offload.Weights, assumed = true, r.Plan.Sharding == estimate.Zero3, assumed+" with offloading"
	}
	cause, _, _ := strings.Cut(err.Error(), ";")
	r.warnf(root.line("deepspeed"), "cannot read DeepSpeed's settings (%s), so this assumes %s; --sharding and --offload correct that", cause, assumed)
}

func (r *reader) zero(settings section) {
	zero := settings.in("zero_optimization")
	r.Plan.Sharding = [...]estimate.Sharding{estimate.DDP, estimate.Zero1, estimate.Zero2, estimate.Zero3}[zero.count("stage", 0, 0, 3)]
	offloaded := func(key string) bool {
		device := zero.in(key).word("device")
		return device == "cpu" || device == "nvme"
	}
	r.Plan.Offload.Optimizer, r.Plan.Offload.Weights = offloaded("offload_optimizer"), offloaded("offload_param") && r.Plan.Sharding == estimate.Zero3
}

// dataFile joins `datasets`' two arguments, of which the first may only name a file type.
func (r *reader) dataFile(source, file string) string {
	switch source {
	case "", "json", "csv", "parquet", "text":
		return file
	}
	if joined := filepath.Join(source, file); !filepath.IsAbs(file) && !exists(r.Locate(file)) {
		return joined
	}
	return file
}

func exists(pattern string) bool {
	matches, _ := filepath.Glob(pattern) // a bad pattern matches nothing
	return len(matches) > 0
}
