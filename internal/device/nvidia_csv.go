package device

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

// row is one line of nvidia-smi's CSV, by column name.
type row map[string]field

// get returns the value under the first of a column's names that the table has.
func (r row) get(names ...string) field {
	for _, name := range names {
		if value, ok := r[name]; ok {
			return value
		}
	}
	return ""
}

// parseTable reads nvidia-smi's CSV, whose header is the first line with one of the keys as a
// column. The tool quotes nothing, so a process's name takes any commas that are left over.
func parseTable(text string, keys ...string) ([]row, error) {
	var header []string
	var rows []row
	for line := range strings.Lines(text) {
		cells := strings.Split(line, ",")
		switch {
		case header == nil:
			header = parseHeader(cells, keys)
		case strings.TrimSpace(line) == "", len(cells) == 1 && len(header) > 1, strings.HasPrefix(line, "Unable to "):
			// The tool prints its messages among the rows.
		default:
			if at, extra := slices.Index(header, "process_name"), len(cells)-len(header); at >= 0 && extra > 0 {
				cells = slices.Replace(cells, at, at+extra+1, strings.Join(cells[at:at+extra+1], ","))
			}
			if len(cells) != len(header) {
				return nil, fmt.Errorf("a row has %d values for %d columns", len(cells), len(header))
			}
			r := make(row, len(header))
			for i, name := range header {
				r[name] = field(strings.TrimSpace(cells[i]))
			}
			rows = append(rows, r)
		}
	}
	if header == nil {
		return nil, errors.New("no header")
	}
	return rows, nil
}

// parseHeader returns the column names without their units, or nil if none of keys is among them.
func parseHeader(cells, keys []string) []string {
	for i, cell := range cells {
		name, _, _ := strings.Cut(cell, "[")
		cells[i] = strings.TrimSpace(name)
	}
	if slices.ContainsFunc(keys, func(key string) bool { return slices.Contains(cells, key) }) {
		return cells
	}
	return nil
}

// parseNVIDIACSV reads `nvidia-smi --query-gpu=... --format=csv`, with any columns in any order.
func parseNVIDIACSV(text string) ([]nvidiaCard, error) {
	rows, err := parseTable(text, "uuid", "gpu_uuid", "name", "gpu_name", "memory.total")
	if len(rows) > gpu.MaxCount {
		return nil, errTooManyCards
	}
	cards := make([]nvidiaCard, len(rows))
	for i, r := range rows {
		index := i
		if text, ok := r["index"]; ok {
			if index, ok = text.number(); !ok {
				return nil, fmt.Errorf("%.40q is not a card's number", text)
			}
		}
		cards[i] = nvidiaCard{
			Index:          index,
			Address:        r.get("pci.bus_id", "gpu_bus_id"),
			Name:           r.get("name", "gpu_name"),
			UUID:           r.get("uuid", "gpu_uuid"),
			Total:          r.get("memory.total"),
			Reserved:       r.get("memory.reserved"),
			Used:           r.get("memory.used"),
			Utilization:    r.get("utilization.gpu"),
			ComputeMode:    r.get("compute_mode"),
			ResetRequired:  r.get("reset_status.reset_required"),
			RecoveryAction: r.get("gpu_recovery_action"),
			RemapFailed:    r.get("remapped_rows.failure"),
			MIGMode:        r.get("mig.mode.current"),
		}
	}
	return cards, err
}

// addComputeApps gives cards the processes in `nvidia-smi --query-compute-apps=... --format=csv`.
func addComputeApps(cards []nvidiaCard, text string) error {
	rows, err := parseTable(text, "pid")
	for _, r := range rows {
		if at := cardOfProcess(cards, r); at >= 0 {
			cards[at].Processes = append(cards[at].Processes,
				nvidiaProcess{PID: r.get("pid"), Name: r.get("process_name", "name"), Memory: r.get("used_gpu_memory", "used_memory")})
		}
	}
	return err
}

// cardOfProcess trusts the address over the UUID, which may be missing or shared.
func cardOfProcess(cards []nvidiaCard, r row) int {
	address, uuid := r.get("gpu_bus_id").busID(), r.get("gpu_uuid").text()
	if address == "" && uuid == "" && len(cards) == 1 {
		return 0
	}
	if at := slices.IndexFunc(cards, func(c nvidiaCard) bool { return address != "" && c.Address.busID() == address }); at >= 0 {
		return at
	}
	return slices.IndexFunc(cards, func(c nvidiaCard) bool { return uuid != "" && c.UUID.text() == uuid })
}
