package pricefeed

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/croft/croft/internal/core/price"
	"github.com/croft/croft/internal/core/refuse"
)

var testOrigin = price.Origin{Kind: price.List, Source: "test", AsOf: time.Date(2026, 1, 2, 0, 0, 0, 0, time.UTC)}

func fixture(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// read takes any of the layouts: Vast.ai's reply if the text is JSON, and otherwise CSV.
func read(provider, text string) (offers []price.Offer, err error) {
	emit := func(o price.Offer) { offers = append(offers, o) }
	if strings.HasPrefix(text, "{") {
		err = ReadVast(strings.NewReader(text), testOrigin, emit)
	} else {
		_, err = ReadList(strings.NewReader(text), provider, testOrigin, emit)
	}
	return offers, err
}

func describe(offers []price.Offer) string {
	var lines []string
	for _, o := range offers {
		hourly := "?"
		if o.Priced {
			hourly = string(o.Hourly.Append(nil))
		}
		if o.Spot {
			hourly += " spot"
		}
		line := fmt.Sprintf("%g %s %s, %s/%s [%s] %s %s", o.Cards(), o.GPU.Model, o.GPUMemory(), o.CPUs, o.Memory, o.Region, hourly, o.Tier)
		lines = append(lines, strings.TrimSpace(line))
	}
	return strings.Join(lines, "\n")
}

func TestFeedsAndTheirTraps(t *testing.T) {
	const skyHeader = "Price,SpotPrice,InstanceType,AcceleratorName,AcceleratorCount,Region,AvailabilityZone,GpuInfo\r\n"
	for _, c := range []struct{ provider, text, want string }{
		{"runpod", fixture(t, "gpuhunt-runpod.csv"), `8 H100-SXM 80 GiB, 160/1000 GiB [US-TX-3] 23.92 secure
1 H100-PCIe 80 GiB, 16/188 GiB [CA] 1.99 community
0.25 RTX-PRO-6000 24 GiB, 4/47 GiB [EU-RO-1] 0.59 secure
1 MI300X 192 GiB, 24/283 GiB [EU-RO-1] 2.19 secure`},
		{"gcp", fixture(t, "skypilot-gcp.csv"), `1 A100-40GB-SXM 40 GiB, 12/85 GiB [us-central1] 3.65
1 A100-40GB-SXM 40 GiB, 12/85 GiB [us-central1] 1.75 spot
1 A100-40GB-SXM 40 GiB, 12/85 GiB [me-west1] ?
2 L4 24 GiB, 24/96 GiB [us-east1] 2
0.25 RTX-PRO-6000 24 GiB, 12/45 GiB [us-east1] 1.1
1 T4 16 GiB, 4/15 GiB [us-east1] 0.54
1 T4 16 GiB, 4/15 GiB [us-east1] 0.15 spot`},
		{"vast", fixture(t, "skypilot-vast.csv"), `4 H100-SXM 80 GiB, 0/0 B [TH, AS] 7.15
1 A100-40GB-PCIe 40 GiB, 0/0 B [Texas, US, NA] 0.6
1 A100-40GB-PCIe 40 GiB, 0/0 B [Texas, US, NA] 0.4 spot
1 A100-80GB-PCIe 80 GiB, 0/0 B [Texas, US, NA] 0.9
2 RTX-3090-Ti 24 GiB, 0/0 B [Spain, ES, EU] 0.4`},
		{"vast", fixture(t, "vast.json"), `2 H100-SXM 80 GiB, 32/256 GiB [Texas, US] 4.4
2 H100-SXM 80 GiB, 32/256 GiB [Texas, US] 3.002 spot
1 RTX-4080-SUPER 16 GiB, 8/0 B [SE] 0.2
1 RTX-4090-48GB 48 GiB, 0/0 B [] ?`},
		{"runpod", skyHeader + `3,2,2x_A100_SECURE,A100,2.0,NO,EU-SE-1,"{'Gpus': [{'Name': 'A100 PCIe', 'MemoryInfo': {'SizeInMiB': 80}}]}"
3,2,2x_A100_SECURE,A100,2.0,SE,EU-SE-1,"{'Gpus': [{'Name': 'A100 PCIe', 'MemoryInfo': {'SizeInMiB': 80}}]}"`,
			"2 A100-80GB-PCIe 80 GiB, 0/0 B [EU-SE-1] 3 secure"},
		{"aws", skyHeader + `0.2,0.09,g6f.large,L4,0.125,us-east-1,use1-az1,"{'SizeInMiB': 2861}"
0.2,0.07,g6f.large,L4,0.125,us-east-1,use1-az2,"{'SizeInMiB': 2861}"
0.1,0.05,m5.large,,,us-east-1,use1-az2,
1.3,,trn1.2xlarge,Trainium,1,us-east-1,use1-az2,`, "0.125 L4 3 GiB, 0/0 B [us-east-1] 0.2\n0.125 L4 3 GiB, 0/0 B [us-east-1] 0.07 spot"},
	} {
		if offers, err := read(c.provider, c.text); err != nil || describe(offers) != c.want {
			t.Errorf("%s: %v; got\n%s\nwant\n%s", c.provider, err, describe(offers), c.want)
		}
	}
}

func TestListsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{
		"gpu,gpu_count,memory_gb,usd_per_hour,as_of\nH100 SXM,8,2048,1250.5,2026-07-20\n",
		"\ufeffOur prices\r\n\r\nGPU;GPUs;RAM;Price;Date\r\nH100 SXM;8;2.048;1.250,50;20.07.2026\r\n;;;;\r\n",
		"gpu\tcount\tram\tprice\tas_of\rH100 SXM\t8.0\t2 TB\t$1,250.50/hr\t7/20/2026",
		"gpu, gpu_count, memory_gb, price, as_of, notes\n# rack 1\n \"H100 SXM\", 8, \"2,048\", 1250.5, 46223\n",
	} {
		offers, err := read("own", text)
		if want := "8 H100-SXM 80 GiB, 0/2 TiB [] 1250.5"; err != nil || describe(offers) != want || offers[0].AsOf.Format(time.DateOnly) != "2026-07-20" {
			t.Errorf("%q gives %s, %v", text, describe(offers), err)
		}
	}
}

func TestListRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                                              "it is empty",
		"model,euros\nT4,1\n":                           "needs the columns gpu and usd_per_hour",
		"gpu,price,Price\nT4,1,2\n":                     "two columns",
		"gpu,price\nT4,1,50\n":                          "line 2: it has 3 values for 2 columns",
		"gpu;price\nT4;1,006\n":                         "could have decimals or thousands",
		"gpu,price\nT4,€2\n":                            "another currency",
		"gpu,price\n8x H100,20\n":                       "put the count in gpu_count",
		"gpu,gpus,price\nT4,1.5,2\n":                    "neither a number of cards",
		"gpu,vram,price\nT4,16384,2":                    "give the GB of one card",
		"gpu,price\nT4,1\n\"T4,1\n":                     "line 3: ",
		"title\ngpu,price\nT4,1\n\"T\n4\",1\n\nT4,-1\n": `line 7: price "-1" is negative`,
		"gpu,price,date\nT4,1,03/08/2026\n":             "reads only one way",
		"gpu,price\n" + strings.Repeat("x", 2<<20):      "longer than 1 MiB",
	} {
		if _, err := read("own", text); !refuse.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %v, want %q", text, err, want)
		}
	}
}

func TestListWarnings(t *testing.T) {
	got, err := ReadList(strings.NewReader("gpu,gpu_cuont,price\nRTX-4900,2,1\n,,9\n"), "own", testOrigin, func(price.Offer) {})
	want := []string{
		`the column "gpu_cuont" is ignored; did you mean "gpu_count"?`,
		`the memory of "RTX-4900" is unknown, so give it in gpu_memory_gb; did you mean "RTX-4090"?`, "left out 1 row with no GPU",
	}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCutOffInputIsNeverWhole(t *testing.T) {
	sky, vast, table := fixture(t, "skypilot-gcp.csv"), fixture(t, "vast.json"), fixture(t, "version-1.prices")
	for text, read := range map[string]func(io.Reader) error{
		sky:   func(r io.Reader) error { return ReadSkyPilot(r, "gcp", testOrigin, func(price.Offer) {}) },
		vast:  func(r io.Reader) error { return ReadVast(r, testOrigin, func(price.Offer) {}) },
		table: func(r io.Reader) error { return ReadTable(r, price.Feed, func(price.Offer) {}) },
	} {
		for n := range len(text) - 1 {
			if atLineEnd := text == sky && n > 0 && text[n-1] == '\n'; !atLineEnd && read(strings.NewReader(text[:n])) == nil {
				t.Fatalf("%q reads as whole", text[:n])
			}
		}
	}
}

// The fixture stands for tables that users hold. It must go on reading like this, and never be regenerated.
func TestVersion1StaysReadable(t *testing.T) {
	var offers []price.Offer
	text := fixture(t, "version-1.prices")
	err := ReadTable(strings.NewReader(text), price.List, func(o price.Offer) { offers = append(offers, o) })
	want := `8 H100-SXM 80 GiB, 192/2 TiB [Texas, US] 12.5 secure
8 H100-SXM 80 GiB, 192/2 TiB [Texas, US] 4.25 spot secure
0.25 L4 6 GiB, 0.5/0 B [] ?
1 T4 16 GiB, 0/0 B [auto] 0`
	if err != nil || describe(offers) != want || offers[0].CUDA != 12080 || offers[3].Meter.Pins[0].Percent != 115 {
		t.Errorf("%v; got\n%s", err, describe(offers))
	}
	checkRoundTrip(t, offers)
	if err := ReadTable(strings.NewReader("croft-prices\t2\nend\n"), price.List, nil); !errors.Is(err, ErrNewer) {
		t.Errorf("a newer table gives %v", err)
	}
}

// checkRoundTrip requires that offers can be stored, and come back with the same counts and prices.
func checkRoundTrip(t rapid.TB, offers []price.Offer) (back []price.Offer) {
	var stored bytes.Buffer
	w := NewTableWriter(&stored)
	for _, o := range offers {
		w.Add(o)
	}
	err := errors.Join(w.Close(), ReadTable(bytes.NewReader(stored.Bytes()), price.List, func(o price.Offer) { back = append(back, o) }))
	if err != nil || !slices.EqualFunc(offers, back, func(a, b price.Offer) bool {
		return a.Hourly == b.Hourly && a.Priced == b.Priced && a.Spot == b.Spot && a.Cards() == b.Cards() && a.Memory == b.Memory && a.AsOf.Equal(b.AsOf)
	}) {
		t.Fatalf("%v; stored as\n%s", err, &stored)
	}
	return back
}

func TestListsSurviveStoring(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "gpu,gpu_count,gpu_memory_gb,instance_type,usd_per_hour,spot_usd_per_hour\n"
		for range rapid.IntRange(1, 8).Draw(t, "rows") {
			for _, choices := range [...][]string{
				{"A100", "H100", "H100 NVL", "RTX 4090", "Odd Card", "V100"}, {"", "8", "0.125"}, {"", "16", "40", "80", "22.35"},
				{"", "x-pcie", "x-sxm4"}, {"", "0", "21.957642"}, {"", "0.000001"},
			} {
				text += rapid.SampledFrom(choices).Draw(t, "value") + ","
			}
			text += "\n"
		}
		offers, err := read("own", text)
		if back := checkRoundTrip(t, offers); err != nil || describe(back) != describe(offers) {
			t.Fatalf("%v; read\n%s\nand got back\n%s", err, describe(offers), describe(back))
		}
	})
}

func FuzzReaders(f *testing.F) {
	for _, name := range []string{"list.csv", "gpuhunt-runpod.csv", "skypilot-gcp.csv", "skypilot-vast.csv", "vast.json"} {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, provider := range []string{"gcp", "vast", "runpod"} {
			if offers, err := read(provider, text); err == nil {
				checkRoundTrip(t, offers)
			}
		}
	})
}

func FuzzReadTable(f *testing.F) {
	f.Add(fixture(f, "version-1.prices"))
	f.Fuzz(func(_ *testing.T, text string) {
		search := price.NewSearch(price.Query{Regions: []string{"us"}}, 2)
		if ReadTable(strings.NewReader(text), price.List, search.Add) == nil {
			search.Result()
		}
	})
}
