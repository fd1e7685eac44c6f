// Package host is the backend for machines that croft packs itself. It starts
// one runner for each allocation, and talks to it through a spool.
package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/lease"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device"
	"github.com/croft/croft/internal/runner/proctree"
	"github.com/croft/croft/internal/runner/spool"
)

// Config sets up the backend for this machine.
type Config struct {
	// Dir holds the spools, checkpoints and the runner's binary, in a folder for each.
	Dir string
	// Site is where runners may make cgroups.
	Site   proctree.Site
	Prober device.Prober
	// Deputy is the runner's binary, and is set where this backend runs one account's
	// allocations for root's, which names them and prepares their cards.
	Deputy string
}

// Local runs allocations on this machine, as the user that the server runs as.
type Local struct {
	Config
	binary  func() string
	standby atomic.Pointer[child]
	// reshapeRefusal is why slices cannot be changed, once that has been found.
	reshapeRefusal atomic.Pointer[string]

	mu    sync.Mutex
	links map[string]*link
	// cards is the latest reading, with the cards of a failed tool as they were before.
	cards device.Reading
}

var _ backend.Backend = (*Local)(nil)

// NewLocal returns the backend. Its runners are copies of the running program.
func NewLocal(cfg Config) *Local {
	return &Local{Config: cfg, links: map[string]*link{}, binary: sync.OnceValue(func() string {
		if cfg.Deputy != "" {
			return cfg.Deputy
		}
		return runnerBinary(filepath.Join(cfg.Dir, "bin"))
	})}
}

const handleVersion = 1

// Folders in Config.Dir.
const (
	spoolFolder       = "spool"
	scratchFolder     = "scratch"
	checkpointsFolder = "checkpoints"
)

// handle is what outlives the server of an allocation, besides its spool.
type handle struct {
	Version int           `json:"version"`
	Mark    proctree.Mark `json:"mark"`
	// Boot tells a reboot, after which a spool may have lost what was not synced.
	Boot string        `json:"boot"`
	Site proctree.Site `json:"site"`
}

func (l *Local) handleOf(ref backend.Ref) (handle, error) {
	var h handle
	if err := json.Unmarshal(ref.Handle, &h); err != nil {
		return h, fmt.Errorf("reading the handle of allocation %d: %w", ref.ID, err)
	}
	if h.Version > handleVersion {
		return h, fmt.Errorf("allocation %d was started by a newer croft; upgrade this one", ref.ID)
	}
	if l.Deputy != "" {
		h.Site = h.Site.Of(int(ref.Owner))
	}
	return h, nil
}

// Traits implements backend.Backend.
func (l *Local) Traits() backend.Traits { return backend.Traits{} }

// Name implements backend.Backend.
func (l *Local) Name(fleet farm.Fleet, _ string) (string, json.RawMessage) {
	key := backend.NewKey()
	return key, l.Handle(fleet, key)
}

// Handle makes the handle for a key that backend.NewKey gave.
func (l *Local) Handle(_ farm.Fleet, key string) json.RawMessage {
	mark, _ := strconv.ParseUint(key, 16, 64) // a runner refuses the zero mark
	h := handle{Version: handleVersion, Mark: proctree.Mark(mark), Boot: proctree.BootID(), Site: l.Site}
	data, _ := json.Marshal(h) // plain strings and numbers cannot fail
	return data
}

// Spool is an allocation's spool.
func (l *Local) Spool(ref backend.Ref) spool.Dir { return l.spool(ref) }

func (l *Local) spool(ref backend.Ref) spool.Dir {
	return spool.Dir(filepath.Join(l.Dir, spoolFolder, fmt.Sprintf("%s-%s", ref.Job, ref.Key)))
}

func (l *Local) scratch(ref backend.Ref) string {
	return filepath.Join(l.Dir, scratchFolder, filepath.Base(string(l.spool(ref))))
}

func (l *Local) cache() string { return filepath.Join(l.Dir, "cache", strconv.Itoa(os.Geteuid())) }

// InTask reports whether this process belongs to a task of the backend whose Config.Dir is dir.
func InTask(dir string) bool {
	mark, ok := proctree.MarkOf(os.Getpid())
	if !ok {
		return false
	}
	spools, _ := os.ReadDir(filepath.Join(dir, spoolFolder))
	return slices.ContainsFunc(spools, func(e os.DirEntry) bool { return strings.HasSuffix(e.Name(), "-"+mark.String()) })
}

func (l *Local) checkpoints(id job.ID) string {
	return filepath.Join(l.Dir, checkpointsFolder, id.String())
}

// Admit implements backend.Backend. Disk is not reserved: the job's folder must have the room now.
func (l *Local) Admit(_ context.Context, _ farm.Fleet, spec *job.Spec) error {
	dir := string(spec.Context.Dir)
	if spec.Remote { // it runs in a scratch folder
		dir = l.Dir
	}
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return refuse.Errorf("the job's folder %s cannot be used: %w", dir, err)
	}
	free := unit.Bytes(fs.Bavail) * unit.Bytes(fs.Bsize)
	for _, step := range spec.Steps {
		if step.Request.Disk > free {
			return refuse.Errorf("it needs %s of disk and %s has %s free; the nearest that fits is --disk %dGB", step.Request.Disk, dir, free, free/unit.GiB)
		}
	}
	return nil
}

// Logs implements backend.Backend.
func (l *Local) Logs(ctx context.Context, ref backend.Ref, r backend.LogRange, each func(lease.Output) error) error {
	return l.spool(ref).ReadLog(r.From, r.To, r.Last, func(out lease.Output) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return each(out)
	})
}

// Release implements backend.Backend.
func (l *Local) Release(_ context.Context, ref backend.Ref) error {
	l.mu.Lock()
	delete(l.links, ref.Key)
	l.mu.Unlock()
	defer l.keepStandby()
	// A runner that was killed has left its scratch folder.
	return errors.Join(spool.RemoveTree(l.scratch(ref)), l.spool(ref).Prune())
}

// Remove implements backend.Backend.
func (l *Local) Remove(_ context.Context, id job.ID, refs []backend.Ref) error {
	errs := []error{os.RemoveAll(l.checkpoints(id))}
	for _, ref := range refs {
		errs = append(errs, os.RemoveAll(string(l.spool(ref))))
	}
	return errors.Join(errs...)
}
