package device

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/croft/croft/internal/published"
)

// captures returns the files that match pattern among the real tools' output, by base name.
// They belong to other projects, so they are kept outside the repository.
func captures(t *testing.T, pattern string) map[string]string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(published.Dir(t, "smi"), pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no captures match %s: %v", pattern, err)
	}
	texts := map[string]string{}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(file)] = string(text)
	}
	return texts
}

func times(n int, card string) []string { return slices.Repeat([]string{card}, n) }

func TestNVIDIAXMLCaptures(t *testing.T) {
	want := map[string][]string{
		"a100-sxm4-v12.xml":        {"NVIDIA A100-SXM4-80GB 81920-869 used 50 ?% 108u MIG" + strings.Repeat(" [? 19968 14u]", 4)},
		"a10g.xml":                 {"NVIDIA A10G 23028-435 used 22 0% 725=22*"},
		"gtx-1070-ti.xml":          {"GeForce GTX 1070 Ti 4096-0 used 42 0%"},
		"gtx-1660-ti.xml":          {"Graphics Device 5912-0 used 0 0%"},
		"h100x8-570.xml":           times(8, "NVIDIA H100 80GB HBM3 81559-469 used 1 0% 132u"),
		"quadro-p2000-v12.xml":     {"Quadro P2000 5120-66 used 1 0%"},
		"quadro-p400.xml":          {"Quadro P400 1998-0 used 0 0%"},
		"qx-a100.xml":              {"NVIDIA A100-SXM4-40GB 40960-518 used 0 0% 108u"},
		"qx-b200.xml":              times(8, "NVIDIA B200 183359-728 used 0 0%"),
		"qx-gb200.xml":             times(4, "NVIDIA GB200 189471-742 used 0 0%"),
		"qx-gb200-lost.xml":        {"NVIDIA GB200 196608-1024 used 0 50%", "NVIDIA GB200 0-0 used ? ?% FAULT"},
		"qx-gb300.xml":             times(4, "NVIDIA GB300 284208-947 used 0 0%"),
		"qx-h100.xml":              times(8, "NVIDIA H100 80GB HBM3 81559-480 used 0 0% 132u"),
		"qx-l40s.xml":              {"NVIDIA L40S 46068-609 used 0 0% 142u"},
		"qx-t4.xml":                {"Tesla T4 15360-448 used 0 0% 40u"},
		"rtx-3060-v12.xml":         {"NVIDIA GeForce RTX 3060 12288-368 used 116 0%"},
		"rtx-3080-v12.xml":         {"NVIDIA GeForce RTX 3080 10240-173 used 1128 0% 835=550* 1481=18* 2214=79* 4044=541* 42416=159*"},
		"rtx-3080-v13.xml":         {"NVIDIA GeForce RTX 3080 10240-397 used 9184 65%"},
		"rtx-3090-v12.xml":         {"NVIDIA GeForce RTX 3090 24576-316 used 1 0%"},
		"rtx-4000-sff-ada-v13.xml": {"NVIDIA RTX 4000 SFF Ada Generation 20475-460 used 3534 0% 1842=410* 3190=451* 4937=160 34626=183*"},
		"tesla-t4.xml":             {"Tesla T4 15360-388 used 1032 0% 40u 675=22* 5762=1005"},
	}
	for name, text := range captures(t, "nvidia-xml*/*.xml") {
		t.Run(name, func(t *testing.T) {
			r := probeWith(t, nvidiaSMI, 0, answers{"-q*": text, "-L": ""})
			wantCards(t, r, want[name]...)
			wantFailed(t, r)
			for i, c := range r.Cards {
				if c.Index != i || c.BusID == "" || !strings.Contains(text, "<uuid>"+c.Selector+"</uuid>") {
					t.Errorf("card %d is %+v", i, c.Card)
				}
			}
			if name == "qx-gb200-lost.xml" {
				wantWarnings(t, r, "GPU 0 (0000:0a:00.0) could not replace")
			} else {
				wantWarnings(t, r)
			}
		})
	}
}

// The split files are the CSV and -L sections of the whole captures, which have no XML.
func TestNVIDIACSVCaptures(t *testing.T) {
	const rtx2080, h100 = "NVIDIA GeForce RTX 2080 SUPER 8192-", "NVIDIA H100 80GB HBM3 81559-479 used "
	want := map[string]string{
		"geforce-rtx-2080-super__595.71.05": rtx2080 + "408 used 214 0% 5268=370 5267=230",
		"geforce-rtx-2080-super__610.57.04": rtx2080 + "400 used 211 0% 28512=370 28511=230",
		"geforce-rtx-4080-super__595.71.05": "NVIDIA GeForce RTX 4080 SUPER 16376-434 used 596 0% 2165=25* 5022=503 5021=360",
		"h100-80gb-hbm3__590.48.01":         h100 + "0 0% 132u 11327=2566 11328=1542 11345=15690",
		"h100-mig__590.48.01": h100 + "59 ?% 132u MIG [3g.40gb 0 0u] [2g.20gb 0 0u] [1g.10gb 0 0u] [1g.10gb 0 0u] " +
			"21180=2296 21181=1272 21198=7484",
		"h200-mig__590.48.01": "NVIDIA H200 143771-614 used 55 ?% MIG [3g.71gb 0 0u] [2g.35gb 0 0u] [1g.18gb 0 0u] [1g.18gb 0 0u] " +
			"12249=2194 12250=1170 12267=13526",
		"h200__590.48.01":                "NVIDIA H200 143771-614 used 0 0% 10291=2566 10293=1542 10309=28234",
		"l40s__595.80":                   "NVIDIA L40S 46068-609 used 0 100% 142u 20037=538 20038=681",
		"geforce-rtx-2080-super__591.86": rtx2080 + "205 used 702 0%",
		"geforce-rtx-2080-super__610.62": rtx2080 + "205 used 797 0%",
	}
	windowsProcesses := map[string]int{"geforce-rtx-2080-super__591.86": 12, "geforce-rtx-2080-super__610.62": 21}
	split := captures(t, "nvidia-split/*")
	for file := range captures(t, "nvidia-captures/*.txt") {
		stem := strings.TrimSuffix(file, ".txt")
		_, name, _ := strings.Cut(stem, "__nvidia-")
		t.Run(name, func(t *testing.T) {
			r := probeWith(t, nvidiaSMI, 0, answers{
				"--query-gpu*": split[stem+".query-gpu.csv"], "--query-compute-apps*": split[stem+".compute-apps.csv"], "-L": split[stem+".L.txt"],
			})
			if count := windowsProcesses[name]; count > 0 && len(r.Cards) == 1 {
				processes := r.Cards[0].Processes
				for _, p := range processes {
					if p.Memory != nil || strings.HasSuffix(p.Name, "ffmpeg.exe") && p.Display || strings.HasSuffix(p.Name, "dwm.exe") && !p.Display {
						t.Errorf("got process %+v", p)
					}
				}
				if len(processes) != count {
					t.Errorf("got %d processes, want %d", len(processes), count)
				}
				r.Cards[0].Processes = nil
			}
			wantCards(t, r, want[name])
			wantSelectors(t, r, "GPU-00000000-0000-0000-0000-000000000000")
			wantWarnings(t, r)
		})
	}
}

func TestROCmSMICaptures(t *testing.T) {
	const mi100, rx6700 = "Arcturus GL-XL [Instinct MI100] 32752-0 used 6 0% 120u", "Navi 22 [Radeon RX 6700/6700 XT / 6800M] 12272-0 used "
	want := map[string]struct {
		cards     []string
		selectors string
	}{
		"amd-gpu-6.2.4-rocm-smi.json": {[]string{"Navi 32 [Radeon RX 7700 XT / 7800 XT] 16368-0 used 11077 100% 60u"}, "GPU-5c88007d760374f3"},
		"mi100_rocm571.json":          {times(6, mi100), "0 1 2 3 4 5"},
		"mi100_rocm602.json":          {times(4, mi100), "GPU-79ccd55167a2124a GPU-04edfb117a17a07d GPU-d4a9ec48d03d261d GPU-1b9dd972253c3736"},
		"rx6700xt_rocm430.json":       {[]string{"AMD GPU 0x73df 12272-0 used 1547 0%"}, "0"},
		"rx6700xt_rocm571.json":       {[]string{rx6700 + "1492 0% 40u"}, "0"},
		"rx6700xt_rocm602.json":       {[]string{rx6700 + "1499 0% 40u"}, "0"},
		"rx6700xt_rocm612.json":       {[]string{rx6700 + "1499 0% 40u"}, "0"},
		"vega-10-XT.json":             {[]string{"AMD GPU 0x6861 16368-0 used 16 0%"}, "GPU-02150e7d042a1124"},
		"vega-20-WKS-GL-XE.json":      {[]string{"Radeon Instinct MI50 32GB 32752-0 used 10 0%"}, "GPU-02f048617326b1ea"},
	}
	for name, text := range captures(t, "rocm-smi/*.json") {
		t.Run(name, func(t *testing.T) {
			r := probeWith(t, rocmSMI, 0, answers{"*--json": text})
			wantCards(t, r, want[name].cards...)
			wantSelectors(t, r, strings.Fields(want[name].selectors)...)
			wantWarnings(t, r)
		})
	}
}

// rocminfo shows what the runtime calls the card that rocm-smi describes.
func TestROCmSelectorIsTheRuntimesUUID(t *testing.T) {
	pair := captures(t, "rocm-smi/amd-gpu-6.2.4-*")
	r := probeWith(t, rocmSMI, 0, answers{"*--json": pair["amd-gpu-6.2.4-rocm-smi.json"]})
	if len(r.Cards) != 1 || !slices.Contains(strings.Fields(pair["amd-gpu-6.2.4-rocminfo.txt"]), r.Cards[0].Selector) || r.Cards[0].Selector != r.Cards[0].UUID {
		t.Errorf("got %+v", r)
	}
}

func TestAMDSMICapture(t *testing.T) {
	r := probeWith(t, amdSMI, 0, answers{"static*": captures(t, "amd-smi/*.json")["mi210-static-0.json"]})
	wantCards(t, r, "AMD Instinct MI210 65520-0 used ? ?% 104u")
	wantSelectors(t, r, "0")
	wantFailed(t, r)
}
