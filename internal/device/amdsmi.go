package device

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/croft/croft/internal/core/gpu"
)

// amdEntry is one card in the answer to any of amd-smi's commands, each of which fills its own fields.
type amdEntry struct {
	GPU field `json:"gpu"`

	// static
	ASIC struct {
		Name     field `json:"market_name"`
		DeviceID field `json:"device_id"`
		Serial   field `json:"asic_serial"`
		Units    field `json:"num_compute_units"`
	} `json:"asic"`
	Bus struct {
		Address field `json:"bdf"`
	} `json:"bus"`
	VRAM struct {
		Size    field `json:"size"`
		OldSize field `json:"vram_size_mb"`
	} `json:"vram"`

	// list
	Address field `json:"bdf"`
	Node    field `json:"node_id"`

	// metric
	Usage struct {
		Activity    field `json:"gfx_activity"`
		OldActivity field `json:"gfx_usage"`
	} `json:"usage"`
	Memory struct {
		Total field `json:"total_vram"`
		Used  field `json:"used_vram"`
	} `json:"mem_usage"`

	// process
	Processes []struct {
		Info amdProcess `json:"process_info"`
	} `json:"process_list"`
}

type amdProcess struct {
	PID    field `json:"pid"`
	Name   field `json:"name"`
	Total  field `json:"mem_usage"`
	Memory struct {
		VRAM field `json:"vram_mem"`
	} `json:"memory_usage"`
}

// amdAnswer is the entries that one command gave, in the tool's order.
type amdAnswer []amdEntry

func (a amdAnswer) of(card field) amdEntry {
	if at := slices.IndexFunc(a, func(e amdEntry) bool { return e.GPU == card }); at >= 0 {
		return a[at]
	}
	return amdEntry{}
}

// parseAMDSMI reads `amd-smi COMMAND --json`: a bare array before ROCm 7, and one under gpu_data since.
func parseAMDSMI(text string) (amdAnswer, error) {
	document, err := findJSON(text)
	if err != nil {
		return nil, err
	}
	answer := decodeLoosely[amdAnswer](document)
	if document[0] == '{' {
		answer = decodeLoosely[struct {
			Cards amdAnswer `json:"gpu_data"`
		}](document).Cards
	}
	// Processors are listed among the cards where amd-smi manages those too.
	answer = slices.DeleteFunc(answer, func(e amdEntry) bool { _, ok := e.GPU.number(); return !ok })
	switch {
	case len(answer) == 0:
		return nil, errors.New("no cards")
	case len(answer) > gpu.MaxCount:
		return nil, errTooManyCards
	}
	return answer, nil
}

func readAMDSMI(ctx context.Context, t tool) ([]amdCard, report) {
	type query struct {
		args   []string
		gives  string
		out    output
		answer amdAnswer
		err    error
	}
	static := &query{args: []string{"static", "--asic", "--bus", "--vram", "--json"}}
	list := &query{args: []string{"list", "--json"}, gives: "order"}
	metric := &query{args: []string{"metric", "--mem-usage", "--usage", "--json"}, gives: "load"}
	process := &query{args: []string{"process", "--json"}, gives: "process list"}

	// Each run spends most of its time starting Python.
	var group sync.WaitGroup
	for _, q := range []*query{static, list, metric, process} {
		group.Go(func() {
			q.out = t.run(ctx, q.args...)
			q.answer, q.err = parseAMDSMI(q.out.stdout)
		})
	}
	group.Wait()

	if static.err != nil {
		return nil, failure(t.complaint(ctx, static.out))
	}
	var r report
	for _, q := range []*query{list, metric, process} {
		if q.err != nil {
			r.warnings = append(r.warnings, "the "+q.gives+" of AMD cards is unknown: "+t.complaint(ctx, q.out))
		}
	}
	return joinAMDSMI(static.answer, list.answer, metric.answer, process.answer), r
}

func joinAMDSMI(static, list, metric, process amdAnswer) []amdCard {
	cards := make([]amdCard, len(static))
	for i, entry := range static {
		listed, load := list.of(entry.GPU), metric.of(entry.GPU)
		c := &cards[i]
		c.Index, _ = entry.GPU.number()
		c.UUID = rocmUUID(entry.ASIC.Serial)
		c.Model = amdModel(entry.ASIC.DeviceID, entry.ASIC.Name)
		c.BusID = cmp.Or(entry.Bus.Address.busID(), listed.Address.busID())
		c.Memory = orZero(cmp.Or(entry.VRAM.Size.size("MiB"), entry.VRAM.OldSize.size("MiB"), load.Memory.Total.size("MiB")))
		c.Units, _ = entry.ASIC.Units.number()
		c.node = listed.Node
		c.Used = load.Memory.Used.size("MiB")
		c.Utilization = cmp.Or(load.Usage.Activity.percent(), load.Usage.OldActivity.percent())
		for _, p := range process.of(entry.GPU).Processes {
			pid, ok := p.Info.PID.number()
			memory := cmp.Or(p.Info.Memory.VRAM.size("B"), p.Info.Total.size("B"))
			// A process that has only started the runtime can be listed, with no memory, on every card.
			if ok && (memory == nil || *memory > 0) {
				name := p.Info.Name.text()
				c.Processes = append(c.Processes, gpu.Process{PID: pid, Name: name, Memory: memory, Display: isDisplay(name, "")})
			}
		}
	}
	return cards
}
