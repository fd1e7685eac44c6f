package dataset

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/croft/croft/internal/core/tokens"
)

const (
	// A chat template spends about this many tokens on each turn, and on a row that has no turns.
	turnTokens, wrapperTokens = 4, 10
	// countedBytes is how much of a row goes through the tokenizer. The rest is taken to be as dense.
	countedBytes  = 2048
	bytesPerToken = 4
)

// column is what a row holds under one top-level key.
type column struct {
	text strings.Builder
	// turns counts messages, and numbers the values of a list such as input_ids.
	turns, numbers int
	// asks is set when a turn is the user's, so that the column includes the prompt.
	asks bool
}

// row is a row of any file type, by its top-level keys in lower case.
type row map[string]*column

func (r row) column(key string) *column {
	key = strings.ToLower(strings.TrimSpace(key))
	if r[key] == nil {
		r[key] = &column{}
	}
	return r[key]
}

// add takes a string that was found under a key, which is the column's own or one nested in it.
func (c *column) add(key, value string) {
	if key == "role" || key == "from" {
		c.turns++
		c.asks = c.asks || value == "user" || value == "human"
		return
	}
	if c.text.Len() > 0 {
		c.text.WriteByte(' ')
	}
	c.text.WriteString(value)
}

// count tokenizes short text whole, and long text in pieces spread through it.
func count(text string) int {
	if len(text) <= countedBytes {
		return tokens.Count(text)
	}
	const pieces = 4
	counted, size := 0, 0
	for i := range pieces {
		piece := text[i*len(text)/pieces:][:countedBytes/pieces]
		// Whole words, where the text has any.
		if from, to := strings.IndexByte(piece, ' '), strings.LastIndexByte(piece, ' '); to-from > len(piece)/2 {
			piece = piece[from:to]
		}
		counted, size = counted+tokens.Count(piece), size+len(piece)
	}
	return counted * len(text) / size
}

// rowLength is the tokens of the row's longest sequence. The keys that it has decide which of them are trained on.
func rowLength(in row) int {
	has := func(keys ...string) bool {
		return !slices.ContainsFunc(keys, func(key string) bool { return in[key] == nil })
	}
	sum := func(keys ...string) (n int) {
		for _, key := range keys {
			if c := in[key]; c != nil {
				n += count(c.text.String()) + c.turns*turnTokens
			}
		}
		return n
	}
	switch {
	case has("input_ids"):
		return in["input_ids"].numbers
	case has("chosen", "rejected") && in["chosen"].asks:
		return max(sum("chosen"), sum("rejected"))
	case has("chosen", "rejected"), has("response_j", "response_k"):
		prompt := sum("system", "prompt", "instruction", "input", "question", "messages", "conversation", "conversations")
		return wrapperTokens + prompt + max(sum("chosen", "response_j"), sum("rejected", "response_k"))
	case has("instruction", "output"):
		return wrapperTokens + sum("system", "history", "instruction", "input", "output")
	case has("messages"), has("conversations"), has("conversation"):
		return 1 + sum("system", "tools", "tool_calls", "messages", "conversations", "conversation")
	case has("prompt", "completion"):
		return wrapperTokens + sum("prompt", "completion")
	case has("text"):
		return 1 + sum("text")
	}
	n := wrapperTokens
	for key := range in {
		n += sum(key)
	}
	return n
}

// jsonRow measures an object or a string, and refuses anything else.
func jsonRow(text []byte) (int, bool) {
	var plain string
	if bytes.HasPrefix(text, []byte(`"`)) && json.Unmarshal(text, &plain) == nil {
		return count(plain) + 1, true
	}
	// A row's values have whatever shape its author gave them.
	var object map[string]any
	if json.Unmarshal(text, &object) != nil || len(object) == 0 {
		return 0, false
	}
	in := row{}
	for _, key := range sortedKeys(object) {
		if object[key] != nil {
			in.column(key).walk("", object[key])
		}
	}
	return rowLength(in), true
}

func (c *column) walk(key string, value any) {
	switch value := value.(type) {
	case string:
		c.add(key, value)
	case float64:
		c.numbers++
	case []any:
		for _, item := range value {
			c.walk(key, item)
		}
	case map[string]any:
		for _, inner := range sortedKeys(value) {
			c.walk(inner, value[inner])
		}
	}
}

func sortedKeys(object map[string]any) []string { return slices.Sorted(maps.Keys(object)) }
