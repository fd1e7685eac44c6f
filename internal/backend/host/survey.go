package host

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/croft/croft/internal/backend"
	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/device"
	"github.com/croft/croft/internal/runner/proctree"
)

// WorkerName is what this machine is called in placements. Unlike a laptop's host name, it never changes.
const WorkerName = "localhost"

func (l *Local) readings() string { return filepath.Join(l.Dir, "gpus.json") }

// Survey implements backend.Backend.
func (l *Local) Survey(ctx context.Context, fleet farm.Fleet, cardsSince time.Time) (backend.Survey, error) {
	worker := backend.Worker{
		Name:      WorkerName,
		CPUs:      cmp.Or(fleet.CPUs, unit.CPUs(proctree.CPUs())*unit.CPU),
		Memory:    cmp.Or(fleet.Memory, unit.Bytes(proctree.TotalMemory())),
		Isolation: l.Site.String(),
		OS:        runtime.GOOS,
		Arch:      runtime.GOARCH,
	}
	if fs := (unix.Statfs_t{}); unix.Statfs(l.Dir, &fs) == nil {
		worker.Scratch = unit.Bytes(fs.Blocks) * unit.Bytes(fs.Bsize)
	}
	survey := backend.Survey{Fixed: fleet.Declared}
	for _, card := range fleet.Cards {
		worker.Cards = append(worker.Cards, backend.Card{Card: card})
	}
	if !fleet.Declared && !cardsSince.IsZero() {
		reading := l.read(ctx, cardsSince)
		cards, missing := choose(assigned(reading.Cards, os.LookupEnv), fleet.Devices)
		for _, card := range cards {
			worker.Cards = append(worker.Cards, withUsers(card))
		}
		worker.Links = linksOf(reading, cards)
		survey.CardsRead, survey.Blind, survey.Warnings = reading.At, len(reading.Failed) > 0, slices.Concat(reading.Warnings, missing)
		if refusal := l.reshapeRefusal.Load(); refusal != nil && fleet.Reshape {
			worker.CannotReshape = true
			survey.Warnings = append(survey.Warnings, *refusal+"; only existing slices are used until the server restarts")
		}
	}
	survey.Workers = []backend.Worker{worker}
	return survey, ctx.Err()
}

func isCalled(card gpu.Status, name string) bool {
	return strings.EqualFold(card.UUID, name) || strconv.Itoa(card.Index) == name
}

// assigned keeps a server that runs inside a Slurm job to the cards that Slurm gave it.
func assigned(cards []gpu.Status, lookupEnv func(string) (string, bool)) []gpu.Status {
	if _, underSlurm := lookupEnv("SLURM_JOB_ID"); !underSlurm {
		return cards
	}
	return slices.DeleteFunc(slices.Clone(cards), func(card gpu.Status) bool {
		variable := "CUDA_VISIBLE_DEVICES"
		if card.Vendor == gpu.AMD {
			variable = "ROCR_VISIBLE_DEVICES"
		}
		given, set := lookupEnv(variable)
		return set && !slices.ContainsFunc(strings.Split(given, ","), func(name string) bool { return isCalled(card, name) })
	})
}

// choose keeps the cards that a fleet lists, in its order, and warns of those that are not there.
func choose(cards []gpu.Status, devices []string) (chosen []gpu.Status, warnings []string) {
	if len(devices) == 0 {
		return cards, nil
	}
	for _, name := range devices {
		at := slices.IndexFunc(cards, func(c gpu.Status) bool { return isCalled(c, name) })
		if at < 0 {
			warnings = append(warnings, fmt.Sprintf("the fleet lists device %s, which this machine does not have", name))
		} else if !slices.ContainsFunc(chosen, func(c gpu.Status) bool { return c.UUID == cards[at].UUID }) {
			chosen = append(chosen, cards[at])
		}
	}
	return chosen, warnings
}

// linksOf returns the links between some of a reading's cards.
func linksOf(reading device.Reading, cards []gpu.Status) gpu.Links {
	at := make([]int, len(cards))
	for i, card := range cards {
		at[i] = slices.IndexFunc(reading.Cards, func(c gpu.Status) bool { return c.UUID == card.UUID })
	}
	return reading.Links.Among(at)
}

func withUsers(status gpu.Status) backend.Card {
	card := backend.Card{Card: status.Card, Fault: status.Fault, Used: status.Used, Utilization: status.Utilization}
	for _, process := range status.Processes {
		user := backend.User{Process: process}
		var command string
		user.Account, command = proctree.Describe(process.PID)
		if user.Name = cmp.Or(command, user.Name); user.Name != "" {
			user.Name = filepath.Base(user.Name)
		}
		if mark, uid, ok := proctree.Claim(process.PID); ok {
			if user.Key = mark.String(); uid != os.Getuid() {
				user.Claimant = new(ledger.Owner(uid))
			}
		}
		card.Users = append(card.Users, user)
	}
	return card
}
