package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/croft/croft/internal/core/refuse"
	"github.com/croft/croft/internal/core/unit"
)

// MaxCount is the most cards that one task may ask for, or one machine declare.
const MaxCount = 1024

const (
	whole        = 1000 // thousandths in a card
	maxSpecBytes = 1024
)

// ParseSpec reads the value of --gpu: a count or a share, models, a vendor and
// memory per card, joined by colons in any order. It accepts models that it has
// never heard of, since a farm may have them. Its errors are refusals.
func ParseSpec(text string) (Spec, error) {
	spec, err := parseSpec(text)
	if err != nil {
		return Spec{}, refuse.Errorf("GPU request %.80q: %w", text, err)
	}
	return spec, nil
}

func parseSpec(text string) (Spec, error) {
	if len(text) > maxSpecBytes {
		return Spec{}, fmt.Errorf("it is longer than %d bytes", maxSpecBytes)
	}
	if strings.TrimSpace(text) == "" {
		return Spec{}, errors.New("it is empty; try 1, H100:2, 24GB.. or 0.5, or 0 for no GPU")
	}
	var spec Spec
	seen := map[partKind]string{}
	for part := range strings.SplitSeq(text, ":") {
		part = strings.Join(strings.Fields(part), " ")
		if part == "" {
			return Spec{}, errors.New("one of its parts is empty; remove the extra colon")
		}
		kind := kindOf(part)
		if earlier, ok := seen[kind]; ok {
			return Spec{}, repeated(kind, earlier, part)
		}
		seen[kind] = part
		if err := spec.set(kind, part); err != nil {
			return Spec{}, err
		}
	}
	if amount, ok := seen[amountPart]; ok && len(seen) > 1 && spec.Count == 0 && spec.Share == 0 {
		return Spec{}, fmt.Errorf("%s asks for no GPU, but the rest describes one; remove one or the other", amount)
	}
	return spec, spec.contradiction()
}

// partKind is what one colon-separated part of a spec gives.
type partKind string

const (
	amountPart partKind = "count"
	memoryPart partKind = "memory size"
	vendorPart partKind = "vendor"
	modelsPart partKind = "model"
)

func kindOf(part string) partKind {
	lower := strings.ToLower(part)
	switch {
	case lower == string(NVIDIA) || lower == string(AMD):
		return vendorPart
	case strings.Contains(part, "..") || isSize(strings.TrimSuffix(lower, "+")):
		return memoryPart
	case strings.Contains(part, ",") || isModelNumber(part):
		return modelsPart
	case lower == "none" || !strings.ContainsFunc(part, unicode.IsLetter):
		return amountPart
	}
	return modelsPart
}

// isModelNumber tells 4090 from a count: such names have four digits and end in 0.
func isModelNumber(text string) bool {
	return len(text) == 4 && allDigits(text) && text[3] == '0' && text > strconv.Itoa(MaxCount)
}

// isSize reports whether text, in lower case, is a number and a unit of memory.
// "ti" is no unit here, because 3090ti is a card.
func isSize(text string) bool {
	suffix := unitOf(text)
	if len(suffix) == len(text) {
		return false
	}
	switch strings.TrimSpace(suffix) {
	case "b", "k", "kb", "ki", "kib", "m", "mb", "mi", "mib", "g", "gb", "gi", "gib", "t", "tb", "tib":
		return true
	}
	return false
}

// unitOf returns what follows the number at the start of text.
func unitOf(text string) string { return strings.TrimLeft(text, "+-.0123456789") }

func repeated(kind partKind, first, second string) error {
	if kind == modelsPart {
		return fmt.Errorf("%q and %q are both read as models; to accept either, write %s,%s", first, second, first, second)
	}
	return fmt.Errorf("it has more than one %s (%s and %s); keep one", kind, first, second)
}

func (s *Spec) set(kind partKind, part string) error {
	switch kind {
	case amountPart:
		return s.setAmount(part)
	case memoryPart:
		return s.setMemory(part)
	case modelsPart:
		return s.setModels(part)
	case vendorPart:
		s.Vendor = Vendor(strings.ToLower(part))
	}
	return nil
}

func (s *Spec) setAmount(part string) error {
	if strings.EqualFold(part, "none") {
		return nil
	}
	number, negative := strings.CutPrefix(part, "-")
	cards, fraction, _ := strings.Cut(number, ".")
	if !allDigits(cards + fraction) {
		return fmt.Errorf("%q is not a count, a share, a model or a memory size; try 2, 0.5, H100 or 80GB", part)
	}
	if negative {
		return fmt.Errorf("%s is negative; give a count such as 2, or 0 for no GPU", part)
	}
	count, err := strconv.Atoi("0" + cards)
	if err != nil || count > MaxCount {
		return fmt.Errorf("%s is more cards than one machine holds; the limit is %d", part, MaxCount)
	}
	if strings.Trim(fraction, "0") == "" {
		s.Count = count
		return nil
	}
	if count > 0 {
		return fmt.Errorf("%s is neither whole cards nor a share of one card; try %d or %d", part, count, count+1)
	}
	// Rounding down keeps three shares of 0.3334 on one card.
	if s.Share, err = strconv.Atoi((fraction + "00")[:3]); err != nil || s.Share == 0 {
		return fmt.Errorf("%s is too small a share; the least is 0.001", part)
	}
	return nil
}

func (s *Spec) setMemory(part string) error {
	low, high, isRange := strings.Cut(part, "..")
	low, high = strings.TrimSpace(low), strings.TrimSpace(high)
	if !isRange {
		if low, isRange = strings.CutSuffix(low, "+"); !isRange {
			high = low
		}
	}
	if low == "" && high == "" {
		return errors.New("its range has no ends; try 24GB.., ..48GB or 24GB..48GB")
	}
	if low != "" && unitOf(low) == "" {
		low += unitOf(high) // 24..48GB
	}
	var err error
	if s.MinMemory, err = parseBound(low, part); err != nil {
		return err
	}
	s.MaxMemory, err = parseBound(high, part)
	return err
}

func parseBound(bound, part string) (unit.Bytes, error) {
	if bound == "" {
		return 0, nil
	}
	if !isSize(strings.ToLower(bound)) {
		return 0, fmt.Errorf("%q is not a range of memory; give sizes with a unit, as in 24GB..48GB (a count cannot be a range)", part)
	}
	size, err := unit.ParseBytes(bound)
	if err == nil && size <= 0 {
		err = fmt.Errorf("%s is no memory at all; leave it out for no bound", bound)
	}
	return size, err
}

func (s *Spec) setModels(part string) error {
	for name := range strings.SplitSeq(part, ",") {
		name = strings.TrimSpace(name)
		switch kind := kindOf(name); {
		case name == "":
			return errors.New("its list of models has an empty entry; remove the extra comma")
		case kind == amountPart:
			return fmt.Errorf("%q is not a list of models; give a count such as 2 or a share such as 0.5, and croft chooses the cards", part)
		case kind != modelsPart:
			return fmt.Errorf("only models can be listed with commas, and %s is a %s; join other parts with a colon", name, kind)
		case strings.ContainsFunc(name, strayInModel):
			return fmt.Errorf("%q is not a model's name; join parts with a colon, as in H100:2", name)
		}
		if !slices.ContainsFunc(s.Models, func(m string) bool { return strings.EqualFold(m, name) }) {
			s.Models = append(s.Models, name)
		}
	}
	return nil
}

func strayInModel(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(" -_./()[]", r)
}

// contradiction reports parts that no card could satisfy together.
func (s Spec) contradiction() error {
	if s.MaxMemory > 0 && s.MinMemory > s.MaxMemory {
		return fmt.Errorf("its memory range runs backwards; try %s..%s", sizeText(s.MaxMemory), sizeText(s.MinMemory))
	}
	for _, model := range s.Models {
		if size := parseName(model).memory; size > 0 && !s.allows(size) {
			return fmt.Errorf("%s cannot have %s of memory; remove one of the sizes", model, s.memoryText())
		}
		// A bare number may be either vendor's.
		if s.Vendor == "" || allDigits(model) {
			continue
		}
		if known, ok := lookUp(Spec{Models: []string{model}}); ok && known.vendor != s.Vendor {
			return fmt.Errorf("%s is made by %s, not %s; remove the vendor", model, known.vendor.Name(), s.Vendor.Name())
		}
	}
	return nil
}

// IsZero reports whether s asks for nothing.
func (s Spec) IsZero() bool {
	return s.Count == 0 && s.Share == 0 && len(s.Models) == 0 && s.Vendor == "" && s.MinMemory == 0 && s.MaxMemory == 0
}

// String writes s so that ParseSpec reads it back unchanged.
func (s Spec) String() string {
	if s.IsZero() {
		return "0"
	}
	amount := ""
	if s.Share != 0 {
		amount = shareText(s.Share)
	} else if s.Count != 0 {
		amount = strconv.Itoa(s.Count)
	}
	parts := []string{string(s.Vendor), strings.Join(s.Models, ","), s.memoryText(), amount}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ":")
}

func (s Spec) memoryText() string {
	if s.MinMemory == s.MaxMemory {
		return sizeText(s.MinMemory)
	}
	return sizeText(s.MinMemory) + ".." + sizeText(s.MaxMemory)
}

// sizeText writes a bound without rounding it, and no bound as "".
func sizeText(size unit.Bytes) string {
	switch {
	case size == 0:
		return ""
	case size%unit.GiB == 0:
		return fmt.Sprintf("%dGB", int64(size/unit.GiB))
	case size%unit.MiB == 0:
		return fmt.Sprintf("%dMiB", int64(size/unit.MiB))
	}
	return fmt.Sprintf("%dB", int64(size))
}

func shareText(share int) string { return strconv.FormatFloat(float64(share)/whole, 'f', -1, 64) }

// Name is the vendor as it is written in a sentence.
func (v Vendor) Name() string { return strings.ToUpper(string(v)) }

func allDigits(text string) bool {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return false
		}
	}
	return text != ""
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
