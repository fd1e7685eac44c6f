package proctree

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Mark is the random, non-zero label of one allocation. It has 52 bits, so it
// survives a JSON number and a signed database column.
type Mark uint64

const maxMark Mark = 1<<52 - 1

// NewMark returns a fresh mark.
func NewMark() Mark {
	for {
		var b [8]byte
		_, _ = rand.Read(b[:]) // never fails
		if m := Mark(binary.LittleEndian.Uint64(b[:])) & maxMark; m != 0 {
			return m
		}
	}
}

func (m Mark) validate() error {
	if m == 0 || m > maxMark {
		return fmt.Errorf("allocation mark %d was not made by NewMark", uint64(m))
	}
	return nil
}

const cgroupPrefix = "croft-"

// String is the mark as it appears in the names of cgroups, spools and containers.
func (m Mark) String() string { return fmt.Sprintf("%013x", uint64(m)) }

func (m Mark) cgroupName() string { return cgroupPrefix + m.String() }

// MarkOf reports which allocation a process belongs to, judging by the process
// and then by its ancestors. A process can claim any mark that it has seen, so
// the answer is for accounting and must not grant rights.
func MarkOf(pid int) (Mark, bool) {
	m, _, ok := Claim(pid)
	return m, ok
}

// Claim is MarkOf, and also says whose word that is: the user of the eldest
// process in the line that has the mark. Believe only the allocation's owner.
func Claim(pid int) (m Mark, uid int, ok bool) {
	// The bound ends a cycle, which pids reused during the walk could form.
	for depth := 0; pid > 0 && depth < 256; depth++ {
		own, marked := ownMark(pid)
		if ok && own != m {
			break
		}
		if user, known := userOf(pid); marked && known {
			m, uid, ok = own, int(user), true
		}
		p, err := readProc(pid)
		if err != nil {
			break
		}
		pid = p.parent
	}
	return m, uid, ok
}

func ownMark(pid int) (Mark, bool) {
	if l, _ := labelOf(pid); l.valid() {
		return l.mark(), true
	}
	return markInCgroups(pid)
}

func markInCgroups(pid int) (Mark, bool) {
	for line := range strings.Lines(cgroupsOf(pid)) {
		for _, name := range slices.Backward(strings.Split(strings.TrimSpace(line), "/")) {
			n, err := strconv.ParseUint(strings.TrimPrefix(name, cgroupPrefix), 16, 52)
			if err == nil && Mark(n).cgroupName() == name {
				return Mark(n), true
			}
		}
	}
	return 0, false
}

// A label is what every process of an action inherits: 4 fixed bits that tell
// it from an ordinary resource limit, the mark, and an 8-bit slot. Slot 0 is
// the running task and the others are environment actions.
type label uint64

const (
	labelTag = 0x5
	taskSlot = 0

	// labelVariable carries the label where a resource limit cannot.
	labelVariable = "CROFT_PROCESS_LABEL"
)

func newLabel(m Mark, slot uint8) label { return labelTag<<60 | label(m)<<8 | label(slot) }

func (l label) valid() bool { return l>>60 == labelTag && l.mark() != 0 }

func (l label) mark() Mark { return Mark(l>>8) & maxMark }

func (l label) of(m Mark) bool { return l.valid() && l.mark() == m }

// addTo returns a copy of env that carries this label and no other.
func (l label) addTo(env []string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(e string) bool { return strings.HasPrefix(e, labelVariable+"=") })
	return append(env, fmt.Sprintf("%s=%x", labelVariable, uint64(l)))
}

// labelInEnvironment finds the label in a block of NUL-separated strings.
func labelInEnvironment(block string) label {
	for entry := range strings.SplitSeq(block, "\x00") {
		if value, ok := strings.CutPrefix(entry, labelVariable+"="); ok {
			if n, err := strconv.ParseUint(value, 16, 64); err == nil {
				return label(n)
			}
		}
	}
	return 0
}
