package device

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

// Failures to change slices that callers tell apart with errors.Is. Any other may pass by itself.
var (
	// ErrPermanent is a failure that only a person can mend: no permission, MIG mode off, or a slice that the card cannot have.
	ErrPermanent = errors.New("the slices cannot be changed")
	// ErrInUse means that a slice to be removed has a process, or that another slice is in the way.
	ErrInUse = errors.New("the card is in use")
)

// marked is an error that is also a sentinel, without that one's words.
type marked struct {
	text     string
	sentinel error
}

func (m marked) Error() string { return m.text }
func (m marked) Unwrap() error { return m.sentinel }

// reshaping is full while this process changes slices. Probes go on between its steps.
var reshaping = make(chan struct{}, 1)

// CreateSlice removes the idle slices in remove, makes a slice of profile at start with one
// compute instance, and returns it as a reading would. It removes nothing unless the whole
// change looks possible. It is safe to repeat after being cut off at any point: a slice
// that is gone is skipped, and a matching one is completed or returned. Calls in one process
// take turns, and each step has the prober's timeout. MIG mode is never switched.
func (p Prober) CreateSlice(ctx context.Context, card gpu.Card, profile string, start int, remove []gpu.Slice) (gpu.Slice, error) {
	var made gpu.Slice
	err := p.reshape(ctx, card, func(s *slicer) (err error) {
		made, err = s.create(ctx, profile, start, remove)
		return err
	})
	if err != nil {
		return gpu.Slice{}, fmt.Errorf("making a %s slice at slot %d of GPU %d: %w", profile, start, card.Index, err)
	}
	return made, nil
}

// RemoveSlice removes a slice that has no process. One that is already gone is not an error.
func (p Prober) RemoveSlice(ctx context.Context, card gpu.Card, slice gpu.Slice) error {
	if err := p.reshape(ctx, card, func(s *slicer) error { return s.remove(ctx, slice) }); err != nil {
		return fmt.Errorf("removing a %s slice of GPU %d: %w", slice.Profile, card.Index, err)
	}
	return nil
}

// slicer changes one card. Its status is read again after every change.
type slicer struct {
	prober Prober
	tool   tool
	status gpu.Status
}

func (p Prober) reshape(ctx context.Context, card gpu.Card, change func(*slicer) error) error {
	tools := findTools(p.path(), []string{nvidiaSMI})
	switch {
	case card.Pretend || card.Vendor != gpu.NVIDIA:
		return marked{"croft changes the slices of real NVIDIA cards only", ErrPermanent}
	case len(tools) == 0:
		return marked{"there is no nvidia-smi on PATH; install the driver's tools", ErrPermanent}
	}
	select {
	case reshaping <- struct{}{}:
		defer func() { <-reshaping }()
	case <-ctx.Done():
		return ctx.Err()
	}
	s := &slicer{p, tools[0], gpu.Status{Card: card}}
	refusedInstances.forget(s.tool.path) // permission may have been given since
	if err := s.look(ctx); err != nil {
		return err
	}
	return change(s)
}

func (s *slicer) look(ctx context.Context) error {
	ctx, cancel := s.prober.bound(ctx)
	defer cancel()
	r, answered := alone(ctx, s.tool, readNVIDIACards)
	at := slices.IndexFunc(r.cards, func(c gpu.Status) bool { return c.UUID == s.status.UUID })
	switch {
	case !answered:
		return errors.New(silence(ctx, s.tool.name))
	case r.failed:
		return errors.New(strings.Join(r.warnings, "; "))
	case at < 0:
		return errors.New("nvidia-smi no longer lists the card; run nvidia-smi -L by hand")
	case r.cards[at].Fault != "":
		return errors.New("the card is out of use: " + r.cards[at].Fault)
	case !r.cards[at].MIG:
		return marked{fmt.Sprintf("the card is not in MIG mode, which croft never switches; when it is idle, run nvidia-smi -i %d -mig 1 as root",
			r.cards[at].Index), ErrPermanent}
	case r.unsure != nil:
		return r.unsure
	case r.torn:
		return errors.New("something else is changing the machine's slices; try again")
	}
	s.status = r.cards[at]
	return nil
}

func (s *slicer) create(ctx context.Context, name string, start int, remove []gpu.Slice) (gpu.Slice, error) {
	want := gpu.Slice{Profile: name, Start: start}
	wanted := func(have gpu.Slice) bool { return have.Profile == name && have.Start == start }
	profile, known := findProfile(s.status.Card, name)
	if want.Size = profile.Size; !slices.ContainsFunc(s.status.Slices, wanted) && (!known || !slices.Contains(profile.Starts, start)) {
		return want, marked{"the card has no such profile or position; see nvidia-smi mig -lgipp", ErrPermanent}
	}
	var doomed []gpu.Slice
	for _, have := range s.status.Slices {
		switch {
		case wanted(have):
		case slices.ContainsFunc(remove, func(old gpu.Slice) bool { return same(old, have) }):
			if err := s.idle(have); err != nil {
				return want, err
			}
			doomed = append(doomed, have)
		case have.Overlaps(want):
			return want, marked{fmt.Sprintf("the %s slice at slot %d is in the way", have.Profile, have.Start), ErrInUse}
		}
	}
	for _, old := range doomed {
		if err := s.remove(ctx, old); err != nil {
			return want, err
		}
	}
	var err error
	if at := slices.IndexFunc(s.status.Slices, wanted); at < 0 {
		err = s.run(ctx, "-cgi", fmt.Sprintf("%d:%d", profile.ID, start), "-C")
	} else if have := s.status.Slices[at]; have.UUID == "" {
		err = s.run(ctx, "-cci", "-gi", strconv.Itoa(have.Instance))
	} else {
		return have, s.idle(have)
	}
	if err == nil {
		err = s.look(ctx)
	}
	if err != nil {
		return want, err
	}
	if at := slices.IndexFunc(s.status.Slices, wanted); at >= 0 && s.status.Slices[at].UUID != "" {
		return s.status.Slices[at], nil
	}
	return want, errors.New("nvidia-smi made it, but does not list it; run nvidia-smi -L by hand")
}

// same reports whether have is the slice old, or what is left of it. Instance
// numbers are used again, so they only identify a slice that has lost its UUID.
func same(old, have gpu.Slice) bool {
	switch {
	case have.UUID != "":
		return have.UUID == old.UUID
	case old.Size > 0:
		return have.Profile == old.Profile && have.Start == old.Start
	}
	return have.Profile == old.Profile && have.Instance == old.Instance
}

// idle counts a process whose slice is not known as being in every slice.
func (s *slicer) idle(slice gpu.Slice) error {
	for _, p := range s.status.Processes {
		if slice.UUID != "" && (p.Slice == slice.UUID || p.Slice == "" && !p.Display) {
			return marked{fmt.Sprintf("process %d may be using the %s slice at slot %d", p.PID, slice.Profile, slice.Start), ErrInUse}
		}
	}
	return nil
}

func (s *slicer) remove(ctx context.Context, old gpu.Slice) error {
	at := slices.IndexFunc(s.status.Slices, func(have gpu.Slice) bool { return same(old, have) })
	if at < 0 {
		return nil
	}
	have := s.status.Slices[at]
	if err := s.idle(have); err != nil {
		return err
	}
	// Without -gi, these two would destroy every instance on the card.
	instance := strconv.Itoa(have.Instance)
	if have.UUID != "" {
		if err := s.run(ctx, "-dci", "-gi", instance); err != nil {
			return err
		}
	}
	if err := s.run(ctx, "-dgi", "-gi", instance); err != nil {
		return err
	}
	return s.look(ctx)
}

// run runs one `nvidia-smi mig` command on the card.
func (s *slicer) run(ctx context.Context, args ...string) error {
	ctx, cancel := s.prober.bound(ctx)
	defer cancel()
	args = slices.Concat([]string{"mig"}, args, []string{"-i", strconv.Itoa(s.status.Index)})
	out, answered := alone(ctx, s.tool, func(ctx context.Context, t tool) output { return t.run(ctx, args...) })
	if !answered || out.err != nil {
		return s.tool.migError(ctx, out)
	}
	return nil
}

func denied(out output) bool {
	const noPermission = 4 // nvidia-smi's exit status
	exit, exited := errors.AsType[*exec.ExitError](out.err)
	return exited && exit.ExitCode() == noPermission || strings.Contains(out.stdout+out.stderr, "Insufficient Permissions")
}

// migError describes a failed `nvidia-smi mig`.
func (t tool) migError(ctx context.Context, out output) error {
	switch said := out.stdout + "\n" + out.stderr; {
	case denied(out):
		return marked{"nvidia-smi has no permission to manage MIG; give this user the driver's mig/config capability, " +
			"or create the slices as root and leave reshape off", ErrPermanent}
	case strings.Contains(said, "In use by another client"), strings.Contains(said, "Insufficient Resources"):
		return marked{fmt.Sprintf("nvidia-smi refused: %.200q", firstLine(said)), ErrInUse}
	}
	return errors.New(t.complaint(ctx, out))
}
