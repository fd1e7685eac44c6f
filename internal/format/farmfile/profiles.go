package farmfile

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/farm"
	"github.com/croft/croft/internal/core/gpu"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/format/yamldoc"
)

// Profiles reads the fixed pieces of a fleet or a node. It records an error for each that is invalid, and leaves it out.
func Profiles(doc *yamldoc.Doc, list yamldoc.Pair) []gpu.Profile {
	if list.Value.Kind != yamldoc.List {
		doc.Errorf(list.Line, "profiles must be a list, not %s; write [{name: small, memory: 16GB, units: 55}]", list.Value.Kind)
	}
	var profiles []gpu.Profile
	for _, item := range list.Value.Items {
		p, ok := readProfile(doc, item)
		if !ok {
			continue
		}
		if err := farm.CheckProfile(p, profiles); err != nil {
			doc.Errorf(item.Line, "%v", err)
			continue
		}
		profiles = append(profiles, p)
	}
	return profiles
}

func readProfile(doc *yamldoc.Doc, item *yamldoc.Node) (p gpu.Profile, valid bool) {
	keys := yamldoc.Keys{
		Known:   []string{"name", "memory", "units"},
		Instead: map[string]string{"mem": "memory", "gpumem": "memory", "gpuunits": "units", "computeunits": "units", "sms": "units", "cus": "units"},
	}
	valid = item.Kind == yamldoc.Map || item.Kind == yamldoc.Null
	for _, pair := range doc.Fields(item, "a profile", keys) {
		text, ok := doc.Text(pair)
		var err error
		switch {
		case !ok:
		case pair.Key == "name":
			p.Name = strings.TrimSpace(text)
		case pair.Key == "memory":
			p.Memory, err = unit.ParseBytes(text)
		default:
			p.Units, err = Count(text)
		}
		if err != nil {
			doc.Errorf(pair.Line, "%s: %v", pair.Key, err)
		}
		valid = valid && ok && err == nil
	}
	return p, valid
}

// Count reads a whole number that is not negative.
func Count(text string) (int, error) {
	// Programs that write JSON often make 3 into 3.0.
	n, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(text), ".0"), 10, 32)
	switch {
	case n < 0:
		return 0, fmt.Errorf("%.64q is negative; give 0 or more", text)
	case err != nil && n > 0:
		return 0, fmt.Errorf("%.64q is too large; give a smaller number", text)
	case err != nil:
		return 0, fmt.Errorf("%.64q is not a whole number; write one such as 3", text)
	}
	return int(n), nil
}

// Bool reads true or false, in the spellings that YAML has had.
func Bool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.64q is neither; write true or false", text)
}
