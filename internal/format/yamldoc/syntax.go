package yamldoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseSyntax returns the root of the one document in text that is not empty.
func parseSyntax(text string) (*yaml.Node, *problem) {
	// The library holds every node at once, so a list that no job could use is refused unread.
	if strings.Count(text, ",")+strings.Count(text, "- ") > 2_000_000 {
		return nil, &problem{1, "the file has more than 2,000,000 list items; use a range, or keep the data in a file of its own"}
	}
	if strings.HasPrefix(strings.TrimSpace(text), "{") && json.Valid([]byte(text)) {
		return parseJSON(text)
	}
	var root *yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, &problem{1, "the file is empty; write \"key: value\" lines in it"}
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, explain(err, text)
		case len(document.Content) == 0 || document.Content[0].ShortTag() == "!!null":
		case root != nil:
			return nil, &problem{document.Line, "a second document starts here; remove the \"---\", or put each document in a file of its own"}
		default:
			root = document.Content[0]
		}
	}
}

// explain turns the library's error into one that a person can act on. It
// repeats nothing from the file, since the line may hold a secret.
func explain(err error, text string) *problem {
	cause := strings.TrimPrefix(err.Error(), "yaml: ")
	line := 1
	if rest, ok := strings.CutPrefix(cause, "line "); ok {
		number, after, _ := strings.Cut(rest, ": ")
		line, _ = strconv.Atoi(number)
		cause = after
	}
	if anchor, ok := strings.CutPrefix(cause, "unknown anchor '"); ok {
		anchor, _, _ = strings.Cut(anchor, "'")
		before, _, _ := strings.Cut(text, "*"+anchor)
		return &problem{1 + strings.Count(before, "\n"), "a value that starts with * is an alias, and this one has no anchor; put it in quotes if it is meant as text"}
	}
	if strings.Contains(cause, "exceeded max depth") {
		return tooDeep(line)
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	line = firstBad(lines, min(max(line, 1), len(lines)), cause)
	source := lines[line-1]
	// A line that is not "key: value" reads as text that goes on, so the library stops at the next.
	for _, at := range []int{line, max(1, line-1)} {
		if why := pasted(lines[at-1]); why != "" {
			return &problem{at, why}
		}
	}
	indent := source[:len(source)-len(strings.TrimLeft(source, " \t"))]
	advice := "check the indentation, and that quotes and brackets are closed"
	switch {
	case strings.Contains(indent, "\t"):
		return &problem{line, "this line is indented with a tab, which YAML forbids; indent with spaces"}
	case strings.Contains(source, "{{") && strings.Contains(cause, "expected"):
		advice = "put quotes around a value with {{ in it"
	case strings.Contains(cause, "mapping values"):
		advice = "check the indentation, and put quotes around a value with \": \" in it"
	case strings.Contains(cause, "expected ':'"):
		advice = "write \"key: value\", with a space after the colon"
	case strings.Contains(cause, "escape") || strings.Contains(cause, "hexdecimal"):
		advice = "use single quotes around a value with a backslash in it"
	case strings.Contains(cause, "cannot start any token") || strings.Contains(cause, "alphabetic or numeric"):
		advice = "put quotes around a value that starts with a symbol"
	case strings.Contains(cause, "expected key"):
		advice = "check the indentation; if a value starts with a quote or a bracket, put all of it in quotes"
	}
	return &problem{line, fmt.Sprintf("this is not valid YAML (%s); %s", cause, advice)}
}

// pasted explains a line with the marks of a web page, a chat or another language, or gives "".
func pasted(line string) string {
	text := strings.TrimLeft(line, " \t")
	switch {
	case strings.HasPrefix(line, "```"):
		return "this is a Markdown code fence; remove it, and the one that closes it"
	case strings.HasPrefix(text, "//"):
		return "// does not start a comment here; use #"
	case strings.HasPrefix(text, "\u00a0") || strings.Contains(text, ":\u00a0"):
		return "this line has a no-break space; replace it with a plain one"
	}
	return ""
}

// firstBad finds the line at fault. The library names the start of the
// enclosing block, or the line before it, so this looks from there for the
// shortest beginning of the file that fails in the same way.
func firstBad(lines []string, from int, cause string) int {
	const budget = 1 << 20 // bytes parsed again, at most
	spent := 0
	for end := from; end <= len(lines) && spent < budget; end++ {
		head := strings.Join(lines[:end], "\n") + "\n"
		spent += len(head)
		// An open flow collection fails at every cut, unless it is given another item and closed.
		if fails(head, cause) && !continues(head) {
			return end
		}
	}
	return from
}

func fails(text, cause string) bool {
	var node yaml.Node
	err := yaml.Unmarshal([]byte(text), &node)
	return err != nil && strings.HasSuffix(err.Error(), cause)
}

// continues reports whether text is valid but for brackets that are still open.
func continues(text string) bool {
	for _, closing := range []string{" ]", " }", " ]}", " }}", " ]}}", " }}}"} {
		var node yaml.Node
		if yaml.Unmarshal([]byte(text+closing), &node) == nil {
			return true
		}
	}
	return false
}
