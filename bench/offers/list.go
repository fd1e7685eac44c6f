package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
)

const rows = 200_000

// writeList writes a seeded price list. No row repeats the machine of the one
// above, as real lists do, so croft gains nothing from sharing machines.
func writeList(path string) error {
	cards := []struct {
		model  string
		gb     int
		hourly float64
	}{
		{"T4", 16, 0.4}, {"L4", 24, 0.7}, {"A10G", 24, 1}, {"RTX 4090", 24, 0.5}, {"L40S", 48, 1.2}, {"A100 PCIe", 40, 1.3},
		{"A100-SXM4-80GB", 80, 1.8}, {"H100 80GB HBM3", 80, 3}, {"H100 PCIe", 80, 2.5}, {"H200", 141, 4}, {"B200", 180, 6}, {"MI300X", 192, 2.2},
	}
	areas := []string{"us-east", "us-west", "eu-west", "eu-north", "ap-south"}
	random := rand.New(rand.NewPCG(1, 2))
	var out bytes.Buffer
	out.WriteString("provider,instance_type,region,gpu,gpu_count,gpu_memory_gb,cpus,memory_gb,usd_per_hour,spot_usd_per_hour,as_of\n")
	for row := range rows {
		card, count := cards[random.IntN(len(cards))], 1<<random.IntN(4)
		hourly, spot := card.hourly*float64(count)*(0.7+random.Float64()), ""
		if random.IntN(3) == 0 {
			spot = fmt.Sprintf("%.4f", hourly*0.4)
		}
		fmt.Fprintf(&out, "cloud%d,m%d.%dx,%s-%d,%s,%d,%d,%d,%d,%.4f,%s,2026-07-%02d\n", row*20/rows, row, count, areas[random.IntN(len(areas))],
			1+random.IntN(6), card.model, count, card.gb, count*(4<<random.IntN(3)), count*(32<<random.IntN(3)), hourly, spot, 1+row*20/rows)
	}
	return os.WriteFile(path, out.Bytes(), 0o600)
}
