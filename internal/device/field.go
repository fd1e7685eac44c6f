package device

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
)

// field is one value as a tool printed it: a figure, some text, or the reason that there is neither.
type field string

// text returns f fit for a terminal, or "" when f stands for no value.
func (f field) text() string {
	if f.notApplicable() || f.trouble() != "" || f.is("insufficient permissions") {
		return ""
	}
	// Any user can name a process, and the name is shown to others.
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return -1
		}
		return r
	}, strings.TrimSpace(string(f)))
}

// is compares without regard to case or to the brackets of nvidia-smi's CSV.
func (f field) is(word string) bool {
	return strings.EqualFold(strings.Trim(string(f), "[] \t\r\n"), word)
}

func (f field) notApplicable() bool { return f.is("n/a") || f.is("not supported") }

// trouble returns the fault that nvidia-smi printed in place of a value, or "".
func (f field) trouble() string {
	switch {
	case f.is("gpu is lost"):
		return faultLost
	case f.is("gpu requires reset"):
		return faultReset
	case f.is("unknown error"), f.is("err!"):
		return faultErrors
	}
	return ""
}

// number reads a count or an id.
func (f field) number() (int, bool) {
	n, err := strconv.ParseUint(strings.TrimSpace(string(f)), 10, 31)
	return int(n), err == nil
}

// size reads "512 MiB", or a bare number of the given unit. It is nil when unknown.
func (f field) size(bare string) *unit.Bytes {
	text := strings.TrimSpace(string(f))
	if text != "" && unicode.IsDigit(rune(text[len(text)-1])) {
		text += bare
	}
	size, err := unit.ParseBytes(text)
	// The tools print all ones for a figure that they lack.
	if err != nil || size >= unit.PiB {
		return nil
	}
	return &size
}

// percent reads "37 %". It is nil when unknown.
func (f field) percent() *int {
	value, err := strconv.ParseFloat(strings.Trim(string(f), "% \t\r\n"), 64)
	if err == nil && value >= 0 && value <= 100 {
		return new(int(value + 0.5))
	}
	return nil
}

// busID returns a PCI address in Linux's spelling, as the tools differ in case and padding.
func (f field) busID() string {
	var domain, bus, device, function uint32
	if _, err := fmt.Sscanf(strings.TrimSpace(string(f)), "%x:%x:%x.%x", &domain, &bus, &device, &function); err != nil {
		return ""
	}
	return fmt.Sprintf("%04x:%02x:%02x.%x", domain, bus, device, function)
}

func orZero(size *unit.Bytes) unit.Bytes {
	if size == nil {
		return 0
	}
	return *size
}

// identify makes the UUIDs of one vendor's cards unique, and gives each card a selector.
// A card whose UUID is missing or shared gets one derived from its place in the machine,
// and is selected by ordinal(i), its number in the vendor's runtime.
func identify(cards []gpu.Status, ordinal func(i int) int) {
	holders := map[string]int{}
	for _, c := range cards {
		holders[c.UUID]++
	}
	atAddress := map[string]int{}
	for i := range cards {
		c := &cards[i]
		if c.Units == 0 {
			c.Units = gpu.KnownUnits(c.Card)
		}
		nth := atAddress[c.BusID]
		atAddress[c.BusID]++
		if c.UUID != "" && holders[c.UUID] == 1 {
			c.Selector = c.UUID
			continue
		}
		c.UUID = gpu.DerivedUUID(fmt.Sprintf("%s\x00%s\x00%d", c.Vendor, c.BusID, nth))
		c.Selector = strconv.Itoa(ordinal(i))
	}
}
