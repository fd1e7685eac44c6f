package device

import (
	"testing"

	"github.com/croft/croft/internal/core/gpu"
)

const (
	amdStatic = `[
{"gpu": 0, "asic": {"market_name": "Big", "asic_serial": "0xABC", "num_compute_units": 10}, "bus": {"bdf": "0000:01:00.0"}, "vram": {"size": {"value": 1000, "unit": "MB"}}},
{"gpu": 1, "asic": {"market_name": "0x1234", "device_id": "0x1234", "asic_serial": "N/A"}, "bus": "N/A", "vram": {"size": "500 MB"}},
{"cpu": 0}]`
	amdList   = `[{"gpu": 0, "node_id": 5}, {"gpu": 1, "bdf": "0000:02:00.0", "node_id": 2}]`
	amdMetric = `[
{"gpu": 1, "usage": "N/A", "mem_usage": {"used_vram": {"value": "N/A", "unit": "MB"}}},
{"gpu": 0, "usage": {"gfx_activity": {"value": 42, "unit": "%"}}, "mem_usage": {"used_vram": {"value": 30, "unit": "MB"}}}]`
	amdProcesses = `[
{"gpu": 0, "process_list": [
  {"process_info": {"name": "python", "pid": 7, "memory_usage": {"vram_mem": {"value": 20971520, "unit": "B"}}}},
  {"process_info": {"name": "elsewhere", "pid": 8, "memory_usage": {"vram_mem": {"value": 0, "unit": "B"}}}},
  {"process_info": {"name": "Xorg", "pid": 9, "mem_usage": "2.0 MB"}}]},
{"gpu": 1, "process_list": [{"process_info": "No running processes detected"}]}]`

	rocmCards = `WARNING: AMD GPU device(s) is/are in a low-power state.
[Errno 13] Permission denied
{"card10": {"Card Series": "B", "Unique ID": "0x0", "VRAM Total Memory (B)": "1048576", "GPU use (%)": "N/A"},
 "card2": {"Card series": "A", "Unique ID": "0x1f", "VRAM Total Memory (B)": 2097152, "GPU use (%)": "7"},
 "system": {"PID5": "a, b, 1, 1048576, 0, unknown", "PID6": "both, 2, 2097152, 0, 0", "PID7": "idle, 0, 0, 0, 0"}}
WARNING: one or more commands failed`
	rocmUses = "==== GPUs Indexed by PID ====\nPID 5 is using 1 DRM device(s):\n10 \nPID 6 is using 2 DRM device(s):\n2 10 \nPID 7 is using 0 DRM device(s)\n====\n"
)

func TestAMDSMI(t *testing.T) {
	for name, wrap := range map[string]func(string) string{
		"bare":     func(array string) string { return array },
		"gpu_data": func(array string) string { return "WARNING: not in the render group\n" + `{"gpu_data": ` + array + "}" },
	} {
		t.Run(name, func(t *testing.T) {
			r := probeWith(t, amdSMI, 0, answers{"static*": wrap(amdStatic), "list*": wrap(amdList), "metric*": wrap(amdMetric), "process*": wrap(amdProcesses)})
			wantCards(t, r, "Big 1000-0 used 30 42% 10u 7=20 9=2*", "AMD GPU 0x1234 500-0 used ? ?%")
			wantSelectors(t, r, "GPU-0000000000000abc", "0") // the second card has the first node
			wantWarnings(t, r)
		})
	}
}

func TestAMDSMIWithOnlyStatic(t *testing.T) {
	r := probeWith(t, amdSMI, 0, answers{"static*": amdStatic})
	wantCards(t, r, "Big 1000-0 used ? ?% 10u", "AMD GPU 0x1234 500-0 used ? ?%")
	wantSelectors(t, r, "GPU-0000000000000abc", "1")
	wantWarnings(t, r, "the order of AMD cards", "the load of AMD cards", "the process list of AMD cards")
}

func TestPartitionsThatShareAnID(t *testing.T) {
	const card = `"asic": {"market_name": "Part", "asic_serial": "0x5"}, "bus": {"bdf": "0000:01:00.0"}`
	r := probeWith(t, amdSMI, 0, answers{"*": `[{"gpu": 0, ` + card + `}, {"gpu": 1, ` + card + `}]`})
	wantCards(t, r, times(2, "Part 0-0 used ? ?%")...)
	wantSelectors(t, r, "0", "1")
}

func TestROCmSMI(t *testing.T) {
	r := probeWith(t, rocmSMI, 1, answers{"*--json": rocmCards, "--showpidgpus": rocmUses})
	wantCards(t, r, "A 2-0 used ? 7% 6=?", "B 1-0 used ? ?% 5=1 6=?")
	wantSelectors(t, r, "GPU-000000000000001f", "10")
	wantWarnings(t, r)

	r = probeWith(t, rocmSMI, 0, answers{"*--json": rocmCards})
	wantCards(t, r, "A 2-0 used ? 7%", "B 1-0 used ? ?%")
	wantWarnings(t, r, "the process list of AMD cards is unknown")

	r = probeWith(t, rocmSMI, 0, answers{"*--json": `{"card0": {"Card series": "A"}, "system": {"PID5": "a, 1, 1048576, 0, 0"}}`})
	wantCards(t, r, "A 0-0 used ? ?% 5=1")
}

func TestROCmSMIStandsInForABrokenAMDSMI(t *testing.T) {
	dir := t.TempDir()
	prober := Prober{Path: dir, Timeout: patient}
	install(t, dir, rocmSMI, 0, answers{"*": `{"card0": {"Card series": "From rocm-smi"}}`})
	install(t, dir, amdSMI, 0, answers{"*": `[{"gpu": 0, "asic": {"market_name": "From amd-smi"}}]`})
	wantCards(t, prober.Probe(t.Context()), "From amd-smi 0-0 used ? ?%")

	install(t, dir, amdSMI, 1, nil)
	r := prober.Probe(t.Context())
	wantCards(t, r, "From rocm-smi 0-0 used ? ?%")
	wantFailed(t, r)

	install(t, dir, rocmSMI, 1, nil)
	r = prober.Probe(t.Context())
	wantFailed(t, r, gpu.AMD)
	wantWarnings(t, r, "amd-smi failed", "rocm-smi failed")
}

func FuzzAMD(f *testing.F) {
	for _, seed := range []string{amdStatic, amdList, amdMetric, amdProcesses, rocmCards + "\n" + rocmUses} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		answer, _ := parseAMDSMI(text)
		wantSound(t, describeAMD(joinAMDSMI(answer, answer, answer, answer)))
		cards, processes, _ := parseROCmSMI(text)
		attribute(cards, processes, parsePIDGPUs(text))
		wantSound(t, describeAMD(cards))
	})
}
