package gpu

import (
	"slices"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/core/unit"
)

// name is a model's name taken apart, so that the spellings of drivers, clouds and users compare.
type name struct {
	text     string
	words    [10]string // what identifies the chip, such as "a100" or "4090"
	count    int
	overflow bool   // there were more words than fit
	brand    string // "tesla", "radeon" and the like, which only count when nothing else is named
	series   string // "rtx", "gtx" or "rx"
	variants uint   // a bit for each of variantWords
	form     form
	memory   unit.Bytes
}

// form is how a card is mounted, which decides its power and links.
type form uint8

const (
	anyForm form = iota
	sxm
	pcie
	nvl
)

// variantWords make a different card of a numbered one: a 3090 Ti is not a 3090.
var variantWords = [...]string{"ti", "super", "xtx", "xt", "gre", "ada", "pro", "laptop", "d"}

// Words that people run together with a model's number, as in RTX6000Ada.
var (
	joinedBefore = [...]string{"rtx", "gtx", "rx", "pro"}
	joinedAfter  = [...]string{"ti", "super", "xtx", "xt", "gre", "ada", "sxm", "sxm2", "sxm4", "sxm5", "pcie", "nvl"}
)

func parseName(text string) name {
	n := name{text: strings.ToLower(text)}
	start := 0
	for i := 0; i <= len(n.text); i++ {
		if i < len(n.text) && inWord(n.text[i]) {
			continue
		}
		if i > start {
			n.split(n.text[start:i])
		}
		start = i + 1
	}
	return n
}

func inWord(c byte) bool { return isDigit(c) || 'a' <= c && c <= 'z' || c >= 0x80 }

func hasDigit(word string) bool {
	for i := range len(word) {
		if isDigit(word[i]) {
			return true
		}
	}
	return false
}

func (n *name) split(word string) {
	if len(word) > 4 && hasDigit(word) {
		for _, prefix := range &joinedBefore {
			if rest, ok := strings.CutPrefix(word, prefix); ok {
				n.add(prefix)
				word = rest
			}
		}
		for _, suffix := range &joinedAfter {
			if rest, ok := strings.CutSuffix(word, suffix); ok && hasDigit(rest) {
				n.split(rest)
				word = suffix
				break
			}
		}
	}
	n.add(word)
}

func (n *name) add(word string) {
	switch word {
	case "generation", "edition", "gpu", "hgx", "hbm2", "hbm2e", "hbm3e":
	case "nvidia", "amd", "geforce", "tesla", "quadro", "radeon", "instinct":
		n.brand = word
	case "rtx", "gtx", "rx":
		n.series = word
	case "sxm", "sxm2", "sxm3", "sxm4", "sxm5", "sxm6":
		n.form = sxm
	case "nvlink", "hbm3": // the driver calls the SXM card "H100 80GB HBM3"
		if n.form == anyForm {
			n.form = sxm
		}
	case "pcie":
		n.form = pcie
	case "nvl":
		n.form = nvl
	case "gb", "gib": // "A100 80 GB"
		if n.count > 0 && sizeWord(n.words[n.count-1]+word) > 0 {
			n.count--
			word = n.words[n.count] + word
		}
		n.addOther(word)
	default:
		n.addOther(word)
	}
}

func (n *name) addOther(word string) {
	if i := slices.Index(variantWords[:], word); i >= 0 {
		n.variants |= 1 << i
	} else if size := sizeWord(word); size > 0 {
		n.memory = size
	} else if n.count < len(n.words) {
		n.words[n.count] = word
		n.count++
	} else {
		n.overflow = true
	}
}

// sizeWord reads "80gb", and gives 0 for any other kind of word.
func sizeWord(word string) unit.Bytes {
	digits, suffix, ok := strings.Cut(word, "g")
	if !ok || len(digits) > 3 || !allDigits(digits) || suffix != "" && suffix != "b" && suffix != "ib" {
		return 0
	}
	size, _ := strconv.Atoi(digits) // three digits always parse
	return unit.Bytes(size) * unit.GiB
}

// matches reports whether n, the name asked for, describes the card c, whose name is have.
// What n leaves out may be anything, apart from the variant of a numbered card.
func (n *name) matches(have *name, c Card) bool {
	switch {
	case n.text == have.text:
		return true
	case n.overflow, n.variants&^have.variants != 0:
		return false
	case n.count == 0:
		return n.matchesFamily(have) && n.matchesBuild(have, c)
	case n.series != "" && have.series != "" && n.series != have.series:
		return false
	}
	numbered := false
	for _, word := range n.words[:n.count] {
		if !slices.Contains(have.words[:have.count], word) {
			return false
		}
		numbered = numbered || allDigits(word)
	}
	// A name from the PCI database lists every card on a chip: "RX 7900 XT/7900 XTX".
	if numbered && n.variants != have.variants && !strings.Contains(have.text, "/") {
		return false
	}
	return n.matchesBuild(have, c)
}

// matchesFamily judges a name that has no chip in it, such as "RTX" or "Quadro".
func (n *name) matchesFamily(have *name) bool {
	if n.brand == "" && n.series == "" && n.variants == 0 && n.form == anyForm {
		return false
	}
	return (n.series == "" || n.series == have.series) && strings.Contains(have.text, n.brand)
}

func (n *name) matchesBuild(have *name, c Card) bool {
	if n.form != anyForm && n.form != have.mounting() {
		return false
	}
	return n.memory == 0 || n.memory == have.memory || c.goesBy(n.memory)
}

// mounting is the form that a card's name states or implies.
func (n *name) mounting() form {
	if n.form != anyForm {
		return n.form
	}
	for _, word := range n.words[:n.count] {
		switch word {
		case "h200", "b200", "b300", "gh200", "gb200", "gb300":
			return sxm
		case "p100", "v100", "a100", "a800", "h100", "h800":
			return anyForm // sold in both forms
		}
	}
	return pcie
}
