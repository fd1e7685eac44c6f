package farm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/unit"
)

// The backends whose machines croft rents. They are named as the providers of offers are.
const (
	RunPod    = "runpod"
	Lambda    = "lambda"
	Vast      = "vast"
	CoreWeave = "coreweave"
)

// RentalSettings narrow what a fleet may rent. Its MaxWorkers is 1 unless it is set.
type RentalSettings struct {
	// Endpoint replaces the provider's address.
	Endpoint string   `json:"endpoint,omitempty"`
	GPU      gpu.Spec `json:"gpu,omitzero"`
	Regions  []string `json:"regions,omitempty"`
	// InstanceType fixes the kind of machine, as a CoreWeave pool needs.
	InstanceType string    `json:"instance_type,omitempty"`
	Spot         bool      `json:"spot,omitempty"`
	MaxPrice     *unit.USD `json:"max_price_usd,omitempty"`
	MinWorkers   int       `json:"min_workers,omitempty"`
	// Idle is how long a machine is kept with nothing to do. Nil is five minutes.
	Idle *unit.Duration `json:"idle_seconds,omitempty"`
	// Image is that of a machine which is a container, for jobs that name none.
	Image string `json:"image,omitempty"`
	// KeyOnMachine lets the account's key go onto a machine, so that it can end itself.
	KeyOnMachine bool `json:"key_on_machine,omitempty"`
	// AllowUnattended accepts a machine that may go on billing if croft never returns.
	AllowUnattended bool `json:"allow_unattended,omitempty"`
}

// Providers are the backends whose machines are rented.
var Providers = []string{RunPod, Lambda, Vast, CoreWeave}

// Rents reports whether a backend's machines are rented from a provider.
func Rents(backend string) bool {
	return slices.Contains(Providers, backend)
}

// IdleTime is the Idle in force.
func (s *RentalSettings) IdleTime() time.Duration {
	if s == nil || s.Idle == nil {
		return 5 * time.Minute
	}
	return s.Idle.Std()
}

// CheckEndpoint refuses what cannot replace a provider's address.
func CheckEndpoint(endpoint string) error {
	scheme, rest, _ := strings.Cut(endpoint, "://")
	host, _, _ := strings.Cut(rest, "/")
	switch {
	case endpoint == "":
		return nil
	case strings.ContainsAny(endpoint, "@?#"):
		return errors.New("endpoint has a user, a query or a fragment; give only the address, since keys come from the environment")
	case scheme != "http" && scheme != "https" || host == "" || host[0] == ':' || len(endpoint) > job.MaxName*8 ||
		strings.ContainsFunc(endpoint, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("endpoint %.200q is not an address; write one such as https://api.example.com", endpoint)
	}
	return nil
}

// checkWholeCards refuses a fleet's gpu that describes no machine.
func checkWholeCards(spec gpu.Spec) error {
	if spec.Share != 0 {
		return fmt.Errorf("gpu is %s, and machines come with whole cards; ask for the share in the job", spec)
	}
	_, err := gpu.ParseSpec(spec.String())
	return err
}

func checkMinWorkers(least, most int) error {
	if most = max(most, 1); least < 0 || least > most {
		return fmt.Errorf("min_workers is %d and max_workers is %d; keep the first from 0 to the second", least, most)
	}
	return nil
}

func (f Fleet) validateRental() error {
	s := f.Rental
	switch {
	case Rents(f.Backend) != (s != nil):
		return errors.New("rental settings go with the backends runpod, lambda, vast and coreweave, and only those; apply a farm file")
	case s == nil:
		return nil
	case s.MaxPrice != nil && *s.MaxPrice <= 0:
		return errors.New("max_price is 0 or less, so nothing could be rented; give the most dollars an hour for a machine, or leave it out")
	case s.IdleTime() < 0 || s.IdleTime() >= job.MaxDuration.Std():
		return fmt.Errorf("idle is %s; keep it under 10 years", s.Idle)
	case len(s.Regions) > MaxParts || slices.Contains(s.Regions, "") || strings.ContainsFunc(strings.Join(s.Regions, "")+s.InstanceType, job.Control):
		return errors.New("region or instance_type has an empty name, too many or a control character; give names as `croft offers` lists them")
	case strings.ContainsFunc(s.Image, func(r rune) bool { return r <= ' ' || r > '~' }):
		return fmt.Errorf("image %.200q is not a name in a registry; write one such as ghcr.io/team/train:1", s.Image)
	}
	return cmp.Or(CheckEndpoint(s.Endpoint), checkWholeCards(s.GPU), checkMinWorkers(s.MinWorkers, f.MaxWorkers))
}

func (s *RentalSettings) settings() []setting {
	if s == nil {
		return nil
	}
	price := ""
	if s.MaxPrice != nil {
		price = "$" + string(s.MaxPrice.Append(nil)) + "/h"
	}
	return given(
		setting{"endpoint", s.Endpoint}, setting{"gpu", specText(s.GPU)}, setting{"region", strings.Join(s.Regions, " + ")},
		setting{"instance_type", s.InstanceType}, setting{"spot", unlessZero(s.Spot)}, setting{"max_price", price},
		setting{"min_workers", unlessZero(s.MinWorkers)}, setting{"idle", unit.Duration(s.IdleTime()).String()}, setting{"image", s.Image},
		setting{"key_on_machine", unlessZero(s.KeyOnMachine)}, setting{"allow_unattended", unlessZero(s.AllowUnattended)},
	)
}

func specText(spec gpu.Spec) string {
	if spec.IsZero() {
		return ""
	}
	return spec.String()
}
