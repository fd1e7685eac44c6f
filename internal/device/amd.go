package device

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

const (
	amdSMI  = "amd-smi"
	rocmSMI = "rocm-smi"
)

// amdCard is a card that has yet to be given its selector.
type amdCard struct {
	gpu.Status
	// node is the card's number in the kernel's compute topology, or "" when unknown.
	node field
}

func readAMD(ctx context.Context, t tool) report {
	read := readROCmSMI
	if t.name == amdSMI {
		read = readAMDSMI
	}
	cards, r := read(ctx, t)
	r.cards = describeAMD(cards)
	return r
}

// describeAMD finishes the cards. Where one has no UUID, ROCm takes its rank among the
// topology's nodes, which can differ from the tool's order by PCI address.
func describeAMD(cards []amdCard) []gpu.Status {
	var statuses []gpu.Status
	var nodes []int
	for _, c := range cards {
		c.Vendor, c.Usable = gpu.AMD, c.Memory
		statuses = append(statuses, c.Status)
		if node, ok := c.node.number(); ok && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	ranked := slices.Sorted(slices.Values(nodes))
	identify(statuses, func(i int) int {
		if len(nodes) < len(cards) {
			return cards[i].Index
		}
		return slices.Index(ranked, nodes[i])
	})
	return statuses
}

// rocmUUID turns a card's unique id into the UUID that ROCR_VISIBLE_DEVICES takes, or "" if it has none.
func rocmUUID(id field) string {
	digits, _ := strings.CutPrefix(strings.ToLower(id.text()), "0x")
	n, err := strconv.ParseUint(digits, 16, 64)
	if err != nil || n == 0 || n == 1<<64-1 {
		return ""
	}
	return fmt.Sprintf("GPU-%016x", n)
}

// amdModel returns the first of names that is a name. Without the PCI database the tools print ids instead.
func amdModel(deviceID field, names ...field) string {
	for _, name := range names {
		if text := name.text(); text != "" && !strings.HasPrefix(text, "0x") {
			return text
		}
	}
	return strings.TrimSpace("AMD GPU " + deviceID.text())
}

// findJSON returns the first JSON document that starts a line, as both tools print warnings around it.
func findJSON(text string) (json.RawMessage, error) {
	const maxTries = 20 // each may read all that remains
	text = strings.TrimSpace(text)
	for tries := 0; text != "" && tries < maxTries; _, text, _ = strings.Cut(text, "\n") {
		if text[0] != '{' && text[0] != '[' {
			continue
		}
		tries++
		var document json.RawMessage
		if json.NewDecoder(strings.NewReader(text)).Decode(&document) == nil {
			return document, nil
		}
	}
	return nil, errors.New("no JSON document")
}

// decodeLoosely leaves out what has the wrong type, because the tools print "N/A" in place of whole sections.
func decodeLoosely[T any](document json.RawMessage) T {
	var value T
	_ = json.Unmarshal(document, &value) // the document is valid, so only a type can be wrong
	return value
}

// UnmarshalJSON takes the three ways that AMD's tools have written a figure:
// 512, "512 MB" and {"value": 512, "unit": "MB"}.
func (f *field) UnmarshalJSON(data []byte) error {
	*f = scalar(data)
	if bytes.HasPrefix(data, []byte("{")) {
		figure := decodeLoosely[struct{ Value, Unit json.RawMessage }](data)
		*f = field(strings.TrimSpace(string(scalar(figure.Value) + " " + scalar(figure.Unit))))
	}
	return nil
}

func scalar(data json.RawMessage) field {
	if len(data) > 0 && '0' <= data[0] && data[0] <= '9' {
		return field(data)
	}
	return field(decodeLoosely[string](data))
}
