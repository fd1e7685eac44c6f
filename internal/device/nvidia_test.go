package device

import (
	"fmt"
	"strings"
	"testing"

	"github.com/croft/croft/internal/core/gpu"
)

// xmlCard is a card on a bus. Later elements in more replace the earlier ones.
func xmlCard(bus int, more string) string {
	return fmt.Sprintf(`<gpu id="00000000:%02X:00.0"><product_name>Card</product_name><uuid>GPU-%d</uuid>
<fb_memory_usage><total>1000 MiB</total><reserved>10 MiB</reserved><used>5 MiB</used></fb_memory_usage>%s</gpu>
`, bus, bus, more)
}

func xmlLog(cards ...string) string {
	return "<?xml version=\"1.0\" ?>\n<nvidia_smi_log>\n" + strings.Join(cards, "") + "</nvidia_smi_log>\n"
}

func xmlProcess(kind, name string) string {
	return "<processes><process_info><pid>7</pid><type>" + kind + "</type><process_name>" + name +
		"</process_name><used_memory>N/A</used_memory></process_info></processes>"
}

const (
	plainCard = "Card 1000-10 used 5 ?%"
	lostCard  = "NVIDIA GPU 0-0 used ? ?% FAULT"
)

func TestLostCardAmongGoodOnes(t *testing.T) {
	for _, line := range []string{
		"Unable to determine the device handle for GPU 0000:0B:00.0: GPU is lost.  Reboot the system to recover this GPU\n",
		"Unable to determine the device handle for GPU0000:0B:00.0: Unknown Error\n",
		"Unable to determine the device handle for GPU1: 0000:0B:00.0: Unknown Error\n",
	} {
		for name, replies := range map[string]answers{
			"before the XML": {"-q*": line + xmlLog(xmlCard(10, ""), xmlCard(12, ""))},
			"inside the XML": {"-q*": xmlLog(xmlCard(10, ""), line, xmlCard(12, ""))},
			"inside the CSV": {"--query-compute-apps*": "pid\n", "--query-gpu*": "index, uuid, name, pci.bus_id, memory.total, memory.reserved, memory.used\n" +
				"0, GPU-10, Card, 00000000:0A:00.0, 1000, 10, 5\n" + line + "2, GPU-12, Card, 00000000:0C:00.0, 1000, 10, 5\n"},
		} {
			t.Run(name, func(t *testing.T) {
				r := probeWith(t, nvidiaSMI, 15, replies)
				wantCards(t, r, plainCard, lostCard, plainCard)
				wantSelectors(t, r, "GPU-10", "1", "GPU-12")
				wantWarnings(t, r)
				wantFailed(t, r)
			})
		}
	}
}

func TestToolThatStopsAtALostCard(t *testing.T) {
	const line = "Unable to determine the device handle for GPU 0000:0B:00.0: Unknown Error\n"
	r := probeWith(t, nvidiaSMI, 15, answers{"-q*": "<nvidia_smi_log>\n" + xmlCard(10, "") + line})
	wantCards(t, r, plainCard, lostCard)
	wantFailed(t, r)

	r = probeWith(t, nvidiaSMI, 15, answers{"*": line})
	wantCards(t, r, lostCard)
	wantFailed(t, r, gpu.NVIDIA)
}

func TestFaults(t *testing.T) {
	for more, want := range map[string]string{
		"<gpu_recovery_action>None</gpu_recovery_action>":                                            "",
		"<gpu_recovery_action>Reset</gpu_recovery_action>":                                           faultReset,
		"<gpu_recovery_action>Reboot</gpu_recovery_action>":                                          faultReboot,
		"<gpu_reset_status><reset_required>Yes</reset_required></gpu_reset_status>":                  faultReset,
		"<utilization><gpu_util>GPU requires reset</gpu_util></utilization>":                         faultReset,
		"<utilization><gpu_util>Unknown Error</gpu_util></utilization>":                              "",
		"<fb_memory_usage><total>Unknown Error</total></fb_memory_usage>":                            faultErrors,
		"<fb_memory_usage><total>Insufficient Permissions</total></fb_memory_usage>":                 "",
		"<fb_memory_usage><total>-5 MiB</total></fb_memory_usage>":                                   `nvidia-smi gives its memory as "-5 MiB"; run nvidia-smi -q by hand`,
		"<compute_mode>Prohibited</compute_mode>":                                                    faultProhibited,
		"<ecc_errors><aggregate><dram_uncorrectable>3</dram_uncorrectable></aggregate></ecc_errors>": "",
	} {
		cards, err := parseNVIDIAXML(xmlLog(xmlCard(1, more)))
		if err != nil || cards[0].fault() != want {
			t.Errorf("%s: got %+v, %v, want fault %q", more, cards, err, want)
		}
	}
}

func TestCardWithoutMemoryOfItsOwn(t *testing.T) {
	r := probeWith(t, nvidiaSMI, 0, answers{"-q*": xmlLog(xmlCard(1,
		"<fb_memory_usage><total>N/A</total><reserved>N/A</reserved><used>N/A</used></fb_memory_usage>"))})
	wantCards(t, r, "Card "+mebibytes(new(systemMemory()))+"-0 used ? ?%")
}

func TestMissingAndSharedUUIDs(t *testing.T) {
	const shared = "<uuid>GPU-same</uuid>"
	r := probeWith(t, nvidiaSMI, 0, answers{"-q*": xmlLog(xmlCard(1, ""), xmlCard(2, shared), xmlCard(3, shared), xmlCard(4, "<uuid>N/A</uuid>"))})
	wantCards(t, r, times(4, plainCard)...)
	wantSelectors(t, r, "GPU-1", "1", "2", "3")

	renumbered := probeWith(t, nvidiaSMI, 0, answers{"-q*": xmlLog(xmlCard(4, "<uuid/>"))})
	if len(r.Cards) == 4 && renumbered.Cards[0].UUID != r.Cards[3].UUID {
		t.Error("a substitute UUID changed with the card's number")
	}
}

func TestProcessNamesCannotBreakTheXML(t *testing.T) {
	for name, want := range map[string]string{
		"a &amp; b":         "a & b",
		"a & b <c> </gpu>":  "a & b <c> </gpu>",
		"caf\xe9 \x1b[2J\n": "caf\uFFFD [2J",
		"x[y[0]]>1":         "x[y[0]]>1",
		"&#0;&#x1b;":        "&#0;&#x1b;",
	} {
		cards, err := parseNVIDIAXML(xmlLog(xmlCard(1, xmlProcess("C", name)), xmlCard(2, "")))
		if err != nil || len(cards) != 2 || cards[0].status().Processes[0].Name != want {
			t.Errorf("%q: got %+v, %v", name, cards, err)
		}
	}
}

func TestIsDisplay(t *testing.T) {
	for _, c := range []struct {
		command, kind string
		want          bool
	}{
		{"/opt/anything", "G", true},
		{"python", "C", false},
		{"/opt/sim/python3", "C+G", false},
		{"python", "M+C", false},
		{"./code", "C", false},
		{"nvidia-cuda-mps-server", "C", true},
		{"/usr/libexec/gnome-remote-desktop-daemon", "C", true},
		{"/usr/bin/kwin_wayland", "C+G", true},
		{"/opt/chat/chat --type=gpu-process --dir=/a/b", "C+G", true},
		{"python /home/ann/firefox", "", false},
		{"Xorg", "", true},
		{"", "", false},
	} {
		if got := isDisplay(c.command, c.kind); got != c.want {
			t.Errorf("%q of kind %q: got %v", c.command, c.kind, got)
		}
	}
}

func TestComputeInstancesAreNotCountedTwice(t *testing.T) {
	devices := ""
	for index, d := range [][3]int{{1, 14, 400}, {1, 28, 400}, {5, 14, 100}} {
		devices += fmt.Sprintf(`<mig_device><index>%d</index><gpu_instance_id>%d</gpu_instance_id>
<device_attributes><shared><multiprocessor_count>%d</multiprocessor_count></shared></device_attributes>
<fb_memory_usage><total>%d MiB</total></fb_memory_usage></mig_device>`, index, d[0], d[1], d[2])
	}
	query := xmlLog(xmlCard(1, ""), xmlCard(2, "<mig_mode><current_mig>Enabled</current_mig></mig_mode><mig_devices>"+devices+"</mig_devices>"))
	r := probeWith(t, nvidiaSMI, 0, answers{"-q*": query, "-L": `GPU 0: Card (UUID: GPU-1)
GPU 1: Card (UUID: GPU-2)
  MIG 1c.3g.4gb   Device  0: (UUID: MIG-a)
  MIG 2c.3g.4gb   Device  1: (UUID: MIG-b)
  MIG 1g.1gb+me   Device  2: (UUID: MIG-c)
`})
	wantCards(t, r, plainCard, plainCard+" MIG [3g.4gb 400 28u] [1g.1gb+me 100 14u]")
	if !t.Failed() && (r.Cards[1].Slices[0].UUID != "MIG-b" || r.Cards[1].Slices[1].UUID != "MIG-c") {
		t.Errorf("got slices %+v", r.Cards[1].Slices)
	}

	r = probeWith(t, nvidiaSMI, 0, answers{"-q*": query})
	wantCards(t, r, plainCard, plainCard+" MIG [? 400 28u] [? 100 14u]")
	wantWarnings(t, r, "the names of MIG slices are unknown")
}

func TestCSVFromAnOldDriver(t *testing.T) {
	replies := answers{
		"-q*": "<nvidia_smi_log><gpu>",
		"--query-gpu=" + basicColumns + `\ *`: "WARNING: infoROM is corrupted\r\n" +
			"memory.used [MiB], name, uuid, memory.total [MiB], utilization.gpu [%]\r\n" +
			"3 MiB, Old, GPU-a, 500 MiB, [Not Supported]\r\n\r\n300 MiB, Old, GPU-b, 500 MiB, 80 %\r\n",
	}
	r := probeWith(t, nvidiaSMI, 0, replies)
	wantCards(t, r, "Old 500-0 used 3 ?%", "Old 500-0 used 300 80%")
	wantWarnings(t, r, "the processes on NVIDIA cards are unknown")

	replies["--query-compute-apps*"] = "gpu_uuid, pid, process_name, used_gpu_memory [MiB]\nGPU-b, 9, train --gpus=0,1, 297 MiB\n"
	r = probeWith(t, nvidiaSMI, 0, replies)
	wantCards(t, r, "Old 500-0 used 3 ?%", "Old 500-0 used 300 80% 9=297")
	wantWarnings(t, r)
}

func TestJunkRowsAreNotCards(t *testing.T) {
	for _, junk := range []string{"---, ---, ---", "1, Card", "1, Card, 5 MiB, more"} {
		if cards, err := parseNVIDIACSV("index, name, memory.total [MiB]\n0, Card, 5 MiB\n" + junk); err == nil {
			t.Errorf("%q: got %+v", junk, cards)
		}
	}
}

func TestNoCardsIsAnAnswer(t *testing.T) {
	for _, text := range []string{xmlLog(), "No devices were found\n"} {
		r := probeWith(t, nvidiaSMI, 6, answers{"*": text})
		wantCards(t, r)
		wantWarnings(t, r, "found no cards")
		wantFailed(t, r)
	}
}

func FuzzNVIDIA(f *testing.F) {
	f.Add(xmlLog(xmlCard(1, xmlProcess("C", "a&b")), "Unable to determine the device handle for GPU1: 0000:0B:00.0: Unknown Error\n"))
	f.Add("uuid, pid, process_name, memory.total [MiB], mig.mode.current\nGPU-a, 1, a,b, 5 MiB, Enabled\nGPU 0:\nMIG 1c.2g.1gb Device 0: (UUID: MIG-a)\n")
	f.Add("GPU0 GPU1\nGPU0 X NV2\n| 0 MIG 1g.5gb 19 7/7 4.75 No 14 |\nGPU 0 Profile ID 19 Placements: {0,1}:1\n| 0 MIG 1g.5gb 19 9 0:1 |\n")
	f.Fuzz(func(t *testing.T, text string) {
		fromXML, _ := parseNVIDIAXML(text)
		fromCSV, _ := parseNVIDIACSV(text)
		_ = addComputeApps(fromCSV, text)
		parseLinks(text, []gpu.Status{{}, {Card: gpu.Card{Index: 1}}})
		driverGeometry(parseProfiles(text, 0), parsePlacements(text, 0), nil)
		for _, cards := range [][]nvidiaCard{fromXML, fromCSV} {
			wantSound(t, describeNVIDIA(withLost(cards, parseLostCards(text)), migState{devices: parseMIGListing(text), instances: parseInstances(text)}).cards)
		}
	})
}
