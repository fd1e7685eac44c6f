package notify

import (
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/croft/croft/internal/core/job"
	"github.com/croft/croft/internal/core/ledger"
	"github.com/croft/croft/internal/core/unit"
	"github.com/croft/croft/internal/store"
)

// longestQuote, in characters, keeps a line well within Discord's 2,000.
const longestQuote = 300

// Text is a notice as one line for a chat.
func Text(n store.Notice) string {
	j := n.Job
	text := fmt.Sprintf("croft: job %s %s ", j.ID, quote(j.Name))
	if n.Event == ledger.BudgetStop {
		return text + "was stopped by a budget: " + quote(n.Reason)
	}
	if j.State == job.Cancelled {
		text += "was "
	}
	if text += string(j.State); !j.Started.IsZero() {
		text += " after " + unit.Duration(max(0, j.Ended.Sub(j.Started)).Round(time.Second)).String()
	}
	if j.Tasks.Total > 1 {
		text += fmt.Sprintf(", %s of %s succeeded", unit.Thousands(j.Tasks.Succeeded), unit.Count(j.Tasks.Total, "task"))
	}
	if n.Cost > 0 {
		text += ", for " + n.Cost.String()
	}
	if j.State == job.Failed {
		text += ": " + quote(strings.TrimSuffix(string(j.Cause)+": "+j.Message, ": "))
	}
	return text
}

// quote makes a user's text code, and leaves nothing in it that Slack or Discord takes for a mention or a link.
func quote(text string) string {
	const zeroWidth = "\u200b"
	lookalikes := map[rune]rune{'`': '\'', '<': '‹', '>': '›', '@': '＠', '#': '＃', '[': '(', ']': ')'}
	var b strings.Builder
	var last rune
	for i, r := range []rune(text) {
		if i == longestQuote {
			b.WriteRune('…')
			break
		}
		if !unicode.IsPrint(r) {
			r = ' '
		} else if other, ok := lookalikes[r]; ok {
			r = other
		}
		// Both link what looks like a URL, and Slack what looks like a domain.
		if last == ':' && r != ' ' || last == '.' && unicode.IsLetter(r) {
			b.WriteString(zeroWidth)
		}
		b.WriteRune(r)
		last = r
	}
	return "`" + b.String() + "`"
}
