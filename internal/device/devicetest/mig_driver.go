package devicetest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/unit"
)

// migProfile is a row of an A100-40GB's listings. The table is kept apart from
// croft's own, so that a mistake in either shows.
type migProfile struct {
	name           string
	id, most       int
	mib, sms, size int
	starts         []int
}

var migProfiles = []migProfile{
	{"1g.5gb", 19, 7, 4864, 14, 1, []int{0, 1, 2, 3, 4, 5, 6}},
	{"1g.5gb+me", 20, 1, 4864, 14, 1, []int{0, 1, 2, 3, 4, 5, 6}},
	{"1g.10gb", 15, 4, 9856, 14, 2, []int{0, 2, 4, 6}},
	{"2g.10gb", 14, 3, 9856, 28, 2, []int{0, 2, 4}},
	{"3g.20gb", 9, 2, 19968, 42, 4, []int{0, 4}},
	{"4g.20gb", 5, 1, 19968, 56, 4, []int{0}},
	{"7g.40gb", 0, 1, 40192, 98, 8, []int{0}},
}

// profileOf takes a name or an ID.
func profileOf(word string) (migProfile, bool) {
	for _, p := range migProfiles {
		if word == p.name || word == "MIG "+p.name || word == strconv.Itoa(p.id) {
			return p, true
		}
	}
	return migProfile{}, false
}

func (i *Instance) profile() migProfile {
	p, _ := profileOf(i.Profile)
	return p
}

// machine is the stand-in's whole state.
type machine struct {
	Cards     int
	Instances []*Instance
	// Made counts compute instances, so that no two have one UUID.
	Made                int
	Denied              bool
	StepsLeft           int
	Calls               map[string]int
	Forbidden, Rejected []string
}

// refusal is a failed command's message and exit status.
type refusal struct {
	text   string
	status int
}

const (
	statusArgument   = 2
	statusPermission = 4
	statusNotFound   = 6
	statusInUse      = 19
	statusNoRoom     = 23
	statusOther      = 255
)

var badArguments = &refusal{"Invalid combination of input arguments.", statusArgument}

func (m *machine) answer(args []string) (text string, status int) {
	line := strings.Join(args, " ")
	m.Calls[line]++
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains([]string{"-mig", "--multi-instance-gpu", "-r", "--gpu-reset"}, name) {
			m.Forbidden = append(m.Forbidden, line)
			return "The stand-in does not switch MIG mode or reset cards.\n", statusOther
		}
	}
	var out strings.Builder
	refused := badArguments
	switch {
	case line == "-q -x":
		return m.query(), 0
	case line == "-L":
		return m.listing(), 0
	case line == "topo -m":
		return m.topology(), 0
	case len(args) > 1 && args[0] == "mig":
		refused = m.mig(args[1:], &out)
	}
	if refused == nil {
		return out.String(), 0
	}
	if refused.status == statusInUse || refused.status == statusNoRoom || refused.status == statusArgument && slices.Contains(args, "-cgi") {
		m.Rejected = append(m.Rejected, line)
	}
	return out.String() + refused.text + "\n", refused.status
}

// migCommand is the arguments of `nvidia-smi mig`. Without -i or -gi it applies to all cards or instances.
type migCommand struct {
	verb, profiles string
	cards          []int
	instance       string
	compute        bool
}

func (m *machine) parse(args []string) (c migCommand, ok bool) {
	var card string
	for len(args) > 0 {
		var value *string
		switch args[0] {
		case "-i":
			value = &card
		case "-gi":
			value = &c.instance
		case "-C":
			c.compute = true
		case "-cgi":
			c.verb, value = args[0], &c.profiles
		case "-lgi", "-lgip", "-lgipp", "-cci", "-dci", "-dgi":
			c.verb = args[0]
		default:
			return c, false
		}
		if args = args[1:]; value != nil {
			if len(args) == 0 {
				return c, false
			}
			*value, args = args[0], args[1:]
		}
	}
	for i := range m.Cards {
		if card == "" || card == strconv.Itoa(i) || card == cardUUID(i) {
			c.cards = append(c.cards, i)
		}
	}
	return c, c.verb != "" && len(c.cards) > 0
}

func (m *machine) mig(args []string, out *strings.Builder) *refusal {
	c, ok := m.parse(args)
	switch {
	case !ok:
		return badArguments
	case m.Denied:
		return &refusal{"Failed to manage GPU instances: Insufficient Permissions", statusPermission}
	case c.verb == "-lgip":
		m.listProfiles(c.cards, out)
		return nil
	case c.verb == "-lgipp":
		listPlacements(c.cards, out)
		return nil
	case c.verb == "-cgi":
		return m.createAll(c, out)
	}
	chosen := slices.DeleteFunc(slices.Clone(m.Instances), func(i *Instance) bool {
		return !slices.Contains(c.cards, i.Card) || c.instance != "" && c.instance != strconv.Itoa(i.ID)
	})
	if len(chosen) == 0 {
		return &refusal{"No GPU instances found: Not Found", statusNotFound}
	}
	if c.verb == "-lgi" {
		listInstances(chosen, out)
		return nil
	}
	for _, i := range chosen {
		if refused := m.changeInstance(c.verb, i, out); refused != nil {
			return refused
		}
	}
	return nil
}

func (m *machine) step() *refusal {
	if m.StepsLeft == 0 {
		return &refusal{"Failed to change instances: Unknown Error", statusOther}
	}
	m.StepsLeft--
	return nil
}

func (m *machine) createAll(c migCommand, out *strings.Builder) *refusal {
	for _, card := range c.cards {
		for spec := range strings.SplitSeq(c.profiles, ",") {
			if refused := m.step(); refused != nil {
				return refused
			}
			made, refused := m.createInstance(card, spec)
			if refused != nil {
				return refused
			}
			fmt.Fprintf(out, "Successfully created GPU instance ID %2d on GPU %2d using profile MIG %s (ID %2d)\n", made.ID, card, made.Profile, made.profile().id)
			if c.compute {
				if refused := m.changeInstance("-cci", made, out); refused != nil {
					return refused
				}
			}
		}
	}
	return nil
}

// createInstance takes PROFILE or PROFILE:START.
func (m *machine) createInstance(card int, spec string) (*Instance, *refusal) {
	word, at, placed := strings.Cut(spec, ":")
	p, known := profileOf(word)
	starts := slices.DeleteFunc(slices.Clone(p.starts), func(start int) bool { return placed && at != strconv.Itoa(start) })
	unable := fmt.Sprintf("Unable to create a GPU instance on GPU %2d using profile %s: ", card, spec)
	if !known || len(starts) == 0 {
		return nil, &refusal{unable + "Invalid Argument", statusArgument}
	}
	if starts = m.open(card, p, starts); len(starts) == 0 {
		return nil, &refusal{unable + "Insufficient Resources", statusNoRoom}
	}
	// Numbers are used again, as the driver's are.
	made := &Instance{Card: card, Start: starts[0], Profile: p.name, Processes: map[int]unit.Bytes{}}
	for slices.ContainsFunc(m.Instances, func(i *Instance) bool { return i.Card == card && i.ID == made.ID }) {
		made.ID++
	}
	m.Instances = append(m.Instances, made)
	slices.SortFunc(m.Instances, func(a, b *Instance) int { return cmp.Or(a.Card-b.Card, a.Start-b.Start) })
	return made, nil
}

// open returns those of starts at which one more instance of p could be made.
func (m *machine) open(card int, p migProfile, starts []int) []int {
	left := p.most
	starts = slices.Clone(starts)
	for _, i := range m.on(card) {
		if i.Profile == p.name {
			left--
		}
		starts = slices.DeleteFunc(starts, func(start int) bool { return start < i.Start+i.profile().size && i.Start < start+p.size })
	}
	return starts[:min(len(starts), left)]
}

func (m *machine) on(card int) []*Instance {
	return slices.DeleteFunc(slices.Clone(m.Instances), func(i *Instance) bool { return i.Card != card })
}

func (m *machine) createCompute(i *Instance) {
	m.Made++
	i.UUID = fmt.Sprintf("MIG-%08x-0000-5000-8000-%012x", m.Made, i.Card)
}

func (m *machine) changeInstance(verb string, i *Instance, out *strings.Builder) *refusal {
	where := fmt.Sprintf("GPU %2d GPU instance ID %2d", i.Card, i.ID)
	switch {
	case verb == "-cci" && i.UUID != "":
		return &refusal{"Unable to create a compute instance on " + where + ": Insufficient Resources", statusNoRoom}
	case verb == "-dci" && i.UUID == "":
		return &refusal{"No compute instances found: Not Found", statusNotFound}
	case verb == "-dci" && len(i.Processes) > 0:
		return &refusal{"Unable to destroy compute instance ID  0 from " + where + ": In use by another client", statusInUse}
	case verb == "-dgi" && i.UUID != "":
		return &refusal{fmt.Sprintf("Unable to destroy GPU instance ID %2d from GPU %2d: In use by another client", i.ID, i.Card), statusInUse}
	}
	if refused := m.step(); refused != nil {
		return refused
	}
	switch verb {
	case "-cci":
		m.createCompute(i)
		fmt.Fprintf(out, "Successfully created compute instance ID  0 on %s using profile MIG %s\n", where, i.Profile)
	case "-dci":
		i.UUID = ""
		fmt.Fprintf(out, "Successfully destroyed compute instance ID  0 from %s\n", where)
	default:
		m.Instances = slices.DeleteFunc(m.Instances, func(other *Instance) bool { return other == i })
		fmt.Fprintf(out, "Successfully destroyed GPU instance ID %2d from GPU %2d\n", i.ID, i.Card)
	}
	return nil
}
