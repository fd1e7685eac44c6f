package device

import (
	"encoding/xml"
	"errors"
	"strings"

	"github.com/croft/croft/internal/core/gpu"
)

var errTooManyCards = errors.New("more cards than one machine holds")

// parseNVIDIAXML reads `nvidia-smi -q -x`. With an error, it returns the cards that were complete.
func parseNVIDIAXML(text string) ([]nvidiaCard, error) {
	start := strings.Index(text, "<nvidia_smi_log")
	if start < 0 {
		return nil, errors.New("no nvidia_smi_log element")
	}
	// Clock tables are most of the document.
	text = rewriteElements(text[start:], "supported_clocks", func(string) string { return "" })
	// Processes choose their own names, and one stray character must not hide every card.
	text = rewriteElements(text, "process_name", strings.NewReplacer("<", "&lt;", ">", "&gt;", "&#", "&amp;#").Replace)
	decoder := xml.NewDecoder(strings.NewReader(strings.Map(legalInXML, text)))
	decoder.Strict = false // lets a bare ampersand through

	var cards []nvidiaCard
	for {
		token, err := decoder.Token()
		if err != nil {
			return cards, err
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "nvidia_smi_log" {
			return cards, nil
		}
		element, ok := token.(xml.StartElement)
		if !ok || element.Name.Local != "gpu" {
			continue
		}
		card := nvidiaCard{Index: len(cards)}
		if err := decoder.DecodeElement(&card, &element); err != nil {
			return cards, err
		}
		if card.Name == "" && card.UUID == "" && card.Total == "" {
			return cards, errors.New("a gpu element describes no card")
		}
		if len(cards) == gpu.MaxCount {
			return nil, errTooManyCards
		}
		cards = append(cards, card)
	}
}

// rewriteElements passes the content of every element of one name through change.
func rewriteElements(text, name string, change func(string) string) string {
	opening, closing := "<"+name+">", "</"+name+">"
	var result strings.Builder
	for {
		before, rest, _ := strings.Cut(text, opening)
		content, after, found := strings.Cut(rest, closing)
		if !found {
			result.WriteString(text)
			return result.String()
		}
		result.WriteString(before)
		result.WriteString(opening + change(content) + closing)
		text = after
	}
}

// legalInXML drops the characters that XML forbids. strings.Map also repairs bad UTF-8.
func legalInXML(r rune) rune {
	if r < ' ' && r != '\t' && r != '\n' || r == 0xFFFE || r == 0xFFFF {
		return -1
	}
	return r
}
