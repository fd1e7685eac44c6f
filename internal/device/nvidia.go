package device

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/croft/croft/internal/core/gpu"
)

const nvidiaSMI = "nvidia-smi"

const (
	faultLost       = "the driver has lost it; reboot the machine, and reseat the card if it happens again"
	faultReset      = "it needs a reset; run nvidia-smi --gpu-reset as root when it is idle, or reboot the machine"
	faultReboot     = "the driver says that it needs a reboot of the machine"
	faultErrors     = "the driver gives errors for it; look for Xid lines in dmesg, and reboot the machine"
	faultProhibited = "its compute mode is Prohibited; run nvidia-smi -c DEFAULT as root to use it"
)

// A driver refuses a whole query for one column that it does not know, so older ones are asked for less.
const (
	basicColumns   = "index,uuid,name,pci.bus_id,memory.total,memory.used,utilization.gpu"
	fullColumns    = basicColumns + ",memory.reserved,mig.mode.current,compute_mode"
	processColumns = "gpu_uuid,gpu_bus_id,pid,process_name,used_memory"
)

// nvidiaCard is one card as nvidia-smi describes it. The tags are for its XML; the CSV fills the same fields.
type nvidiaCard struct {
	Index          int             `xml:"-"`
	Address        field           `xml:"id,attr"`
	Name           field           `xml:"product_name"`
	UUID           field           `xml:"uuid"`
	Total          field           `xml:"fb_memory_usage>total"`
	Reserved       field           `xml:"fb_memory_usage>reserved"`
	Used           field           `xml:"fb_memory_usage>used"`
	Utilization    field           `xml:"utilization>gpu_util"`
	ComputeMode    field           `xml:"compute_mode"`
	ResetRequired  field           `xml:"gpu_reset_status>reset_required"`
	RecoveryAction field           `xml:"gpu_recovery_action"`
	RemapFailed    field           `xml:"remapped_rows>remapped_row_failure"`
	MIGMode        field           `xml:"mig_mode>current_mig"`
	MIGDevices     []migDevice     `xml:"mig_devices>mig_device"`
	Processes      []nvidiaProcess `xml:"processes>process_info"`
}

type nvidiaProcess struct {
	Instance field `xml:"gpu_instance_id"`
	PID      field `xml:"pid"`
	Kind     field `xml:"type"`
	Name     field `xml:"process_name"`
	Memory   field `xml:"used_memory"`
}

func readNVIDIA(ctx context.Context, t tool) report {
	r := readNVIDIACards(ctx, t)
	if r.torn {
		r = readNVIDIACards(ctx, t)
	}
	if !r.failed && len(r.cards) > 1 {
		r.links = readLinks(ctx, t, r.cards)
	}
	return r
}

func readNVIDIACards(ctx context.Context, t tool) report {
	out := t.run(ctx, "-q", "-x")
	said := out.stdout + "\n" + out.stderr
	cards, err := parseNVIDIAXML(out.stdout)
	lost := parseLostCards(said)
	var warnings []string
	switch {
	case len(cards) == 0 && len(lost) == 0 && (err == nil || strings.Contains(said, "No devices were found")):
		return report{warnings: []string{"nvidia-smi found no cards; if this machine has one, look for NVRM lines in dmesg"}}
	case err == nil:
		cards = withLost(cards, lost)
	default:
		var fromCSV []nvidiaCard
		if !errors.Is(out.err, errTooMuch) {
			fromCSV, warnings = queryNVIDIACSV(ctx, t)
		}
		switch {
		case len(fromCSV) > 0:
			cards = fromCSV
		case len(cards) > 0 && len(lost) > 0: // the tool gave up at the lost card
			cards = withLost(cards, lost)
		default:
			failed := failure(t.complaint(ctx, out))
			failed.cards = describeNVIDIA(withLost(nil, lost), migState{}).cards
			return failed
		}
	}

	mig := readMIG(ctx, t, cards)
	r := describeNVIDIA(cards, mig)
	r.warnings, r.unsure = slices.Concat(warnings, mig.warnings, r.warnings), mig.unsure
	return r
}

// queryNVIDIACSV reads the cards without XML. It misses graphics processes and the sizes of MIG slices.
func queryNVIDIACSV(ctx context.Context, t tool) (cards []nvidiaCard, warnings []string) {
	for _, columns := range []string{fullColumns, basicColumns} {
		out := t.run(ctx, "--query-gpu="+columns, "--format=csv")
		cards, err := parseNVIDIACSV(out.stdout)
		if err != nil || len(cards) == 0 || ctx.Err() != nil {
			continue
		}
		apps := t.run(ctx, "--query-compute-apps="+processColumns, "--format=csv")
		if err := addComputeApps(cards, apps.stdout); err != nil || ctx.Err() != nil {
			warnings = append(warnings, "the processes on NVIDIA cards are unknown: "+t.complaint(ctx, apps))
		}
		return withLost(cards, parseLostCards(out.stdout+"\n"+out.stderr)), warnings
	}
	return nil, nil
}

var lostLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?m)^[ \t]*Unable to \w+ the device handle for (?i:gpu) ?(?:\d+: )?([[:xdigit:]]+:[[:xdigit:]]+:[[:xdigit:]]+\.[[:xdigit:]])`)
})

// parseLostCards returns the addresses of the cards that nvidia-smi could not open at all.
func parseLostCards(text string) []string {
	if !strings.Contains(text, "the device handle for") {
		return nil
	}
	var addresses []string
	for _, match := range lostLine().FindAllStringSubmatch(text, gpu.MaxCount) {
		addresses = append(addresses, field(match[1]).busID())
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// withLost adds the cards that could not be opened. nvidia-smi numbers cards in
// the order of their addresses, and counts the lost ones.
func withLost(cards []nvidiaCard, lost []string) []nvidiaCard {
	const gone = "GPU is lost"
	before := len(cards)
	for _, address := range lost {
		at := slices.IndexFunc(cards, func(c nvidiaCard) bool { return c.Address.busID() >= address })
		if at < 0 {
			at = len(cards)
		} else if cards[at].Address.busID() == address {
			cards[at].Total = gone
			continue
		}
		cards = slices.Insert(cards, at, nvidiaCard{Address: field(address), Total: gone})
	}
	if len(cards) > before {
		for i := range cards {
			cards[i].Index = i
		}
	}
	return cards
}

func describeNVIDIA(cards []nvidiaCard, mig migState) report {
	var r report
	for _, card := range cards {
		status := card.status()
		if status.MIG {
			r.torn = !mig.describe(card, &status) || r.torn
		}
		r.cards = append(r.cards, status)
		if status.Fault == "" && card.RemapFailed.is("yes") {
			label := fmt.Sprintf("GPU %d (%s)", status.Index, cmp.Or(status.BusID, status.Model))
			r.warnings = append(r.warnings, label+" could not replace some faulty memory; it stays in use, but ask its supplier to test it")
		}
	}
	identify(r.cards, func(i int) int { return r.cards[i].Index })
	return r
}

func (c nvidiaCard) inMIGMode() bool { return c.MIGMode.is("enabled") }

func (c nvidiaCard) status() gpu.Status {
	total := orZero(c.Total.size("MiB"))
	if c.Total.notApplicable() && !c.inMIGMode() {
		total = systemMemory() // a GB10 or Jetson has no memory of its own
	}
	status := gpu.Status{
		Card: gpu.Card{
			UUID:   c.UUID.text(),
			Index:  c.Index,
			Vendor: gpu.NVIDIA,
			Model:  cmp.Or(c.Name.text(), "NVIDIA GPU"),
			BusID:  c.Address.busID(),
			Memory: total,
			Usable: max(total-orZero(c.Reserved.size("MiB")), 0),
			MIG:    c.inMIGMode(),
		},
		Fault:       c.fault(),
		Used:        c.Used.size("MiB"),
		Utilization: c.Utilization.percent(),
	}
	// CUDA understands no other form, and a comma would select a second card.
	if !strings.HasPrefix(status.UUID, "GPU-") || strings.ContainsAny(status.UUID, ", ") {
		status.UUID = ""
	}
	for _, p := range c.Processes {
		if pid, ok := p.PID.number(); ok {
			name := p.Name.text()
			status.Processes = append(status.Processes,
				gpu.Process{PID: pid, Name: name, Memory: p.Memory.size("MiB"), Display: isDisplay(name, p.Kind.text())})
		}
	}
	return status
}

// fault goes by the driver's verdict and not by counts of ECC errors, since
// recent cards contain an uncorrected error and go on working.
func (c nvidiaCard) fault() string {
	action := strings.ToLower(c.RecoveryAction.text())
	if trouble := cmp.Or(c.Total.trouble(), c.Used.trouble()); trouble != "" {
		return trouble
	}
	for _, f := range []field{c.Utilization, c.RecoveryAction} {
		// Some healthy cards give an unknown error for a figure that they lack.
		if trouble := f.trouble(); trouble != "" && trouble != faultErrors {
			return trouble
		}
	}
	switch {
	case strings.Contains(action, "reboot"):
		return faultReboot
	case strings.Contains(action, "reset"), c.ResetRequired.is("yes"):
		return faultReset
	case c.ComputeMode.is("prohibited"):
		return faultProhibited
	case c.Total.text() != "" && c.Total.size("MiB") == nil:
		return fmt.Sprintf("nvidia-smi gives its memory as %.40q; run nvidia-smi -q by hand", c.Total.text())
	}
	return ""
}
