package job

import (
	"cmp"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// Rent is what a job says about machines that are paid for.
type Rent struct {
	// Spot allows machines that may be interrupted.
	Spot    bool     `json:"spot,omitempty"`
	Regions []string `json:"regions,omitempty"`
	// CUDA is the least version that the machine's driver must run.
	CUDA gpu.CUDA `json:"cuda,omitempty"`
	// MaxPrice bounds the hourly price of the whole machine. Nil is no bound.
	MaxPrice *unit.USD `json:"max_price_usd,omitempty"`
	// Budget bounds all that is spent on the job. Nil leaves that to its queue.
	Budget *unit.USD `json:"budget_usd,omitempty"`
	// By is when the job should have ended.
	By time.Time `json:"by,omitzero"`
	// Upload is how much must be sent to a machine that has nothing, and Fetch how much
	// it gets itself: a model, remote inputs. Both take time that is paid for, and disk.
	Upload unit.Bytes `json:"upload_bytes,omitempty"`
	Fetch  unit.Bytes `json:"fetch_bytes,omitempty"`
	// Checkpoint is the expected size of one checkpoint.
	Checkpoint unit.Bytes `json:"checkpoint_bytes,omitempty"`
}

// Room on a rented machine for what is not measured. An image with CUDA and PyTorch
// unpacks to about 20 GiB, and packages are held twice, cached and installed.
const (
	systemDisk   = 10 * unit.GiB
	softwareDisk = 30 * unit.GiB
	// keptCheckpoints are the last, the one being written and the copy that is leaving.
	keptCheckpoints = 3
)

// RentedDisk is the disk, in whole GiB, that a machine with nothing on it needs for one of a step's tasks.
func (s *Spec) RentedDisk(step int) unit.Bytes {
	r := s.Rent
	// What is uploaded is both stored and laid out.
	need := systemDisk + softwareDisk + 2*r.Upload + r.Fetch + max(s.Steps[step].Request.Disk, keptCheckpoints*r.Checkpoint)
	return (need + unit.GiB - 1) / unit.GiB * unit.GiB
}

func (s *Spec) validateRent() error {
	r := s.Rent
	if len(r.Regions) > maxList || len(s.Forecasts) > maxList {
		return refuse.Errorf("the job has too many regions or forecasts; the most is %s", unit.Thousands(maxList))
	}
	if _, err := r.By.MarshalJSON(); err != nil { // JSON reads some zones that it cannot write
		return refuse.Errorf("the deadline cannot be stored; give a year up to 9999, and a zone within 24 hours of UTC")
	}
	const most = 1_000_000_000 * unit.Dollar
	err := cmp.Or(
		within("the budget", *cmp.Or(r.Budget, new(unit.USD)), most, unit.USD.String),
		within("the highest price", *cmp.Or(r.MaxPrice, new(unit.USD)), most, unit.USD.String),
		within("the version of CUDA", r.CUDA, 99_990, gpu.CUDA.String),
		within("the size of the upload", r.Upload, MaxBytes, unit.Bytes.String),
		within("the size of what is fetched", r.Fetch, MaxBytes, unit.Bytes.String),
		within("the size of a checkpoint", r.Checkpoint, MaxBytes, unit.Bytes.String))
	for _, region := range r.Regions {
		err = cmp.Or(err, checkLabel("a region's name", region))
	}
	for _, f := range s.Forecasts {
		err = cmp.Or(err, checkDuration("a forecast", f.Time), checkDuration("a forecast", f.Most), checkDuration("a forecast", f.Modelled))
	}
	return err
}
