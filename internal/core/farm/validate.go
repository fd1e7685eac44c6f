package farm

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// MaxParts is the most fleets, and the most queues, that a farm may have.
const MaxParts = 1000

// MaxEnvironments is the most that a queue may have.
const MaxEnvironments = 100

const maxName = 63 // characters

// Problem is one reason that a farm is invalid. Fleet or Queue names the part
// at fault, if there is one, so that a reader of files can give its line.
type Problem struct {
	Fleet, Queue string
	Err          error
}

// Validate refuses an invalid farm, with a line for each of its Problems.
func (f Farm) Validate() error {
	var errs []error
	for _, problem := range f.Problems() {
		errs = append(errs, problem.Err)
	}
	return refuse.Wrap(errors.Join(errs...))
}

// Problems lists the first fault of each fleet and queue. It does not judge
// the names of backends, which only the server knows.
func (f Farm) Problems() []Problem {
	switch {
	case len(f.Fleets) == 0:
		return []Problem{{Err: refuse.Errorf("the farm has no fleets; add one, as in fleets: {here: {backend: local}}")}}
	case len(f.Queues) == 0:
		return []Problem{{Err: refuse.Errorf("the farm has no queues; add one, as in queues: {default: {}}")}}
	case len(f.Fleets) > MaxParts || len(f.Queues) > MaxParts:
		return []Problem{{Err: refuse.Errorf("the farm has more than %d fleets or queues; use fewer", MaxParts)}}
	}
	var problems []Problem
	if err := cmp.Or(CheckStore(f.Attachments), CheckRetention(f.Retention)); err != nil {
		problems = append(problems, Problem{Err: refuse.Wrap(err)})
	}
	var names []string
	fleets, queues, uuids := map[string]bool{}, map[string]bool{}, map[string]bool{}
	machines := claimsByHost{}
	for _, fleet := range f.Fleets {
		names = append(names, fleet.Name)
		if err := cmp.Or(checkName(fleet.Name, fleets), fleet.validate(), fleet.validateReach(), fleet.validatePlacement(), fleet.validateCapabilities(), checkCards(fleet.Cards, uuids), machines.add(fleet), f.checkOneStack(fleet)); err != nil {
			problems = append(problems, Problem{Fleet: fleet.Name, Err: refuse.Errorf("fleet %.64q: %w", fleet.Name, err)})
		}
	}
	for _, queue := range f.Queues {
		if err := cmp.Or(checkName(queue.Name, queues), queue.validate(fleets, names)); err != nil {
			problems = append(problems, Problem{Queue: queue.Name, Err: refuse.Errorf("queue %.64q: %w", queue.Name, err)})
		}
	}
	return problems
}

// checkName adds name to taken. A name that passes is safe in a path, a URL and a command line.
func checkName(name string, taken map[string]bool) error {
	if taken[name] {
		return errors.New("the name is used twice; rename one")
	}
	taken[name] = true
	alphanumeric := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	other := func(r rune) bool { return !alphanumeric(r) && !strings.ContainsRune("-_.", r) }
	if first, _ := utf8.DecodeRuneInString(name); !alphanumeric(first) || strings.ContainsFunc(name, other) {
		return errors.New("the name is not allowed; start with a letter or digit, and go on with those, -, _ or a dot")
	}
	if utf8.RuneCountInString(name) > maxName {
		return fmt.Errorf("the name is too long; shorten it to %d characters", maxName)
	}
	return nil
}

func (f Fleet) validate() error {
	switch {
	case f.CPUs < 0 || f.CPUs > job.MaxCPUs:
		return fmt.Errorf("cpus is %s; give at most %s, or leave it out to discover it", f.CPUs, job.MaxCPUs)
	case f.Memory < 0 || f.Memory > job.MaxBytes:
		return fmt.Errorf("memory is %s; give at most %s, or leave it out to discover it", f.Memory, job.MaxBytes)
	case len(f.Cards) > 0 && !f.Declared:
		return errors.New("it lists cards but is not marked as declaring them; set declared")
	case f.Declared && len(f.Devices) > 0:
		return errors.New("devices chooses among real cards, and cards declares pretend ones; keep one of the two")
	}
	seen := map[string]bool{}
	for _, device := range f.Devices {
		key := deviceKey(device)
		switch {
		case key == "" || key[0] == '-' || len(key) > job.MaxName || strings.Trim(key, "0123456789abcdefghijklmnopqrstuvwxyz-_:./") != "":
			return fmt.Errorf("device %.64q is not a card's index or UUID; write one such as 0", device)
		case seen[key]:
			return fmt.Errorf("device %q is listed twice; keep one", device)
		}
		seen[key] = true
	}
	return nil
}

// checkCards adds the cards' UUIDs to taken.
func checkCards(cards []gpu.Card, taken map[string]bool) error {
	for _, card := range cards {
		switch {
		case !card.Pretend:
			return fmt.Errorf("declared card %.64q is not marked pretend; real cards are discovered, so leave it out", card.UUID)
		case card.UUID == "" || taken[card.UUID]:
			return fmt.Errorf("declared card %.64q has no UUID of its own; give each card another", card.UUID)
		case card.Usable <= 0 || card.Usable > card.Memory || card.Memory > job.MaxBytes || card.Units < 0:
			return fmt.Errorf("declared card %.64q has impossible amounts, %s usable of %s and %d units; correct them",
				card.UUID, card.Usable, card.Memory, card.Units)
		case strings.ContainsFunc(card.UUID+card.Model+card.Selector, job.Control):
			return fmt.Errorf("declared card %.64q has a control character in a name; use plain text", card.UUID)
		}
		taken[card.UUID] = true
	}
	return nil
}

// deviceKey gives one spelling to all ways of writing an index or a UUID.
func deviceKey(device string) string {
	if index, err := strconv.Atoi(device); err == nil {
		return strconv.Itoa(index)
	}
	return strings.ToLower(device)
}

// claimsByHost has the claims on each SSH host, and under "" those on this machine.
type claimsByHost map[string]*claims

func (all claimsByHost) add(fleet Fleet) error {
	hosts := fleet.Hosts
	if fleet.Backend == Local {
		hosts = []string{""}
	}
	for _, host := range hosts {
		if all[host] == nil {
			all[host] = &claims{devices: map[string]string{}}
		}
		if err := all[host].add(fleet); err != nil {
			return err
		}
	}
	return nil
}

// claims records which fleets use a machine's real cards, so that no card is given out twice.
type claims struct {
	first   *Fleet
	devices map[string]string
	indexes int
}

func (c *claims) add(fleet Fleet) error {
	if fleet.Declared {
		return nil
	}
	if c.first != nil && (len(c.first.Devices) == 0 || len(fleet.Devices) == 0) {
		return fmt.Errorf("it would use the same real cards as fleet %.64q; give each its own devices, or give one cards: []", c.first.Name)
	}
	for _, device := range fleet.Devices {
		key := deviceKey(device)
		if owner, taken := c.devices[key]; taken {
			return fmt.Errorf("device %.64q is also in fleet %.64q; keep it in one", device, owner)
		}
		c.devices[key] = fleet.Name
		if _, err := strconv.Atoi(key); err == nil {
			c.indexes++
		}
	}
	if c.first == nil {
		c.first = &fleet
	} else if c.indexes > 0 && c.indexes < len(c.devices) {
		return fmt.Errorf("it may share a card with fleet %.64q; name the devices of both by index, or both by UUID", c.first.Name)
	}
	return nil
}

func (q Queue) validate(fleets map[string]bool, names []string) error {
	if len(q.Fleets) == 0 {
		return errors.New("it has no fleets; list at least one")
	}
	seen := map[string]bool{}
	for _, name := range q.Fleets {
		switch {
		case !fleets[name]:
			return fmt.Errorf("the farm has no fleet %.64q%s", name, refuse.Hint(name, names))
		case seen[name]:
			return fmt.Errorf("fleet %.64q is listed twice; keep one", name)
		}
		seen[name] = true
	}
	if q.Patience() < 0 || q.Patience() >= job.MaxDuration {
		return fmt.Errorf("spill_after is %s; keep it under 10 years", q.Patience())
	}
	if len(q.Environments) > MaxEnvironments {
		return fmt.Errorf("it has more than %d environments; use fewer", MaxEnvironments)
	}
	return cmp.Or(q.Budget.validate(), q.FairShare.validate(), q.PerPerson.validate(), job.CheckCondaChannels(q.CondaChannels))
}

// CheckStore refuses what is neither empty, an absolute folder nor an address on S3.
func CheckStore(store string) error {
	rest, onS3 := strings.CutPrefix(store, "s3://")
	bucket, _, _ := strings.Cut(rest, "/")
	switch {
	case strings.ContainsFunc(store, job.Control) || !utf8.ValidString(store):
		return fmt.Errorf("attachments %.200q has a control character; use plain text", store)
	case onS3 && (len(bucket) < 3 || len(bucket) > maxName || strings.Trim(bucket, "abcdefghijklmnopqrstuvwxyz0123456789-.") != ""):
		return fmt.Errorf("attachments %.200q has no valid bucket; write s3://bucket/prefix, with 3 to 63 lower-case letters, digits, dots and - in the bucket", store)
	case !onS3 && store != "" && store[0] != '/':
		return fmt.Errorf("attachments %.200q is neither a folder nor on S3; give a folder's path, or s3://bucket/prefix", store)
	}
	return nil
}

// CheckRetention refuses a time to keep files that is out of bounds.
func CheckRetention(d unit.Duration) error {
	if d < 0 || d >= job.MaxDuration {
		return fmt.Errorf("retention is %s; keep it under 10 years, or leave it out to keep files until `croft rm`", d)
	}
	return nil
}
