package trainer

import (
	"math"
	"strconv"
	"strings"

	"github.com/croft/croft/internal/format/yamldoc"
)

// section is a map of a config. An empty key counts as absent. A bad value is recorded, and reads as absent too.
type section struct {
	r      *reader
	node   *yamldoc.Node
	prefix string
}

// Limits that keep the arithmetic finite.
const (
	mostTokens = 1 << 24
	mostBatch  = 1 << 20
	mostRank   = 1 << 16
	mostSteps  = 1 << 40
	mostEpochs = 1e6
)

func (s section) find(key string) (yamldoc.Pair, bool) {
	if s.node == nil {
		return yamldoc.Pair{}, false
	}
	for _, pair := range s.node.Pairs {
		if pair.Key == key {
			pair.Key, pair.Value = s.prefix+key, s.r.follow(pair.Value)
			return pair, pair.Value.Kind != yamldoc.Null
		}
	}
	return yamldoc.Pair{}, false
}

// follow resolves torchtune's references, such as ${batch_size} and ${model.lora_rank}.
func (r *reader) follow(n *yamldoc.Node) *yamldoc.Node {
	const longestChain = 8
	for range longestChain {
		path, ok := strings.CutPrefix(n.Text, "${")
		if path, closed := strings.CutSuffix(path, "}"); ok && closed {
			target := r.doc.Root
			for key := range strings.SplitSeq(path, ".") {
				pair, found := target.Find(key)
				if !found {
					return n
				}
				target = pair.Value
			}
			n = target
		}
	}
	return n
}

func (s section) has(key string) bool {
	_, ok := s.find(key)
	return ok
}

func (s section) isMap(key string) bool {
	pair, ok := s.find(key)
	return ok && pair.Value.Kind == yamldoc.Map
}

func (s section) line(key string) int {
	pair, _ := s.find(key)
	return max(1, pair.Line)
}

func (s section) in(key string) section {
	pair, ok := s.find(key)
	if !ok {
		return section{r: s.r}
	}
	s.r.doc.Entries(pair.Value, pair.Key)
	return section{s.r, pair.Value, pair.Key + "."}
}

// each gives the maps of a list, or a lone map.
func (s section) each(key string) (sections []section) {
	pair, ok := s.find(key)
	if ok && pair.Value.Kind != yamldoc.List {
		return []section{s.in(key)}
	}
	for i := 0; ok && i < len(pair.Value.Items); i++ {
		s.r.doc.Entries(pair.Value.Items[i], "an item of "+pair.Key)
		sections = append(sections, section{s.r, pair.Value.Items[i], pair.Key + "."})
	}
	return sections
}

func (s section) text(key string) string {
	pair, ok := s.find(key)
	if !ok {
		return ""
	}
	text, _ := s.r.doc.Text(pair)
	return strings.TrimSpace(text)
}

func (s section) word(key string) string { return strings.ToLower(s.text(key)) }

// values gives one value or a list of them.
func (s section) values(key string) (texts []string) {
	if pair, ok := s.find(key); ok {
		texts, _ = s.r.doc.Texts(pair)
	}
	return texts
}

// list is values, with each also split at commas.
func (s section) list(key string) []string {
	return strings.FieldsFunc(strings.Join(s.values(key), ","), func(r rune) bool { return r == ',' || r == ' ' })
}

// on reads a switch. Besides true and false it may be one of modes, which are on.
func (s section) on(key string, modes ...string) bool {
	switch word := s.word(key); word {
	case "", "false", "no", "off", "0", "none":
		return false
	case "true", "yes", "on", "1":
	default:
		if yamldoc.Match(word, modes) == "" {
			s.r.doc.Errorf(s.line(key), "%s%s is %.64q; write %s", s.prefix, key, word, strings.Join(append(modes, "true or false"), ", "))
		}
	}
	return true
}

func (s section) number(key string, otherwise, least, most float64) float64 {
	text := s.text(key)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || !(n >= least && n <= most) {
		plain := func(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }
		s.r.doc.Errorf(s.line(key), "%s%s is %.64q; write a number from %s to %s", s.prefix, key, text, plain(least), plain(most))
		return otherwise
	}
	return n
}

func (s section) count(key string, otherwise, least, most int) int {
	n := s.number(key, float64(otherwise), float64(least), float64(most))
	if n != math.Trunc(n) {
		s.r.doc.Errorf(s.line(key), "%s%s is %v; write a whole number", s.prefix, key, n)
	}
	return int(n)
}

func (s section) epochs(key string, otherwise float64) float64 {
	return s.number(key, otherwise, 0.0001, mostEpochs)
}

// steps reads a limit, for which trainers write -1 to mean none.
func (s section) steps(key string) int { return max(0, s.count(key, 0, -1, mostSteps)) }
